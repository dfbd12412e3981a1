package local

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/store"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/mad"
)

const hdr = "200 Gb/sec (4X HDR)"

func TestEveryHostOfASoundFabricIsHealthyWithoutTheSA(t *testing.T) {
	n, f := onFabric(t)
	for _, name := range []string{"node01", "node04", "node07", "node08", "node09"} {
		t.Setenv("SIM_HOST", name)
		assert.Equal(t, "pmdaib: healthy, 1 link up\n", n.healthy().text, name)
	}
	assert.Zero(t, saQueries(f))
}

func TestANarrowLinkIsDegradedUntilItIsFixed(t *testing.T) {
	n, f := onFabric(t)
	own, wide := f.Origin(), f.Origin().Link()
	own.SetLink(narrow)
	first := n.warns(finding.LinkDegraded)
	assert.Equal(t, "pmdaib: ibsim0:1 runs at 1xHDR, not 4xHDR, on the cable to leaf1 port 1", first.reason())
	places := []fabric.Place{{Node: own.Node.GUID, Port: 1}, {Node: own.Peer().Node.GUID, Port: 1}}
	assert.Equal(t, finding.IDOf(finding.LinkDegraded, places...), first.Findings[0].ID)
	assert.Equal(t, first.At, n.after(time.Hour).warns(finding.LinkDegraded).Findings[0].Since)
	own.SetLink(wide)
	n.healthy()
}

func TestALinkThatAnEndLimitsIsNotDegraded(t *testing.T) {
	n, f := onFabric(t)
	n.healthy()
	f.Origin().SetLink(narrow)
	f.Origin().Peer().SetOffer(mad.Offer{Widths: mad.WidthSet(mad.Width1x), Speeds: 1 << mad.HDR})
	n.healthy()
}

func TestRateReplacesWhatTheEndsHaveEnabled(t *testing.T) {
	n, f := onFabric(t)
	n.Gbps = 400
	n.warns(finding.LinkDegraded).says("runs at 4xHDR, not 400 Gb/s")
	f.Origin().SetLink(narrow)
	n.Gbps = 50
	n.healthy()
}

func TestASlowerPortMayStandBesideEnoughFastOnes(t *testing.T) {
	n, tree := onTree(t)
	setUp(tree, "mlx5_1", "100 Gb/sec (4X EDR)")
	n.Gbps = 200
	n.warns(finding.LinkDegraded).says("mlx5_1:1 runs at 4xEDR")
	n.Ports = 2
	n.warns(finding.LinkDegraded)
	n.Ports = 1
	n.healthy()
}

func TestWithoutTheFarEndALinkIsComparedWithItsPast(t *testing.T) {
	n, tree := onTree(t)
	n.healthy().says("from sysfs alone")
	setUp(tree, "mlx5_0", "50 Gb/sec (1X HDR)")
	n.warns(finding.LinkDegraded).says("an earlier check found it capable of 200")
	n.forget()
	n.healthy()
}

func TestOnlyAPortThatHasBeenUpCanFail(t *testing.T) {
	n, tree := onTree(t)
	setDown(tree, "mlx5_1")
	n.healthy()
	setUp(tree, "mlx5_1", hdr)
	n.healthy()
	setDown(tree, "mlx5_1")
	n.boot = "second"
	assert.Equal(t, "pmdaib: mlx5_1:1 is down", n.hasLost().says("Polling").reason())
	n.after(30 * 24 * time.Hour).hasLost()
	n.forget()
	n.healthy()
}

func TestAPulledCableIsNamedByItsLastPeer(t *testing.T) {
	n, f := onFabric(t)
	n.healthy()
	f.Origin().Pull()
	n.hasLost().says("ibsim0:1 is down, on the cable to leaf1 port 1")
	f.Origin().Restore()
	n.healthy()
}

