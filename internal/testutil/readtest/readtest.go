// Package readtest runs a monitor on simulated ports, in process, and fetches
// from it as the agent does. It works inside a synctest bubble.
package readtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/read"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// Machine is a host with adapters, and the files that outlast its agent.
type Machine struct {
	// Adapters holds the ports of the devices sim0, sim1 and so on.
	Adapters []*sim.Port
	// Dir holds the state, and is where the config's relative paths start.
	Dir string
	// Transport opens an adapter. If it is nil, [sim.Port.Attach] does.
	Transport func(*sim.Port) mad.Transport
	// OpenError, if set, returns why an adapter will not open now, or nil.
	OpenError func() error
	// Sysfs, if set, is the root of a made-up tree that lists the devices. Those
	// named for an adapter take MADs, and the others do not.
	Sysfs string
	// Planarized is that of each [attach.Conn].
	Planarized bool
	// Swept, if set, is told how long each sweep took.
	Swept func(time.Duration)

	t testing.TB

	mu        sync.Mutex
	unplugged bool
}

// NewMachine returns a machine with no state.
func NewMachine(t testing.TB, adapters ...*sim.Port) *Machine {
	return &Machine{t: t, Adapters: adapters, Dir: t.TempDir()}
}

// Unplug takes all adapters out of the machine, or puts them back.
func (m *Machine) Unplug(out bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unplugged = out
}

// FabricLine returns the config line that sweeps the fabric behind an adapter.
func (m *Machine) FabricLine(adapter int) string {
	return fmt.Sprintf("fabric via sim%d:%d", adapter, m.Adapters[adapter].Number)
}

// PortLines returns the config lines that name some ports, through the first adapter.
func (m *Machine) PortLines(ports ...*sim.Port) (lines []string) {
	for _, p := range ports {
		lines = append(lines, fmt.Sprintf("%s:%d %s %d via sim0:%d", p.Node.GUID, p.Number, p.GUID, p.Number, m.Adapters[0].Number))
	}
	return lines
}

// Config returns the config with these lines, which must be sound. It has no name map unless they set one.
func (m *Machine) Config(lines ...string) *config.Config {
	text := strings.Join(lines, "\n") + "\n"
	if !strings.Contains(text, "node_name_map") {
		text += "node_name_map = \"\"\n"
	}
	cfg, problems, err := config.Parse(filepath.Join(m.Dir, "config"), strings.NewReader(text))
	require.NoError(m.t, err)
	require.Empty(m.t, problems)
	return cfg
}

// Agent is a monitor on a machine.
type Agent struct {
	*read.Monitor
	Logs *observer.ObservedLogs
	// Stop closes the monitor. The end of the test does so too.
	Stop func()
}

// Start starts an agent with a config.
func (m *Machine) Start(lines ...string) *Agent {
	core, logs := observer.New(zap.InfoLevel)
	log := zap.New(core)
	numbers := func(name string) *store.Numbers { return store.NewNumbers(filepath.Join(m.Dir, name), log) }
	monitor := read.NewMonitor(read.Options{
		Devices:  func(_ func(string) bool, client mad.Options) read.Devices { return newDevices(m, client) },
		Adapters: numbers("91.0"), Ports: numbers("91.1"), FabricPorts: numbers("91.3"),
		State: store.Folder(m.Dir), Log: log,
		Swept: func(took time.Duration) {
			if m.Swept != nil {
				m.Swept(took)
			}
		},
	}, m.Config(lines...))
	a := &Agent{Monitor: monitor, Logs: logs, Stop: sync.OnceFunc(monitor.Close)}
	m.t.Cleanup(func() {
		a.Stop()
		if m.t.Failed() {
			for _, entry := range logs.All()[:min(logs.Len(), 12)] {
				m.t.Log(entry.Time.Format("15:04:05.000"), entry.Message, entry.ContextMap())
			}
		}
	})
	return a
}

