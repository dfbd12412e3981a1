package kernel

import (
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
	"pmdaib/test/kernel/relay"
	"pmdaib/umad"
)

// Each of these ports opens, but cannot send some of the MADs that others can.
// Each test first shows what the kernel does, and then what the agent makes of it.

// outcome sends one request straight through ib_umad, with nothing to soften its error.
func outcome(t *testing.T, request mad.Request) error {
	port, err := umad.Open(umadPath, umad.Options{})
	require.NoError(t, err)
	client := mad.NewClient(port, mad.Options{Timeout: time.Second})
	defer client.Close()
	_, err = client.Do(t.Context(), request)
	return err
}

// checkReport returns what check prints. Its status is left aside, as it covers the guest's other devices too.
func checkReport(t *testing.T) string {
	report, _ := exec.Command(agentPath, "check").Output()
	require.Contains(t, string(report), "Port "+local)
	return string(report)
}

func testPortWithoutQP0(t *testing.T) {
	f, own := smallFabric()
	plugRelay(t, own, relay.NoQP0)
	require.ErrorIs(t, outcome(t, mad.DirectedGet("", mad.AttrNodeInfo, 0)), mad.ErrNoSMI)
	assertWorksWithoutSMPs(t, f, own)
}

func testSMPsRefused(t *testing.T) {
	f, own := smallFabric()
	plugRelay(t, own, relay.RefusesSMPs)
	require.ErrorIs(t, outcome(t, mad.DirectedGet("", mad.AttrNodeInfo, 0)), unix.EINVAL)
	require.ErrorIs(t, outcome(t, mad.DirectedGet("\x01", mad.AttrNodeInfo, 0)), unix.EPERM)
	require.ErrorIs(t, outcome(t, mad.SMPGet(own.Peer().LID(), mad.AttrNodeInfo, 0)), unix.EPERM)
	assertWorksWithoutSMPs(t, f, own)
}

func assertWorksWithoutSMPs(t *testing.T, f *sim.Fabric, own *sim.Port) {
	assert.Len(t, nodesIn(run(t, agentPath, "discover", "--sa")), len(f.Nodes()))
	a := startCollector(t)
	a.await(wholeFabric(f))
	a.await(localCounters(own, "mad"))
	a.await(switchPort(own))
	assert.Zero(t, f.Stats().SMPs)
}

func testGRHRequired(t *testing.T) {
	_, own := smallFabric()
	plugRelay(t, own, relay.NeedsGRH)
	require.ErrorIs(t, outcome(t, mad.PMAGet(own.LID(), mad.AttrClassPortInfo, 0)), unix.EINVAL)
	require.ErrorIs(t, outcome(t, mad.DirectedGet("", mad.AttrNodeInfo, 0)), unix.EINVAL)
	assertReadsSysfs(t, own)
	assert.Contains(t, checkReport(t), "global route header")
}

func testLimitedMember(t *testing.T) {
	f, own := smallFabric()
	// Only the subnet manager and the switches stay full members.
	for _, port := range f.LinkedPorts() {
		if !port.Node.IsSwitch() && port != f.Origin() {
			port.SetPKeys(0x7fff)
		}
	}
	plugRelay(t, own, 0)
	require.ErrorIs(t, outcome(t, mad.PMAGet(own.LID(), mad.AttrClassPortInfo, 0)), mad.ErrTimeout)
	assertReadsSysfs(t, own)
	assert.Contains(t, checkReport(t), "because a limited member")
}

func assertReadsSysfs(t *testing.T, own *sim.Port) {
	require.Error(t, exec.Command(testenv.Tool(t, "perfquery"), "--timeout=100").Run(), "the real perfquery must fail too")
	require.Equal(t, decimal(own.Total(mad.XmitData)), readFile(t, relayDir+"/ports/1/counters/port_xmit_data"))
	a := startAgent(t)
	a.await(localCounters(own, "sysfs"))
	own.Transfer(1 << 20)
	own.Add(mad.SymbolErrors, 3)
	a.await(localCounters(own, "sysfs"))
}