func TestAHostWithEveryPortDownIsNotHealthy(t *testing.T) {
	n, tree := onTree(t)
	setDown(tree, "mlx5_0")
	setDown(tree, "mlx5_1")
	tree.Add("mlx5_2", "mlx5_core", hosttest.Files{"ports/1/link_layer": "Ethernet"})
	assert.Len(t, n.hasLost().says("No InfiniBand link is up").Findings[0].Ends, 2)
}

func TestPortsSaysHowManyLinksThereMustBe(t *testing.T) {
	n, tree := onTree(t)
	n.Ports = 3
	n.hasLost().says("Only 2 of 3 expected links up")
	n.Ports = 2
	n.healthy()
	setDown(tree, "mlx5_1")
	n.hasLost().says("mlx5_1:1 is down")
	n.Ports = 1
	n.healthy()
}

func TestAHostWithoutPortsIsUnknownUnlessSomeAreExpected(t *testing.T) {
	n, tree := onTree(t)
	tree.Remove("mlx5_0")
	tree.Remove("mlx5_1")
	n.expect(finding.Unknown, finding.Blind)
	n.Ports = 1
	n.hasLost()
}

func TestAnAdapterThatGoesHasFailedUnlessItIsSucceeded(t *testing.T) {
	n, tree := onTree(t)
	n.healthy()
	tree.Remove("mlx5_1")
	n.hasLost().says("mlx5_1:1 has gone with its adapter")

	addAdapter(tree, "ibp2s0", "2")
	setDown(tree, "ibp2s0")
	n.hasLost().says("ibp2s0:1 is down")

	tree.Remove("ibp2s0")
	addAdapter(tree, "ibp2s0", "3")
	setDown(tree, "ibp2s0")
	n.healthy()
}

func TestVirtualFunctionsCountOnlyInAGuest(t *testing.T) {
	n, tree := onTree(t)
	tree.Write("mlx5_1", hosttest.Files{"device/device": "0x101c"})
	n.healthy().says("1 link up")
	n.StateFolder += "-of-the-guest"
	tree.Remove("mlx5_0")
	n.healthy().says("1 link up")
	tree.Write("mlx5_1/ports/1", hosttest.Files{"state": "1: DOWN"})
	n.healthy().says("no subnet manager")
	tree.Remove("mlx5_1")
	n.expect(finding.Unknown, finding.Blind)
}

func TestDevicesThatAreLeftOutAreNotJudged(t *testing.T) {
	n, tree := onTree(t)
	n.healthy()
	setDown(tree, "mlx5_1")
	n.Device = "mlx5_0"
	n.healthy()
	n.Device = ""
	for _, line := range []string{"exclude_devices = mlx5_1", "include_devices = mlx5_0"} {
		n.configure(line)
		n.healthy()
	}
	n.configure("")
	n.hasLost()
}

func (n *node) saveForAgent(links ...*store.Link) string {
	n.Agent.State = store.Folder(n.t.TempDir())
	path := filepath.Join(string(n.Agent.State), "infiniband.links")
	require.NoError(n.t, store.SaveLinks(path, func(yield func(*store.Link) bool) {
		for _, link := range links {
			yield(link)
		}
	}))
	return path
}

func secondPort() *store.Link {
	return &store.Link{GUID: 0x0002c90300000002, Number: 1, Seat: store.Seat{Device: "mlx5_1", Fixed: true}, State: mad.StateDown}
}

func TestTheAgentKnowsOfLinksThatNoCheckSaw(t *testing.T) {
	n, tree := onTree(t)
	failed := secondPort()
	failed.Expected = true
	n.saveForAgent(failed, &store.Link{GUID: 9, Number: 7, Instance: "remote", Expected: true})
	setDown(tree, "mlx5_1")
	n.hasLost().says("mlx5_1:1 is down")
	require.NoError(t, os.Remove(n.statePath()))
	tree.Remove("mlx5_1")
	n.hasLost().says("has gone")
	n.forget()
	n.healthy()
}

