package read_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/read"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// sentIn returns what the agent sends while some time passes.
func (r *rig) sentIn(length time.Duration) sim.Stats {
	r.fabric.ResetStats()
	time.Sleep(length)
	return r.fabric.Stats()
}

func (r *rig) hosts(first, last int) (ports []*sim.Port) {
	for n := first; n <= last; n++ {
		ports = append(ports, r.fabric.Port(fmt.Sprintf("node%d:1", n)))
	}
	return ports
}

func TestPollingResumesWithTheLocalLinkThoughNobodyFetches(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.fabric.StartSM(r.fabric.Port("node03:1"))
		host := r.fabric.Port("node05")
		r.watch(host)
		r.fabric.Origin().Pull()
		r.fetch(snapshot.PerfData)
		time.Sleep(time.Minute)
		r.fabric.Origin().Restore()
		host.Add(mad.SymbolErrors, 40_000)
		time.Sleep(20 * time.Second)
		assert.Zero(r, host.Narrow(mad.SymbolErrors))
	})
}

func TestAFetchSeesAtOnceThatTheLocalLinkIsBack(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.fabric.StartSM(r.fabric.Port("node03:1"))
		host := r.fabric.Port("node05")
		r.watch(host)
		r.fabric.Origin().Pull()
		time.Sleep(17 * time.Second)
		r.fabric.Origin().Restore()
		r.fetch(snapshot.PerfData)
		time.Sleep(time.Second)
		r.fetch(snapshot.PerfData)
		r.must(host, mad.XmitData)
	})
}

func TestAPortThatItsNodeLacksIsPolledNoMoreOftenThanOthers(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.start(fmt.Sprintf("ninth %s 9 via sim0:1", r.fabric.Node("leaf1").GUID))
		time.Sleep(time.Second)
		assert.InDelta(r, 2*10, r.sentIn(80*time.Second).CounterQueries, 2)
	})
}

func TestACounterThatIsAlwaysPastItsHiwatIsClearedTenTimesASecondAtMost(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		host := r.fabric.Port("node05")
		host.SetRate(mad.XmitWait, 1e8)
		r.watch(host)
		r.Serve(func(s read.Session) { s.SetHiwat(mad.XmitWait, 1) })
		assert.InDelta(r, 20, r.sentIn(2*time.Second).Sets, 1)
	})
}

func TestSilentNodesAreRetriedAtALimitedRate(t *testing.T) {
	run(t, fatTree(600), func(r *rig) {
		hosts := r.hosts(2, 500)
		r.watch(hosts...)
		time.Sleep(time.Second)
		for _, p := range hosts {
			p.Pull() // The SA then says at once that it knows none of them.
		}
		r.start(r.machine.PortLines(hosts...)...)
		time.Sleep(time.Second)
		assert.InDelta(r, 32*10, r.sentIn(10*time.Second).SAQueries, 40)
	})
}

func TestAConfiguredNodeThatReturnsWithAnotherLIDIsFound(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		host, gone := r.fabric.Port("node05"), r.fabric.Port("node06")
		r.watch(host)
		time.Sleep(time.Second)
		gone.Node.SetSilence(sim.Silent)
		require.True(r, r.fabric.SwapLIDs(host, gone))
		time.Sleep(noticed)
		r.fetch(snapshot.PerfData)
		r.must(host, mad.XmitData)
	})
}
