package check

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

const fabricLine = "fabric via ibsim0:1\n"

// waitsOnTimeouts marks a test that mostly sleeps.
func waitsOnTimeouts(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
}

func TestHealthyHost(t *testing.T) {
	onFabric(t, sim.Small(), "").expect(0, `ok +ibsim0: 1 port`, `ok +the link is active at 200 Gb/s, with LID 1`,
		`ok +the subnet manager at LID 1 answers`, `ok +its counters are read by MADs`, `ok +every counter has 64 bits`,
		`ok +the cable leads to port 1 of 0x\w+ "leaf1"`, `^No problems`)
}

func TestASwitchIsNotItsOwnNeighbour(t *testing.T) {
	t.Setenv("SIM_HOST", "leaf1")
	r := onFabric(t, sim.Small(), "")
	r.expect(0, `^Port ibsim0:0 `, `note +it is a switch's management port`)
	assert.NotContains(t, r.text, "the cable leads")
}

func TestFabricLineDiscoversNothing(t *testing.T) {
	f := sim.Small()
	onFabric(t, f, fabricLine).expect(0, `ok +the fabric can be discovered from here by SMPs`)
	for _, node := range f.Nodes()[1:] {
		if smps, queries := node.Received(); node != f.Origin().Node && node != f.Origin().Peer().Node {
			assert.Zero(t, smps+queries, node.Name())
		}
	}
}

func TestNoSimulator(t *testing.T) {
	runCheck(t, Options{Ibsim: ibtest.SocketName(), ConfigPath: writeFile(t, "")}).expect(1, `Fix: start the simulator`)
}

func TestNarrowCountersAreNamedAndNotCleared(t *testing.T) {
	f := sim.Small()
	f.SetModel(sim.ModelOld)
	f.Origin().Add(mad.SymbolErrors, 1<<20)
	onFabric(t, f, "").expect(0, `note +the agent clears the 32-bit traffic counters`, `note +full now, .*: SymbolErrorCounter$`)
	onFabric(t, f, "clear = none").expect(2, `PROBLEM +with clear = none, the 32-bit`, `PROBLEM +stuck .*SymbolErrorCounter$`)

	onFabric(t, f, fabricLine).expect(0, `with clear = auto$`, `note +the agent clears a narrow counter of the fabric once it is full`)
	assert.NotContains(t, onFabric(t, f, fabricLine+"clear = ports").text, "of the fabric")
	onFabric(t, f, fabricLine+"clear = all").expect(0, `note +the agent clears narrow counters all over the fabric`)

	f = sim.Small()
	f.SetModel(sim.ModelWideTraffic)
	onFabric(t, f, "").expect(0, `note +the agent clears the narrow counters \(SymbolErrorCounter`)
	onFabric(t, f, "clear = none").expect(0, `note +with clear = none, the narrow counters`)
}

func TestLinkDown(t *testing.T) {
	f := sim.Small()
	f.Origin().Pull()
	onFabric(t, f, "").expect(1, `PROBLEM +the link is down \(Polling\)`, `Fix: check the cable`)
	onFabric(t, f, fabricLine+portLines(f.Port("leaf2:1"))).expect(3, `PROBLEM +1 configured port cannot be reached`, `PROBLEM +the fabric cannot be swept`)
}

func TestNoManagerYet(t *testing.T) {
	f := sim.Small()
	f.Unconfigure()
	onFabric(t, f, "").expect(1, `PROBLEM +the link is up but Init`, `Fix: .*opensm`, `note +.*counter queries need a LID`)
}

func TestManagerGone(t *testing.T) {
	waitsOnTimeouts(t)
	f := sim.Small()
	f.StopSM()
	onFabric(t, f, fabricLine+portLines(f.Origin(), f.Port("leaf2:1"))).expect(2, `PROBLEM +the subnet manager at LID 1 does not answer`,
		`ok +its counters are read`, `ok +the fabric can be discovered`, `PROBLEM +1 configured port cannot be reached`)
}

func TestPartitions(t *testing.T) {
	waitsOnTimeouts(t)
	f := sim.Small()
	f.StartSM(f.Port("node02"))
	f.Origin().SetPKeys(0x8001, 0xffff)
	onFabric(t, f, fabricLine).expect(0)

	f.Origin().SetPKeys(0x7fff)
	f.Port("node03").SetPKeys(0x7fff)
	onFabric(t, f, "").expect(0, `note +the port is a limited member`)
	advice := fmt.Sprintf(`Fix: .*%v=full`, f.Origin().GUID)
	onFabric(t, f, fabricLine).expect(1, `PROBLEM +the port is a limited member`, advice)
	onFabric(t, f, portLines(f.Port("node03"), f.Port("node04"))).expect(1, `PROBLEM +node03-1`, `ok +node04-1`, advice)

	f.Origin().SetPKeys(0x8001)
	r := onFabric(t, f, "")
	r.expect(r.problems, `PROBLEM +the P_Key table has neither`, advice)
	assert.NotContains(t, r.text, "opensm")
}

