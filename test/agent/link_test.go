package agent_test

import (
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/mad"
)

func TestEveryRate(t *testing.T) {
	f, fabric := small(t)
	names := []string{"node01:1", "node02:1", "leaf1:3"}
	a := startAgent(t, fabric, lines(f, names...)...)
	for _, test := range []struct {
		lanes                  int
		speed                  mad.Speed
		rate, signal, capacity string
	}{
		{1, mad.SDR, "2", "2.5", "250000000"},
		{4, mad.SDR, "10", "2.5", "1000000000"},
		{8, mad.DDR, "40", "5.0", "4000000000"},
		{12, mad.QDR, "120", "10.0", "12000000000"},
		{4, mad.FDR10, "40", "10.3125", "5000000000"},
		{4, mad.FDR, "56", "14.0625", "6818181818.181818"},
		{4, mad.EDR, "100", "25.78125", "12500000000"},
		{2, mad.HDR, "100", "53.125", "12500000000"},
		{4, mad.NDR, "400", "106.25", "50000000000"},
		{4, mad.XDR, "800", "212.5", "100000000000"},
	} {
		for _, name := range names {
			f.Port(name).SetLink(mad.Link{Width: mad.WidthOf(test.lanes), Speed: test.speed})
			a.expect(name, map[string]string{
				"port.rate": test.rate, "port.linkspeed": test.signal + " Gbps",
				"port.linkwidth": strconv.Itoa(test.lanes), "port.capacity": test.capacity,
			})
		}
	}
}

func TestConfiguredPortsDescribeThemselves(t *testing.T) {
	f, fabric := small(t)
	for i, port := range f.LinkedPorts() {
		port.Add(mad.XmitPkts, uint64(1000+i))
	}
	a := startAgent(t, fabric, lines(f, "node07:1", "node08:1", "leaf3:7", "leaf1:4", "leaf1:5")...)
	for name, rate := range map[string]string{"node07:1": "56", "node08:1": "40", "leaf3:7": "40", "leaf1:4": "100"} {
		port := f.Port(name)
		far := port.Peer()
		guid := fmt.Sprint(uint64(port.GUID))
		if pcptest.Version(t).AtLeast(7, 0, 3) {
			guid = port.GUID.Colons()
		}
		want := map[string]string{
			"port.guid": guid, "port.lid": fmt.Sprint(port.LID()), "port.node_desc": port.Node.Name(),
			"port.state": "Active", "port.rate": rate, "port.out.packets": fmt.Sprint(port.Total(mad.XmitPkts)),
			"port.peer.name": far.Node.Name(), "port.peer.guid": far.Node.GUID.String(), "port.peer.port": fmt.Sprint(far.Number),
			"port.switch.in.packets": none, "port.netdev_name": none, "port.cm.tx_msgs.req": none,
		}
		if far.Node.IsSwitch() {
			want["port.switch.in.packets"] = fmt.Sprint(far.Total(mad.XmitPkts))
		}
		a.expect(name, want)
	}
	a.expect("leaf1:5", map[string]string{
		"port.state": "Down", "port.phystate": "Polling", "port.node_desc": "leaf1", "port.up": "0", "port.failed": "0", "port.out.packets": "0",
		"port.rate": none, "port.linkwidth": none, "port.degraded": none, "port.peer.name": none,
	})
}

func TestNodeDescriptionStaysText(t *testing.T) {
	f, fabric := small(t)
	f.Node("leaf1").Rename("a\x1b[2J\nb")
	a := startAgent(t, fabric)
	a.expect(local, map[string]string{"port.peer.port": "1"})
	name := a.fetch("port.peer.name")["port.peer.name"][local]
	assert.Regexp(t, `^a\PC*\[2J\PC*b$`, name)
}

