// Package trace_test runs `pmdaib trace` as a user does, on our simulator and on ibsim.
package trace_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// route is the JSON, as another program would read it.
type route struct {
	Outcome, Text string
	Adaptive      bool
	Notes         []string
	Findings      []finding.Finding
	Hops          []struct {
		Ends []struct {
			GUID, Name string
			Port       int
		}
		Rate     string
		Load     *float64 `json:"load_percent"`
		Stall    *float64 `json:"stall_percent"`
		Findings []finding.Finding
	}
}

// withoutCollector keeps the command from the machine's own.
func withoutCollector(t *testing.T) {
	testenv.Slow(t)
	t.Setenv("PCP_RUN_DIR", t.TempDir())
}

func trace(t *testing.T, on ibtest.Fabric, status int, from, to string) (r route) {
	t.Helper()
	result := on.Pmdaib("trace", "--json", from, to)
	require.Equal(t, status, result.Status, result.Stdout+result.Stderr)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &r))
	return r
}

func (r route) senders() (senders []string) {
	for _, hop := range r.Hops {
		senders = append(senders, fmt.Sprintf("%s:%d", hop.Ends[0].GUID, hop.Ends[0].Port))
	}
	return senders
}

func trueSenders(from, to *sim.Port) (senders []string) {
	ports, _ := from.Route(to)
	for _, port := range ports {
		senders = append(senders, fmt.Sprintf("%v:%d", port.Node.GUID, port.Number))
	}
	return senders
}

func TestEachWayToNameANode(t *testing.T) {
	withoutCollector(t)
	f := sim.Small()
	on, from, to := ibtest.Serve(t, f), f.Port("node01:2"), f.Port("node08")
	for _, words := range [][2]string{
		{"node01:2", "NODE08"}, {fmt.Sprint(from.LID()), fmt.Sprintf("%#x", uint16(to.LID()))},
		{from.Node.GUID.String() + ":2", strings.TrimPrefix(to.Node.GUID.String(), "0x")}, {"node01:2", to.Node.GUID.Colons()},
	} {
		r := trace(t, on, 0, words[0], words[1])
		require.Equal(t, trueSenders(from, to), r.senders(), words)
		assert.Equal(t, []string{"4xEDR", "4xFDR10"}, []string{r.Hops[0].Rate, r.Hops[1].Rate})
		assert.Nil(t, r.Hops[0].Load)
	}
	r := trace(t, on, 0, "node01", "node08")
	assert.Equal(t, trueSenders(f.Port("node01:1"), to), r.senders())
	assert.Contains(t, r.Notes[0], "has several ports")
	assert.Empty(t, trace(t, on, 0, "node02", "node02").Hops)
	assert.Len(t, trace(t, on, 0, "spine2", "leaf3:0").Hops, 1)

	for _, c := range [][3]string{
		{"node02", "node99", `no node or host of the fabric is called "node99"`}, {"node02:5", "node03", `is called "node02:5"`},
		{"leaf1:7", "node08", "is a port of a switch"}, {"node02", "leaf3:99", "is a port of a switch"},
		{"0", "node03", "is no LID"}, {"node02", "70000", "is no LID"}, {"900", "node03", "no port that answers has LID 900"},
	} {
		result := on.Pmdaib("trace", c[0], c[1])
		assert.Equal(t, 3, result.Status)
		assert.Contains(t, result.Stderr, c[2])
	}
}

func TestATraceAsksOnlyTheNodesOnTheWay(t *testing.T) {
	withoutCollector(t)
	f, err := sim.FatTree(300)
	require.NoError(t, err)
	from, to := f.Port("node100"), f.Port("node200")
	assert.Equal(t, trueSenders(from, to), trace(t, ibtest.Serve(t, f), 0, fmt.Sprint(from.LID()), fmt.Sprint(to.LID())).senders())
	assert.Less(t, f.Stats().SMPs, 70)
}

// Where each port has its own M_Key, the cabling comes from the SA and the switches are asked by LID.
func TestATraceNeedsNoDirectedRoute(t *testing.T) {
	f := sim.Small()
	client, from, to := f.Origin().Client(mad.Options{}), f.Port("node05"), f.Port("node12")
	defer client.Close()
	known, err := fabric.Discover(t.Context(), client, fabric.Options{UseSA: true, LocalPort: new(f.Origin().NodeInfo()).PortGUID()})
	require.NoError(t, err)
	traced, err := fabric.TraceRoute(t.Context(), client, known, fabric.Options{}, from.LID(), to.LID())
	require.NoError(t, err)
	var senders []string
	for _, hop := range traced.Hops {
		senders = append(senders, hop.Place().String())
	}
	assert.Equal(t, trueSenders(from, to), senders)
	assert.Zero(t, f.Stats().MADs[sim.Kind{Class: mad.ClassDirectedSMP, Attribute: mad.AttrLinearForwardingTable}])
}