func TestMKeys(t *testing.T) {
	const key = 0x5ec2e7abcd
	violations := func(f *sim.Fabric) (total int) {
		for _, node := range f.Nodes() {
			total += node.KeyViolations()
		}
		return total
	}
	for name, test := range map[string]struct {
		guarded func(*sim.Node) bool
		suspect string
	}{
		"everywhere": {func(*sim.Node) bool { return true }, "the port"},
		"switches":   {(*sim.Node).IsSwitch, "that node"},
		"other hosts": {
			func(n *sim.Node) bool { return !n.IsSwitch() && n.Name() != "node1" }, `node\d+-1 \(line \d+\)`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			waitsOnTimeouts(t)
			f, err := sim.FatTree(200)
			require.NoError(t, err)
			for _, node := range f.Nodes() {
				if test.guarded(node) {
					node.SetMKey(key, true)
				}
			}
			lines := portLines(f.LinkedPorts()...)
			right := onFabric(t, f, lines+"mkey_file = "+writeFile(t, fmt.Sprintf("%#x", key)))
			right.expect(0, `ok +the M_Key comes from`)
			assert.Zero(t, violations(f))

			onFabric(t, f, lines).expect(1, `PROBLEM +`+test.suspect+` answers counter queries but not SMPs`, `Fix: .*mkey_file`, `ok +(\d+) of \d+ configured ports resolve`)
			assert.LessOrEqual(t, violations(f), 3*mad.DefaultTries)

			wrong := onFabric(t, f, lines+"mkey_file = "+writeFile(t, fmt.Sprintf("%#x", key+1)))
			wrong.expect(1, `Fix: the key in .* is not accepted`)
			for _, secret := range []string{"5ec2e7abc", fmt.Sprint(key)[:10]} {
				assert.NotContains(t, strings.ToLower(right.text+wrong.text), secret)
			}
		})
	}
}

func TestConfiguredPorts(t *testing.T) {
	f := sim.Small()
	leaf := f.Port("leaf2:1")
	leaf.Node.Rename("leaf2\x1b[2J")
	second := f.Port("node01:2")
	r := onFabric(t, f, fmt.Sprintf(`good %v 1 via ibsim0:1
unknown 0x1234 1 via ibsim0:1
high %[1]v 9 via ibsim0:1
other %v 1 via ibsim0:1
lost 0x1235 1 via mlx5_9:1
`, leaf.GUID, second.GUID))
	r.expect(4, `note +its own counters are not monitored`, `ok +good is port 1 of "leaf2.*" at LID 5`,
		`PROBLEM +unknown \(line 2\): not found`, `PROBLEM +high \(line 3\): wrong port number: .* has 8 ports`,
		`PROBLEM +other \(line 4\): wrong port number: .* is port 2 of "node01"`,
		`PROBLEM +mlx5_9:1 does not exist, and is needed by lost \(line 5\)`, `Fix: .*it has ibsim0:1`)
	assert.NotContains(t, r.text, "\x1b")
}

func TestExcludedDeviceGetsNoMAD(t *testing.T) {
	f := sim.Small()
	onFabric(t, f, "exclude_devices = ibsim*\n"+fabricLine).expect(2, `PROBLEM +left out .*: ibsim0`, `PROBLEM +ibsim0:1 is left out`)
	assert.Empty(t, f.Stats().MADs)
}

func TestSilentNeighbour(t *testing.T) {
	waitsOnTimeouts(t)
	f := sim.Small()
	f.Node("leaf1").SetSilence(sim.Silent)
	r := onFabric(t, f, "")
	r.expect(1, `PROBLEM +the cable leads to port 1 of .*whose counters cannot be read`)
	assert.NotContains(t, r.text, "M_Key")
}

func TestThousandsOfPortsAreSummedUp(t *testing.T) {
	waitsOnTimeouts(t)
	f, err := sim.FatTree(1000)
	require.NoError(t, err)
	f.SetRoundTrip(200 * time.Microsecond)
	f.Node("leaf7").SetSilence(sim.Silent)
	ports := f.LinkedPorts()
	r := onFabric(t, f, portLines(ports...))
	r.expect(maxListed+1, fmt.Sprintf(`ok +%d of %d configured ports resolve and answer`, len(ports)-41, len(ports)-1),
		`PROBLEM +leaf7-1 .*no counters`, `PROBLEM +30 more configured ports: no counters`)
	assert.Less(t, strings.Count(r.text, "\n"), 40)
	assert.Less(t, f.Stats().SMPs, len(f.Nodes())+50, "one to a node")
}

func TestInterruptedCheckGivesNoVerdict(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Run(ctx, Options{Ibsim: ibtest.Serve(t, sim.Small()).Name, ConfigPath: writeFile(t, "")}, io.Discard)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestOnRealIbsim(t *testing.T) {
	waitsOnTimeouts(t)
	ibsim := ibtest.StartIbsim(t, ibtest.SmallTopology())
	options := Options{Ibsim: ibsim.Name, ConfigPath: writeFile(t, "")}
	runCheck(t, options).expect(1, `PROBLEM +the link is up but Init`)

	ibsim.OpenSM()
	guid := ibtest.Fields(ibsim.Run("smpquery", "nodeinfo", "13"))["PortGuid"]
	options.ConfigPath = writeFile(t, fmt.Sprintf("%sfar %s 1 via ibsim0:1\ngone 0x99 1 via ibsim0:1\n", fabricLine, guid))
	runCheck(t, options).expect(1, `ok +the cable leads to port 1 of .*leaf1`, `ok +far is port 1 of "node3" at LID 13`, `PROBLEM +gone .*not found`)
}
