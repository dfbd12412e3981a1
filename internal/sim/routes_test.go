package sim_test

import (
	"fmt"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

func TestIbtracertFollowsTheTables(t *testing.T) {
	f, tools := serveSmall(t)
	from, hop := f.Port("node02"), regexp.MustCompile(`(?m)^\[(\d+)\] -> `)
	trace := func(to *sim.Port) ibtest.Result {
		return tools.Try("ibtracert", fmt.Sprint(from.LID()), fmt.Sprint(to.LID()))
	}
	for _, name := range []string{"node03", "node09", "node10", "spine2"} {
		senders, arrives := from.Route(f.Port(name))
		require.True(t, arrives)
		var want, got []string
		for _, sender := range senders {
			want = append(want, fmt.Sprint(sender.Number))
		}
		result := trace(f.Port(name))
		for _, match := range hop.FindAllStringSubmatch(result.Stdout, -1) {
			got = append(got, match[1])
		}
		assert.Equal(t, want, got, result)
	}
	assert.Contains(t, tools.Run("ibroute", fmt.Sprint(f.Port("leaf1").LID())), "18 valid lids dumped")

	f.Node("leaf3").SetRoute(f.Port("node09"), mad.NoRoute)
	require.NoError(t, from.MakeLoop(f.Port("node10")))
	for _, name := range []string{"node09", "node10"} {
		assert.NotZero(t, trace(f.Port(name)).Status, name)
	}
	f.ResetRoutes()
	assert.Zero(t, trace(f.Port("node10")).Status)
}

func TestPerfqueryReadsTheTick(t *testing.T) {
	f, tools := serveSmall(t)
	assert.Equal(t, "0x07", perfquery(tools, f.Port("leaf1:1"), "-c")["Tick"])
	assert.Equal(t, "0x1f", perfquery(tools, f.Port("leaf2:1"), "-c")["Tick"])
}

func TestSwitchSaysWhetherItRoutesAdaptively(t *testing.T) {
	f := sim.Small()
	c, lid := attach(t, f.Origin(), mad.Options{}), f.Port("leaf1").LID()
	assert.EqualValues(t, 0x04, c.ask(mad.SMPGet(lid, mad.AttrVendorGeneralInfo, mad.VendorCapabilitiesModifier)).Data[3], "bit 2 of the first word")
	assert.EqualValues(t, 0, c.ask(mad.SMPGet(lid, mad.AttrAdaptiveRoutingInfo, 0)).Data[3])
	f.Node("leaf1").SetAdaptiveRouting(true)
	assert.EqualValues(t, 1, c.ask(mad.SMPGet(lid, mad.AttrAdaptiveRoutingInfo, 0)).Data[3])
}

func TestRoutesSpreadOverAFatTreeAndAvoidAPulledCable(t *testing.T) {
	f, err := sim.FatTree(1200)
	require.NoError(t, err)
	hosts := f.Hosts()
	var shift []sim.Flow
	for i := range 400 {
		shift = append(shift, sim.Flow{From: hosts[i], To: hosts[i+400], Load: 0.5})
	}
	f.StartFlows(shift...)
	for _, flow := range shift {
		require.GreaterOrEqual(t, flow.From.Traffic(), 12.4e9, "at most two flows share a link")
	}

	before, _ := hosts[0].Route(hosts[400])
	require.Len(t, before, 6)
	before[1].Pull()
	after, arrives := hosts[0].Route(hosts[400])
	assert.True(t, arrives)
	assert.NotContains(t, after, before[1])
	assert.Zero(t, before[1].Traffic())
}

func TestBackPressureSpreadsFromASlowHostToABystander(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, err := sim.FatTree(100)
		require.NoError(t, err)
		slow, sender, bystander := f.Port("node21"), f.Port("node1"), f.Port("node2")
		route, _ := sender.Route(slow)
		var other *sim.Port
		for _, host := range f.Hosts()[40:] {
			if senders, _ := bystander.Route(host); senders[1] == route[1] {
				other = host
			}
		}
		f.StartFlows(sim.Flow{From: sender, To: slow, Load: 0.5}, sim.Flow{From: bystander, To: other, Load: 0.5})
		assert.Equal(t, 25e9, route[1].Traffic())
		assert.Zero(t, sender.Stall(), "a link that is just full holds nobody up")

		slow.SetIntake(0.2)
		time.Sleep(time.Second)
		for port, want := range map[*sim.Port]float64{sender: 0.8, bystander: 0.8, route[1]: 0.6, route[2]: 0.8, route[3]: 0.8, other.Peer(): 0} {
			assert.InDelta(t, want*25e9/8, port.Total(mad.XmitWait), 10, port)
			assert.Equal(t, port == route[3], port.Bottleneck(), port)
		}
		assert.InDelta(t, 5e9/4, other.Total(mad.RcvData), 10)

		f.StopFlows()
		waited := sender.Total(mad.XmitWait)
		time.Sleep(time.Second)
		assert.Equal(t, waited, sender.Total(mad.XmitWait))
		assert.InDelta(t, 5e9/4, other.Total(mad.RcvData), 10)
	})
}

func TestFullLinkHardlyWaitsItself(t *testing.T) {
	f, err := sim.FatTree(100)
	require.NoError(t, err)
	uplink := f.Port("leaf1:21")
	flows, err := uplink.Oversubscription()
	require.NoError(t, err)
	f.StartFlows(flows...)
	assert.True(t, uplink.Bottleneck())
	assert.InDelta(t, 0, uplink.Stall(), 1e-6)
	for _, flow := range flows {
		assert.InDelta(t, 0.5, flow.From.Stall(), 1e-6)
	}
	_, err = f.Port("leaf1:1").Oversubscription()
	assert.ErrorContains(t, err, "too few hosts")
}
