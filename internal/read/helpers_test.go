package read_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/read"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/mad"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	roundTrip = 200 * time.Microsecond
	// noticed is long enough for a sweep to see a change, and a rediscovery to follow.
	noticed    = 15 * time.Second
	smallLinks = 19
)

var (
	whole   = analysis.Census{Switches: 5, Hosts: 12, Links: smallLinks}
	placeOf = readtest.PlaceOf
	truth   = readtest.Truth
)

// rig is an agent on a simulated fabric, with a clock that jumps whenever everything waits.
type rig struct {
	*testing.T
	*readtest.Agent
	machine *readtest.Machine
	fabric  *sim.Fabric
	// settings are config lines that every start has.
	settings []string
	last     *readtest.Fetch
}

func run(t *testing.T, build func() *sim.Fabric, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		f := build()
		f.SetRoundTrip(roundTrip)
		test(newRig(t, f, f.Origin()))
	})
}

func runAs(t *testing.T, name string, build func() *sim.Fabric, test func(*rig)) {
	t.Run(name, func(t *testing.T) { run(t, build, test) })
}

func newRig(t *testing.T, f *sim.Fabric, adapters ...*sim.Port) *rig {
	return &rig{T: t, fabric: f, machine: readtest.NewMachine(t, adapters...)}
}

func fatTree(nodes int) func() *sim.Fabric {
	return func() *sim.Fabric {
		f, err := sim.FatTree(nodes)
		if err != nil {
			panic(err)
		}
		return f
	}
}

func loaded(build func() *sim.Fabric) func() *sim.Fabric {
	return func() *sim.Fabric {
		f := build()
		f.SetVariedLoad(0.4, 1)
		return f
	}
}

// small has so little traffic that its narrow counters do not fill in a test's time.
func small() *sim.Fabric {
	f := sim.Small()
	for _, p := range f.LinkedPorts() {
		p.SetTraffic(1e5)
	}
	return f
}

func (r *rig) start(lines ...string) {
	if r.Agent != nil {
		r.Stop()
	}
	r.Agent = r.machine.Start(append(lines, r.settings...)...)
}

func (r *rig) write(name, text string) {
	require.NoError(r, os.WriteFile(filepath.Join(r.machine.Dir, name), []byte(text), 0o644))
}

// watch starts the agent, or starts it again, with some configured ports.
func (r *rig) watch(ports ...*sim.Port) { r.start(r.machine.PortLines(ports...)...) }

// fetch reads every configured port, and returns how long that took.
func (r *rig) fetch(want snapshot.Update) time.Duration {
	r.last = r.FetchHost(want)
	return r.last.Held()
}

func valueOf(sample *snapshot.Sample, counter mad.Counter) (uint64, bool) {
	if sample == nil {
		return 0, false
	}
	return sample.Totals[counter], sample.Valid().Has(counter)
}

func (r *rig) value(p *sim.Port, counter mad.Counter) (uint64, bool) {
	return valueOf(r.last.Configured(p), counter)
}

func (r *rig) peerValue(p *sim.Port, counter mad.Counter) (uint64, bool) {
	return valueOf(r.last.Configured(p).Far, counter)
}

func (r *rig) must(p *sim.Port, counter mad.Counter) uint64 {
	r.Helper()
	total, ok := r.value(p, counter)
	require.True(r, ok, "%v of %v has no value", counter, p)
	return total
}

// collect starts the agent, or starts it again, as a collector, and gives it time for its first sweeps.
func (r *rig) collect(lines ...string) {
	r.start(append(lines, r.machine.FabricLine(0))...)
	time.Sleep(5 * time.Second)
}

func (r *rig) reload(lines ...string) {
	r.Apply(r.machine.Config(append(lines, r.machine.FabricLine(0))...))
	time.Sleep(time.Second)
}

func (r *rig) collector() *read.Collector { return r.Collectors()[0] }
func (r *rig) snapshot() *snapshot.Fabric { return r.collector().Snapshot() }
func (r *rig) census() analysis.Census    { return analysis.Count(r.snapshot()) }
func (r *rig) discoveries() int           { return int(r.snapshot().Discovery.Count) }