func TestALossThatTheAgentHasAcceptedIsForgotten(t *testing.T) {
	n, tree := onTree(t)
	n.healthy()
	setDown(tree, "mlx5_1")
	link := secondPort()
	link.Changed = n.clock.Unix() - 1
	n.saveForAgent(link)
	n.after(time.Minute).hasLost()
	link.Changed = n.clock.Unix()
	n.saveForAgent(link)
	n.healthy()
}

func TestDamagedLinksOfTheAgentAreLeftAlone(t *testing.T) {
	n, _ := onTree(t)
	path := n.saveForAgent()
	require.NoError(t, os.WriteFile(path, []byte("junk"), 0o600))
	n.healthy().says("The agent's saved links were not read")
	assert.FileExists(t, path)
}

func TestTheReasonIsShortAndHarmless(t *testing.T) {
	n, f := onFabric(t)
	f.Node("leaf1").Rename("a\"; $(b) `c` 'd' state=resume\n\x1b[0m é*|&<>\\#!" + strings.Repeat("z", 19))
	f.Origin().SetLink(narrow)
	n.warns(finding.LinkDegraded)
	f.Origin().Add(mad.SymbolErrors, 100)
	line := n.warns(finding.LinkErrors, finding.LinkDegraded).reason()
	assert.Regexp(t, `^pmdaib: ibsim0:1 has errors, on the cable to a[\w .,:/-]+, and 1 more$`, line)
	assert.LessOrEqual(t, len(line), maxReason)
}

func TestParseRate(t *testing.T) {
	for text, want := range map[string]float64{"200": 200, "2.5": 2.5, "4xHDR": 200, "2Xndr": 200, "edr": 100, "XDR": 800, "1xXDR": 200} {
		got, err := ParseRate(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"0", "-1", "inf", "nan", "3xHDR", "4x", "fast"} {
		_, err := ParseRate(text)
		assert.Error(t, err, text)
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, roundTrip := range []time.Duration{0, 200 * time.Microsecond} {
		b.Run(roundTrip.String(), func(b *testing.B) {
			n, f := onFabric(b)
			f.SetRoundTrip(roundTrip)
			for b.Loop() {
				n.healthy()
			}
			smps, queries := f.Node("leaf1").Received()
			b.ReportMetric(float64(smps+queries)/float64(b.N), "MADs-to-switch/op")
		})
	}
}

func TestASurvivorThatTakesALostAdaptersNameDoesNotHideTheLoss(t *testing.T) {
	n, tree := onTree(t)
	n.healthy()
	tree.Remove("mlx5_1")
	addAdapter(tree, "mlx5_0", "2")
	n.hasLost().says("mlx5_0:1 has gone with its adapter")
}

func TestAStoppedAgentDoesNotReviveAReplacedAdapter(t *testing.T) {
	n, tree := onTree(t)
	old := secondPort()
	old.Expected = true
	n.saveForAgent(old)
	addAdapter(tree, "mlx5_1", "3")
	n.healthy()
	n.healthy()
}

func TestOneSlowPlaneDegradesALink(t *testing.T) {
	const noSMI, withSMI, gid = "0xa751ec48", "0xa751e848", "fe80:0000:0000:0000:0002:c903:0000:0001"
	n, tree := onTree(t)
	tree.Write("mlx5_0/ports/1", hosttest.Files{"cap_mask": noSMI, "rate": "800 Gb/sec (4X XDR)"})
	tree.Add("smi0", "mlx5_core", nil)
	for _, plane := range []string{"1", "2", "3", "4"} {
		tree.Write("smi0/ports/"+plane,
			hosttest.Files{"link_layer": "InfiniBand", "state": "4: ACTIVE", "rate": "200 Gb/sec (1X XDR)", "gids/0": gid, "cap_mask": withSMI})
	}
	n.healthy()
	tree.Write("smi0/ports/3", hosttest.Files{"rate": "100 Gb/sec (1X NDR)"})
	n.warns(finding.LinkDegraded).says("Its planes run at 200, 200, 100, 200 Gb/s.")
}
