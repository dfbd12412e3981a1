package collector_test

import (
	"context"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"pmdaib/internal/collector"
	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/port"
	"pmdaib/internal/port/porttest"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// bubble runs a subtest on a clock that jumps whenever everything waits.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// site is what the collectors of one agent share, and what outlasts its restart.
type site struct {
	t       *testing.T
	dir     string
	numbers porttest.Numbers
	claims  collector.Claims
}

func newSite(t *testing.T) *site {
	return &site{t: t, dir: t.TempDir()}
}

// rig is a collector on a simulated fabric.
type rig struct {
	*collector.Collector
	t      *testing.T
	site   *site
	fabric *sim.Fabric
	logs   *observer.ObservedLogs
	stop   func()
	busy   time.Duration // spent on sweeps; under the collector's lock
}

func (s *site) config(lines ...string) *config.Config {
	text := strings.Join(lines, "\n")
	if !strings.Contains(text, "node_name_map") {
		text += "\nnode_name_map = \"\""
	}
	cfg, problems, err := config.Parse(filepath.Join(s.dir, "config"), strings.NewReader(text+"\nfabric via sim:1\n"))
	require.NoError(s.t, err)
	require.Empty(s.t, problems)
	return cfg
}

func (s *site) collect(f *sim.Fabric, at *sim.Port, lines ...string) *rig {
	cfg, policy := s.config(lines...), port.NewPolicy()
	policy.SetRules(port.Rules{ClearDiscovered: cfg.Clear == config.ClearAll, Marks: port.DefaultMarks()})
	core, logs := observer.New(zap.InfoLevel)
	r := &rig{t: s.t, site: s, fabric: f, logs: logs}
	r.Collector = collector.New(collector.Options{
		Via: config.Via{Device: at.GUID.String(), Port: at.Number}, Policy: policy, Numbers: &s.numbers, Claims: &s.claims,
		StateDir: s.dir, Swept: func(took time.Duration) { r.busy += took }, Log: zap.New(core),
	}, cfg)
	client := at.Client(mad.Options{})
	r.Attach(porttest.UplinkThrough(at, client))
	r.stop = sync.OnceFunc(func() {
		r.Close()
		_ = client.Close()
	})
	s.t.Cleanup(func() {
		if r.stop(); s.t.Failed() {
			for _, entry := range logs.All()[:min(logs.Len(), 8)] {
				s.t.Log(entry.Time.Format("04:05.000"), entry.Message, entry.ContextMap())
			}
		}
	})
	return r
}

// small returns the small fabric, whose narrow counters do not fill in a test's time.
func small() *sim.Fabric {
	f := sim.Small()
	f.SetRoundTrip(200 * time.Microsecond)
	for _, p := range f.LinkedPorts() {
		p.SetTraffic(1e5)
	}
	return f
}

const (
	smallNodes = 17
	smallLinks = 19
)

// start returns a collector that has had time for its first sweeps.
func start(t *testing.T, f *sim.Fabric, lines ...string) *rig {
	r := newSite(t).collect(f, f.Origin(), lines...)
	time.Sleep(5 * time.Second)
	return r
}

func placeOf(p *sim.Port) fabric.Place { return fabric.Place{Node: p.Node.GUID, Port: p.Number} }

// ports returns copies of the monitored ports.
func (r *rig) ports() map[fabric.Place]collector.Port {
	r.Lock()
	defer r.Unlock()
	ports := map[fabric.Place]collector.Port{}
	for _, p := range r.Ports() {
		ports[p.Place] = *p
	}
	return ports
}

func (r *rig) port(name string) collector.Port {
	r.t.Helper()
	p, listed := r.ports()[placeOf(r.fabric.Port(name))]
	require.True(r.t, listed, "%s is not listed", name)
	return p
}

func locked[T any](r *rig, get func() T) T {
	r.Lock()
	defer r.Unlock()
	return get()
}

func (r *rig) totals() collector.Totals { return locked(r, r.Totals) }
func (r *rig) inTouch() bool            { return locked(r, r.InTouch) }

func (r *rig) discoveries() int {
	r.Lock()
	defer r.Unlock()
	count, _ := r.Discoveries()
	return int(count)
}

// differences returns the kinds of difference from the baseline, or nil if there is no baseline.
func (r *rig) differences() []string {
	r.Lock()
	defer r.Unlock()
	differences, compared := r.Differences()
	if !compared {
		return nil
	}
	kinds := []string{}
	for _, difference := range differences {
		kinds = append(kinds, difference.Kind.String())
	}
	return kinds
}

// sample is what a client gets of one counter.
type sample struct {
	at     time.Time
	held   time.Duration
	values map[fabric.Place]uint64
}

// fetch reads the bytes sent by some ports, or by all, as the agent does for a client.
func (r *rig) fetch(client int32, only ...*sim.Port) sample {
	began := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), 950*time.Millisecond)
	defer cancel()
	ports := locked(r, r.Ports)
	if len(only) > 0 {
		all := ports
		ports = nil
		for _, p := range all {
			for _, wanted := range only {
				if p.Place == placeOf(wanted) {
					ports = append(ports, p)
				}
			}
		}
	}
	served := r.Read(ctx, collector.StreamID{Client: client}, ports, port.PerfData)

	r.Lock()
	defer r.Unlock()
	s := sample{at: time.Now(), held: time.Since(began), values: make(map[fabric.Place]uint64, len(ports))}
	for _, p := range ports {
		if state, fresh := served.Of(p); fresh.Has(mad.XmitData) {
			s.values[p.Place] = state.Counters.Total(mad.XmitData)
		}
	}
	return s
}

// requireTruth checks that so many ports have a value, and that each is its own.
func (r *rig) requireTruth(count int) {
	r.t.Helper()
	const oneOff = 1 << 20
	time.Sleep(time.Second)
	s := r.fetch(oneOff)
	r.Departed(oneOff)
	require.Len(r.t, s.values, count)
	for place, value := range s.values {
		p := r.fabric.NodeByGUID(place.Node).Port(int(place.Port))
		require.InDelta(r.t, p.Total(mad.XmitData)*mad.DataUnit, value, p.Traffic()/2, "%s", p)
	}
}