func portsOf(f *snapshot.Fabric) map[fabric.Place]*snapshot.Port {
	ports := map[fabric.Place]*snapshot.Port{}
	for _, slot := range f.Ports.Listed {
		ports[f.Ports.At(slot).Place()] = f.Ports.At(slot)
	}
	return ports
}

func countersIn(sweep *snapshot.Sweep, p *sim.Port) (counters snapshot.Counters) {
	for _, slot := range sweep.Ports.Listed {
		if sweep.Ports.At(slot).Place() == placeOf(p) {
			sweep.Counters(slot, &counters)
		}
	}
	return counters
}

func (r *rig) ports() map[fabric.Place]*snapshot.Port { return portsOf(r.snapshot()) }

func (r *rig) port(name string) *snapshot.Port {
	r.Helper()
	p := r.ports()[placeOf(r.fabric.Port(name))]
	require.NotNil(r, p, "%s is not listed", name)
	return p
}

func (r *rig) instances() map[fabric.Place]int32 {
	instances := map[fabric.Place]int32{}
	for place, p := range r.ports() {
		instances[place] = p.Instance
	}
	return instances
}

// differencesOf returns the kinds of difference from the baseline, or nil if there is no baseline.
func differencesOf(f *snapshot.Fabric) []string {
	if !f.Compared {
		return nil
	}
	kinds := []string{}
	for _, difference := range f.Differences {
		kinds = append(kinds, difference.Kind.String())
	}
	return kinds
}

func (r *rig) differences() []string { return differencesOf(r.snapshot()) }

func (r *rig) simulated(place fabric.Place) *sim.Port {
	return r.fabric.NodeByGUID(place.Node).Port(int(place.Port))
}

// oneOff is a client that fetches once.
func (r *rig) oneOff(want snapshot.Update, only ...*sim.Port) *readtest.Fetch {
	const connection = 1 << 20
	defer r.Departed(connection)
	return r.FetchFabric(connection, want, only...)
}

// sent returns the bytes sent by each port that has a value for that.
func sent(f *readtest.Fetch) map[fabric.Place]uint64 {
	values := make(map[fabric.Place]uint64, len(f.Fabric))
	for place, sample := range f.Fabric {
		if total, ok := valueOf(sample, mad.XmitData); ok {
			values[place] = total
		}
	}
	return values
}

// requireTruth checks that so many ports have a value, and that each is its own.
func (r *rig) requireTruth(count int) {
	r.Helper()
	time.Sleep(time.Second)
	values := sent(r.oneOff(snapshot.PerfData))
	require.Len(r, values, count)
	for place, value := range values {
		p := r.simulated(place)
		require.InDelta(r, truth(p, mad.XmitData), value, p.Traffic()/2, "%s", p)
	}
}

func (r *rig) requireWhole() {
	r.Helper()
	require.True(r, r.snapshot().Reachable)
	require.Equal(r, whole, r.census())
	for place, p := range r.ports() {
		require.True(r, p.State == mad.StateActive && p.Cabled && p.StateKnown, "%v: %+v", r.simulated(place), p)
	}
	r.requireTruth(2 * smallLinks)
}

func (r *rig) requireGentle() {
	r.Helper()
	stats := r.fabric.Stats()
	require.LessOrEqual(r, stats.MostSMPs, 8)
	require.LessOrEqual(r, stats.MostCounterQueries, 128)
	require.LessOrEqual(r, stats.MostToOneNode, 4)
}

// sieve is a transport that loses the MADs that it picks.
type sieve struct {
	mad.Transport
	loses func(mad.Header, *mad.Packet) bool
}

func (s sieve) Send(packets []mad.Packet) (int, error) {
	for i := range packets {
		if header, _ := mad.ParseHeader(packets[i].Data); s.loses(header, &packets[i]) {
			continue
		}
		if _, err := s.Transport.Send(packets[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(packets), nil
}

// sift shows each MAD that the agent sends to a function, which may change it or have it lost.
func (r *rig) sift(loses func(mad.Header, *mad.Packet) bool) {
	r.machine.Transport = func(local *sim.Port) mad.Transport { return sieve{local.Attach(), loses} }
}