func TestLinkHealth(t *testing.T) {
	for _, name := range []string{"node01:1", "leaf1:3"} {
		t.Run(name, func(t *testing.T) {
			f, fabric := small(t)
			port := f.Port(name)
			a := startAgent(t, fabric, lines(f, name)...)
			a.expect(name, map[string]string{"port.up": "1", "port.degraded": "0", "port.flaps": "0", "port.last_change": none, "port.total.errors.link": "0"})

			start := uint64(time.Now().Unix())
			port.Pull()
			port.Restore()
			a.expect(name, map[string]string{"port.up": "1", "port.flaps": "1"})
			changed := a.number("port.last_change", name)
			assert.GreaterOrEqual(t, changed, start)
			assert.LessOrEqual(t, changed, uint64(time.Now().Unix()))

			port.Pull()
			a.expect(name, map[string]string{"port.up": "0", "port.failed": "1", "port.state": "Down", "port.degraded": none, "port.peer.name": none})
			if os.Geteuid() == 0 {
				a.Run("pmstore", "-i", name, "infiniband.port.failed", "0")
				a.expect(name, map[string]string{"port.up": "0", "port.failed": "0"})
			}
			port.Restore()
			a.expect(name, map[string]string{"port.up": "1", "port.flaps": "2"})

			for _, test := range []struct {
				link     mad.Link
				degraded string
			}{
				{mad.Link{Width: mad.Width1x, Speed: mad.HDR}, "1"},
				{mad.Link{Width: mad.Width4x, Speed: mad.HDR}, "0"},
				{mad.Link{Width: mad.Width4x, Speed: mad.EDR}, "1"},
			} {
				port.SetLink(test.link)
				a.expect(name, map[string]string{"port.degraded": test.degraded, "port.flaps": "2"})
			}
			port.Peer().SetOffer(mad.Offer{Widths: mad.WidthSet(mad.Width4x), Speeds: 1 << mad.EDR})
			a.expect(name, map[string]string{"port.degraded": "0"})
		})
	}
}

func TestMovedCableBringsNoneOfTheNewPortsPast(t *testing.T) {
	for _, name := range []string{"node01:1", "node02:1"} {
		t.Run(name, func(t *testing.T) {
			f, fabric := small(t)
			port, other := f.Port(name), f.Port("leaf2:6")
			other.Add(mad.RcvData, 1e9)
			a := startAgent(t, fabric, lines(f, name)...)
			port.Transfer(4000)
			a.expect(name, map[string]string{"port.switch.out.bytes": "4000", "port.peer.name": "leaf1", "port.flaps": "0"})

			port.Connect(other)
			a.expect(name, map[string]string{"port.switch.out.bytes": "4000", "port.peer.name": "leaf2", "port.peer.port": "6", "port.flaps": "1"})
			port.Transfer(400)
			a.expect(name, map[string]string{"port.switch.out.bytes": "4400"})
		})
	}
}

func fillFields(port *sim.Port, layout *mad.Layout) {
	for i := range layout.Fields {
		port.AddField(layout, i, uint64(3*i+1))
	}
}

func TestLaneCountersEqualWhatPerfqueryReads(t *testing.T) {
	f, fabric := small(t)
	names := []string{"node01:1", "leaf1:3", "node04:1"}
	a := startAgent(t, fabric, lines(f, names...)...)
	read := func(name string, fec sim.FECMode, layout *mad.Layout) (shown map[string]string, lanes int) {
		port := f.Port(name)
		port.SetFEC(fec)
		fillFields(port, layout)
		port.Pull() // a link changes its FEC only as it trains
		port.Restore()
		a.fetch("port.flaps")
		return perfquery(fabric, port.LID(), port.Number, "-T"), port.Link().Width.Lanes()
	}
	lane := func(name string, n int) string { return fmt.Sprintf("%s/lane%d", name, n) }

	for _, name := range names {
		shown, lanes := read(name, sim.FirecodeFEC, mad.ExtendedSpeeds)
		sums := map[string]uint64{}
		for n := range lanes {
			want := map[string]string{"port.lane.corrected_symbols": none}
			for metric, counter := range map[string]string{
				"detected_errors": "ErrorDetectionCounterLane", "correctable": "FECCorrectableBlockCtrLane", "uncorrectable": "FECUncorrectableBlockCtrLane",
			} {
				want["port.lane."+metric] = shown[counter+strconv.Itoa(n)]
				sums[metric] += parse(t, shown[counter+strconv.Itoa(n)])
			}
			a.expect(lane(name, n), want)
		}
		a.expect(lane(name, lanes), map[string]string{"port.lane.correctable": none})
		a.expect(name, map[string]string{
			"port.phy.sync_header_errors": shown["SyncHeaderErrorCounter"], "port.phy.unknown_blocks": shown["UnknownBlockCounter"],
			"port.phy.detected_errors": fmt.Sprint(sums["detected_errors"]), "port.fec.correctable": fmt.Sprint(sums["correctable"]),
			"port.fec.uncorrectable": fmt.Sprint(sums["uncorrectable"]), "port.fec.corrected_symbols": none, "port.phy.saturated": "0",
		})

		shown, lanes = read(name, sim.RSFEC, mad.ExtendedSpeedsRSFEC)
		for n := range lanes {
			a.expect(lane(name, n), map[string]string{
				"port.lane.corrected_symbols": fmt.Sprint(parse(t, shown["FECCorrectableSymbolCtrLane"+strconv.Itoa(n)])),
				"port.lane.correctable":       none, "port.lane.detected_errors": none,
			})
		}
		// The port's totals carry on from what the other layout counted.
		a.expect(name, map[string]string{
			"port.fec.correctable":       fmt.Sprint(sums["correctable"] + parse(t, shown["PortFECCorrectableBlockCtr"])),
			"port.fec.uncorrectable":     fmt.Sprint(sums["uncorrectable"] + parse(t, shown["PortFECUncorrectableBlockCtr"])),
			"port.fec.corrected_symbols": fmt.Sprint(parse(t, shown["PortFECCorrectedSymbolCtr"])), "port.phy.detected_errors": none,
		})
	}
}

