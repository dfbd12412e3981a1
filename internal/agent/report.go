package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"pmdaib/internal/analysis"
	"pmdaib/internal/collector"
	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/serve/web"
	"pmdaib/mad"
)

// portsPerLock lets fetches and sweeps in while a report walks a large fabric.
const portsPerLock = 4096

// reports answers `pmdaib report`.
type reports struct {
	simulated  bool
	collectors atomic.Pointer[[]*collector.Collector]
	// turn lets one report be made at a time, as each takes memory in step with the fabric.
	turn *semaphore.Weighted
}

func (r *reports) register(server *fe.Server, options Options) {
	r.simulated, r.turn = options.Ibsim != "", semaphore.NewWeighted(1)
	server.Handle(web.Attribute, r.answer)
}

func (r *reports) apply(collectors []*collector.Collector) {
	r.collectors.Store(new(slices.Clone(collectors)))
}

func (r *reports) answer(ctx context.Context, asked *fe.Fabric, _ []byte) ([]byte, error) {
	if err := r.turn.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("%w: other reports are being made; try again", analysis.ErrBusy)
	}
	defer r.turn.Release(1)
	collectors := *r.collectors.Load()
	index := slices.IndexFunc(collectors, func(c *collector.Collector) bool { return c.PA == asked.Admin })
	if index < 0 {
		return nil, fmt.Errorf("%w: the fabric has just left the config", analysis.ErrNotReady)
	}
	image, err := asked.Admin.Open(analysis.ImageID{})
	if err != nil {
		return nil, err
	}
	defer image.Close()

	source := reportSource(collectors[index])
	source.Image, source.Via, source.SweepEvery, source.Simulated = image, asked.Name, asked.Sweep.Seconds(), r.simulated
	if source.Host, err = os.Hostname(); err != nil {
		return nil, err
	}
	snapshot, err := web.Capture(source)
	if err != nil {
		return nil, err
	}
	return json.Marshal(snapshot)
}

// reportSource needs a collector that has swept, and so has a topology.
func reportSource(c *collector.Collector) *web.Source {
	var source web.Source
	c.Lock()
	source.Topology, source.Discovered = c.Topology()
	source.Differences, source.HasBaseline = c.Differences()
	source.Names, source.InTouch = c.Names(), c.InTouch()
	if manager := c.Manager(); manager.Known {
		source.Manager = manager.Name
	}
	ports := c.Ports()
	c.Unlock()

	for some := range slices.Chunk(ports, portsPerLock) {
		c.Lock()
		for _, p := range some {
			if p.State != nil && p.Present && p.State.Counters.Saturated() != 0 {
				source.Saturated = append(source.Saturated, p.Place)
			}
			if p.Silent() {
				source.Silent = append(source.Silent, p.Place)
			}
			if !p.Cabled {
				source.Uncabled = append(source.Uncabled, uncabled(p))
			}
		}
		c.Unlock()
	}
	return &source
}

func uncabled(p *collector.Port) web.Uncabled {
	port := web.Uncabled{Place: p.Place, Name: p.Node.Name, Kind: web.Host, Down: p.Logical == mad.StateDown}
	switch p.Node.Role {
	case config.Switch:
		port.Kind = web.Switch
	case config.Router:
		port.Kind = web.Router
	case config.Aggregation:
		port.Kind = web.Aggregation
	}
	if p.Peer != nil {
		port.Peer = fabric.Place{Node: p.Peer.GUID, Port: p.PeerPort}
	}
	return port
}