// Kill calls stop, and then puts the machine's files back as they were, as if the agent had had no time to save.
func (m *Machine) Kill(stop func()) {
	before := m.t.TempDir()
	require.NoError(m.t, os.CopyFS(before, os.DirFS(m.Dir)))
	stop()
	require.NoError(m.t, os.RemoveAll(m.Dir))
	require.NoError(m.t, os.CopyFS(m.Dir, os.DirFS(before)))
}

// Fetch is what a client got.
type Fetch struct {
	// Began is when it asked, and At when the agent replied, which is the time that pmcd stamps.
	Began, At time.Time
	// Host holds the local or configured ports by name, and Fabric the others by place.
	Host   map[string]*snapshot.Sample
	Fabric map[fabric.Place]*snapshot.Sample
}

// Held returns how long the agent kept pmcd waiting.
func (f *Fetch) Held() time.Duration { return f.At.Sub(f.Began) }

// Configured returns a port that [Machine.PortLines] named.
func (f *Fetch) Configured(p *sim.Port) *snapshot.Sample {
	return f.Host[fmt.Sprintf("%s:%d", p.Node.GUID, p.Number)]
}

// PlaceOf returns the identity of a simulated port.
func PlaceOf(p *sim.Port) fabric.Place { return fabric.Place{Node: p.Node.GUID, Port: p.Number} }

// Truth returns all that a counter has ever counted, with data in bytes.
func Truth(p *sim.Port, counter mad.Counter) uint64 {
	if mad.DataCounters.Has(counter) {
		return p.Total(counter) * mad.DataUnit
	}
	return p.Total(counter)
}

func (a *Agent) fetch(request func(context.Context, read.Session, *Fetch)) *Fetch {
	ctx, cancel := context.WithTimeout(context.Background(), read.HoldLimit)
	defer cancel()
	f := &Fetch{Began: time.Now()}
	a.Serve(func(s read.Session) { request(ctx, s, f) })
	f.At = time.Now()
	return f
}

func needsOf(update snapshot.Update) snapshot.Needs {
	return snapshot.Needs{Update: update, Counters: update.Counters()}
}

// FetchHost reads every local or configured port.
func (a *Agent) FetchHost(update snapshot.Update) *Fetch {
	return a.fetch(func(ctx context.Context, s read.Session, f *Fetch) {
		ports := s.Host().Ports
		request := &snapshot.Request{Samples: make([]snapshot.Sample, len(ports)), Needs: needsOf(update)}
		f.Host = map[string]*snapshot.Sample{}
		for i, p := range ports {
			request.Ports, f.Host[p.Name] = append(request.Ports, i), &request.Samples[i]
		}
		s.Read(ctx, request)
	})
}

// FetchFabric reads some ports of the fabrics, or all, for the client on a connection.
func (a *Agent) FetchFabric(connection int32, update snapshot.Update, only ...*sim.Port) *Fetch {
	return a.fetch(func(ctx context.Context, s read.Session, f *Fetch) {
		request := &snapshot.Request{Client: snapshot.Client{Connection: connection}}
		f.Fabric = map[fabric.Place]*snapshot.Sample{}
		for _, from := range s.Fabrics(ctx) {
			slots := slices.DeleteFunc(slices.Clone(from.Ports.Listed), func(slot int32) bool {
				return len(only) > 0 && !slices.ContainsFunc(only, func(p *sim.Port) bool { return PlaceOf(p) == from.Ports.At(slot).Place() })
			})
			request.Fabrics = append(request.Fabrics, snapshot.FabricRequest{
				From: from, Slots: slots, Needs: needsOf(update),
				Deliver: func(i int, sample *snapshot.Sample) {
					kept := new(*sample)
					if kept.Node == nil {
						kept.Port = *from.Ports.At(slots[i])
					}
					f.Fabric[kept.Place()] = kept
				},
			})
		}
		s.Read(ctx, request)
	})
}

// Work returns what the agent says of its own work.
func (a *Agent) Work() (work snapshot.Agent) {
	a.Serve(func(s read.Session) { work = s.Agent() })
	return work
}