func TestFullLaneCounterHasNoValue(t *testing.T) {
	f, fabric := small(t)
	a := startAgent(t, fabric)
	f.Origin().AddField(mad.ExtendedSpeedsRSFEC, mad.SyncHeaderErrors, 1<<16)
	a.expect(local, map[string]string{"port.phy.sync_header_errors": none, "port.phy.unknown_blocks": "0", "port.phy.saturated": "1"})
	assert.Zero(t, f.Stats().Sets)
}

func TestDetailsEqualWhatPerfqueryReads(t *testing.T) {
	f, fabric := small(t)
	port := f.Port("leaf1:2")
	fillFields(port, mad.RcvErrorDetails)
	fillFields(port, mad.XmitDiscardDetails)
	port.AddField(mad.XmitDiscardDetails, 0, 100)
	a := startAgent(t, fabric, lines(f, "leaf1:2", "node09:1")...)
	in, out := perfquery(fabric, port.LID(), 2, "-E"), perfquery(fabric, port.LID(), 2, "-D")
	a.expect("leaf1:2", map[string]string{
		"port.in.detail.physical": in["PortLocalPhysicalErrors"], "port.in.detail.malformed": in["PortMalformedPktErrors"],
		"port.in.detail.overrun": in["PortBufferOverrunErrors"], "port.in.detail.dlid_mapping": in["PortDLIDMappingErrors"],
		"port.in.detail.vl_mapping": in["PortVLMappingErrors"], "port.in.detail.looping": in["PortLoopingErrors"],
		"port.out.detail.inactive": out["PortInactiveDiscards"], "port.out.detail.mtu": out["PortNeighborMTUDiscards"],
		"port.out.detail.lifetime": out["PortSwLifetimeLimitDiscards"], "port.out.detail.head_of_queue": out["PortSwHOQLifetimeLimitDiscards"],
	})
	assert.Equal(t, "101", out["PortInactiveDiscards"])
	a.expect("node09:1", map[string]string{"port.in.bytes": "0", "port.in.detail.physical": none, "port.fec.correctable": none})
}

func TestMLX5DriversPlausibleAnswersGiveNoValue(t *testing.T) {
	f, fabric := small(t)
	port := f.Origin()
	port.Node.SetModel(sim.ModelMLX5Driver)
	port.Add(mad.SymbolErrors, 7)
	port.Transfer(4000)
	a := startAgent(t, fabric)
	assert.Equal(t, "7", perfquery(fabric, port.LID(), 1, "-E")["PortLocalPhysicalErrors"], "perfquery is taken in")
	for range 2 {
		a.expect(local, map[string]string{"port.total.errors.symbol": "7", "port.out.bytes": "4000"})
		for metric, instances := range a.fetch("port.in.detail", "port.out.detail", "port.phy", "port.fec", "port.lane") {
			assert.Empty(t, instances, metric)
		}
	}
}