func TestABrokenRouteIsNamed(t *testing.T) {
	withoutCollector(t)
	for name, c := range map[string]struct {
		plant         func(f *sim.Fabric, to *sim.Port)
		status, hops  int
		outcome, text string
	}{
		"no entry":            {func(f *sim.Fabric, to *sim.Port) { f.Node("spine1").SetRoute(to, mad.NoRoute) }, 1, 2, "dead_end", "spine1 has no route to LID 15"},
		"a free port":         {func(f *sim.Fabric, to *sim.Port) { f.Node("spine1").SetRoute(to, 6) }, 1, 2, "dead_end", "spine1 port 6 is the way to LID 15, and its link is Down"},
		"no such port":        {func(f *sim.Fabric, to *sim.Port) { f.Node("spine1").SetRoute(to, 99) }, 1, 2, "dead_end", "to port 99, which it does not have"},
		"the switch itself":   {func(f *sim.Fabric, to *sim.Port) { f.Node("spine1").SetRoute(to, 0) }, 1, 2, "dead_end", "spine1 keeps the packets"},
		"another host":        {func(f *sim.Fabric, to *sim.Port) { f.Node("leaf3").SetRoute(to, 2) }, 1, 4, "dead_end", "node10 port 1 gets the packets for LID 15, and has LID 16"},
		"a loop":              {func(f *sim.Fabric, to *sim.Port) { f.Node("spine1").SetRoute(to, 2) }, 1, 3, "loop", "is a loop: leaf2 gets back"},
		"a silent switch":     {func(f *sim.Fabric, _ *sim.Port) { f.Node("leaf3").SetSilence(sim.Silent) }, 3, 2, "unknown", "spine1 port 3 leads to a node that does not answer"},
		"no way to the start": {func(f *sim.Fabric, _ *sim.Port) { f.Node("leaf1").SetRoute(f.Port("node05"), mad.NoRoute) }, 0, 4, "arrives", "arrives at node09 port 1"},
	} {
		t.Run(name, func(t *testing.T) {
			f := sim.Small()
			to := f.Port("node09")
			f.Node("leaf2").SetRoute(to, 7)
			c.plant(f, to)
			r := trace(t, ibtest.Serve(t, f), c.status, "node05", "node09")
			assert.Equal(t, c.outcome, r.Outcome)
			assert.Contains(t, r.Text, c.text)
			assert.Len(t, r.Hops, c.hops)
		})
	}
}

func TestAdaptiveRoutingMakesItOnePathOfSeveral(t *testing.T) {
	withoutCollector(t)
	f := sim.Small()
	on := ibtest.Serve(t, f)
	assert.False(t, trace(t, on, 0, "node02", "node05").Adaptive)
	f.Node("leaf1").SetAdaptiveRouting(true)
	assert.True(t, trace(t, on, 0, "node02", "node05").Adaptive)
	assert.Contains(t, on.Pmdaib("trace", "node02", "node05").Stdout, "This is one path of several, since adaptive routing is on at leaf1.")
	assert.False(t, trace(t, on, 0, "node05", "node09").Adaptive)
}

func TestACollectorAddsLoadsStallsAndFindings(t *testing.T) {
	f := sim.Small()
	f.SetModel(sim.ModelNew)
	from, to := f.Port("node02"), f.Port("node03")
	to.SetIntake(0.25)
	f.StartFlows(sim.Incast(to, from)...)
	on := ibtest.Serve(t, f)
	pmcd := pcptest.StartSimulated(t, on, "fabric via ibsim0:1", "sweep = 500ms")
	for _, setting := range pmcd.Env() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	var r route
	require.True(t, testenv.Until(func() bool {
		r = trace(t, on, 0, "node02", "node03")
		return len(r.Hops[1].Findings) > 0
	}), "%+v", r)
	assert.Empty(t, r.Notes)
	assert.Empty(t, r.Hops[0].Findings)
	assert.Equal(t, finding.Congestion, r.Hops[1].Findings[0].Kind)
	for _, hop := range r.Hops {
		assert.InDelta(t, 25, *hop.Load, 5)
		assert.InDelta(t, 75, *hop.Stall, 10)
	}
	text := on.Pmdaib("trace", "node02", "node03").Stdout
	assert.Regexp(t, `2 +leaf1 port 3 +node03 port 1 +4xHDR 200 Gb/s +[0-9.]+% +[0-9.]+% +congestion\n`, text)
	assert.Equal(t, 1, strings.Count(text, "WARNING congestion: "))

	for _, hop := range trace(t, on, 0, "node03", "node02").Hops {
		assert.Empty(t, hop.Findings, "the way back is not congested")
		assert.Less(t, *hop.Load, 5.0)
	}
}
