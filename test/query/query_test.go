package query

import (
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/serve/fe"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/patest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func lastImageNumber(output string) string {
	numbers := regexp.MustCompile(`ImageNumber: (0x\w+)`).FindAllStringSubmatch(output, -1)
	return numbers[len(numbers)-1][1]
}

func TestBothClientsFindThePlantedFaults(t *testing.T) {
	c := start(t)
	// Both tools look at one frozen image, so their figures must be equal.
	image := lastImageNumber(c.opapaquery("-o freezeImage -n 0"))

	for _, focus := range []struct {
		name, format string
		port         *sim.Port
		low, high    float64
	}{
		{"utilhigh", "%.1f", c.Hot, 85, 100},
		{"pktrate", "%.0f", c.Hot, 10000, 14000},
		{"integrity", "%.0f", c.Bad, 900, 1e5},          // 300 for the lanes, and 900 a second
		{"congestion", "%.0f", c.Congested, 6500, 8600}, // 6,667 for waiting, and 200 a second
	} {
		top := c.ask("-o focusPorts -c %s -r 1 -b %s", focus.name, image).Links[0]
		assert.Equal(t, focus.port.String(), fmt.Sprint(top.Name, ":", top.Port), focus.name)
		assert.InDelta(t, (focus.low+focus.high)/2, top.Value, (focus.high-focus.low)/2, focus.name)
		assert.Regexp(t, fmt.Sprintf("0:LID:0x%04x Port:%d .* Value: "+focus.format+" nbrValue: "+focus.format+" ",
			uint16(focus.port.LID()), focus.port.Number, top.Value, top.PeerValue),
			c.opapaquery("-o focusPorts -g All -f %s -S 0 -r 1 -n %s", focus.name, image))
	}
	assert.Equal(t, "degraded to 1xHDR", c.ask("-o focusPorts -c integrity").Links[0].Remarks)

	ports := len(c.subnet.LinkedPorts())
	all, theirs := c.ask("-o groupInfo -b %s", image), c.opapaquery("-o groupInfo -g All -n %s", image)
	assert.InEpsilon(t, 2500*ports, all.Traffic[0].Total, 0.25)
	assert.Contains(t, theirs, fmt.Sprintf("Num internal ports: %d MinRate: ", ports))
	assert.Contains(t, theirs, fmt.Sprintf("Tot %d Max %d ", all.Traffic[0].Total, all.Traffic[0].Max))
	assert.Contains(t, theirs, fmt.Sprintf("Integrity Max %d Buckets: %d 0 0 0 2 Congestion Max %d Buckets: %d 0 0 0 1",
		all.Scores[0].Max, ports-2, all.Scores[1].Max, ports-1))
	assert.Len(t, c.ask("-o groupConfig").Ports, ports)
	assert.Contains(t, c.opapaquery("-o groupConfig -g All"), fmt.Sprint("Number ports: ", ports))
	assert.Regexp(t, fmt.Sprintf("Links: %d SMs: 1 Num NoResp Nodes: 0 .* State: Master .* Name: node1", ports/2), c.opapaquery("-o imageInfo -n %s", image))
	assert.Regexp(t, fmt.Sprintf(`links: +%d\n`, ports/2), c.query("-o imageInfo"))
	assert.Contains(t, c.opapaquery("-o groupList"), "Group 1: All Group 2: HFIs Group 3: SWs")
	assert.Contains(t, c.opapaquery("-o classPortInfo"), "ClassVersion: 128")
	assert.Contains(t, c.query("-o paclassPortInfo"), "ibsim0:1")
	assert.Contains(t, c.opapaquery("-o pmConfig"), "Sweep Interval: 1 sec")
	assert.Regexp(t, `sweep seconds: +1\n`, c.query("-o pmConfig"))

	delta := c.ask("-o portCounters -l %d -N %d -f 1 -b %s", c.Congested.LID(), c.Congested.Number, image)
	assert.InEpsilon(t, 0.25, float64(delta.counter("XmitWait"))/float64(delta.counter("XmitBytes")), 0.15, "the two may be read at different moments")
	assert.Regexp(t, fmt.Sprintf(`\(%d Flits\) .* Xmit Wait %d `, delta.counter("XmitBytes")/8, delta.counter("XmitWait")),
		c.opapaquery("-o portCounters -l %d -P %d -d 1 -n %s", c.Congested.LID(), c.Congested.Number, image))

	c.opapaquery("-o renewImage -n %s", image)
	moved := lastImageNumber(c.opapaquery("-o moveFreeze -n %s -m 0", image))
	moved = c.ask("-o moveFreeze -b %s -F 0", moved).Image
	c.query("-o renewImage -b %s", moved)
	c.opapaquery("-o releaseImage -n %s", moved)
	c.query("-o releaseImage -b %s", c.ask("-o freezeImage").Image)
	output, err := c.try("-o imageInfo -b " + moved)
	require.Error(t, err)
	assert.Contains(t, output, "was released")
}

func TestClearingLeavesTheHardwareAndPCPAlone(t *testing.T) {
	c := start(t)
	port := c.subnet.Port("node2")
	port.Add(mad.RcvErrors, 7)
	port.Add(mad.XmitDiscards, 9)
	ours, theirs := fmt.Sprintf("-l %d -N 1", port.LID()), fmt.Sprintf("-l %d -P 1", port.LID())
	require.Eventually(t, func() bool { return c.ask("-o portCounters %s", ours).counter("XmitDiscards") == 9 }, testenv.Patience, testenv.Tick)

	c.opapaquery("-o clrPortCounters %s -s 0x400", theirs)
	assert.Regexp(t, "Rcv Errors 0 .* Xmit Discards 9 ", c.opapaquery("-o portCounters %s -U", theirs))
	c.opapaquery("-o clrAllPortCounters -s 0x4000")
	assert.Zero(t, c.ask("-o portCounters %s -U", ours).counter("XmitDiscards"))
	c.query("-o clrPortCounters %s -e 0xffffffff", ours)
	c.query("-o clrAllPortCounters -e 0xffffffff")

	assert.Regexp(t, "Rcv Errors 7 .* Xmit Discards 9 ", c.opapaquery("-o portCounters %s", theirs))
	const metric = "infiniband.fabric.port.in.errors.local"
	assert.Equal(t, "7", c.Info(metric)[metric][instanceOf(port)])
	assert.Zero(t, c.subnet.Stats().Sets)
}

func TestBothClientsSeeThePartitions(t *testing.T) {
	c := start(t)
	assert.Contains(t, c.opapaquery("-o vfList"), "VF 1: Default VF 2: 0x0012")
	assert.Equal(t, "VF\nDefault\n0x0012\n", c.query("-o vfList"))
	assert.Regexp(t, "Number ports: 6 .*NodeDesc: node3", c.opapaquery("-o vfConfig -V 0x0012"))
	assert.Len(t, c.ask("-o vfConfig -V 0x12").Ports, 6)

	ours := c.ask("-o vfInfo -V 0x12")
	assert.Regexp(t, fmt.Sprintf("NumPorts: 6 .* Tot %d ", ours.Traffic[0].Total), c.opapaquery("-o vfInfo -V 0x0012 -n %s", ours.Image))
	ours = c.ask("-o vfFocusPorts -V 0x12")
	assert.Regexp(t, fmt.Sprintf("links: 3 .* 0:LID:0x%04x Port:%d .*? Value: %.1f ", ours.Links[0].LID, ours.Links[0].Port, ours.Links[0].Value),
		c.opapaquery("-o vfFocusPorts -V 0x0012 -f utilhigh -S 0 -r 9 -n %s", ours.Image))

	port := c.subnet.Port("node3")
	port.SetLoad(0)
	port.ClearFields(mad.XmitDataSL, 0xFFFF)
	port.Transfer(80e6)
	assert.Contains(t, c.opapaquery("-o vfPortCounters -V 0x0012 -l %d -P 1", port.LID()), "Xmit Data 80 MB")
	assert.InDelta(t, 80e6, c.ask("-o vfPortCounters -V 0x12 -l %d -N 1", port.LID()).counter("XmitBytes"), 1e6)
	c.opapaquery("-o clrVfPortCounters -V 0x0012 -l %d -P 1 -s 0x80000000", port.LID())
	assert.Less(t, c.ask("-o vfPortCounters -V 0x12 -l %d -N 1 -U", port.LID()).counter("XmitBytes"), uint64(1e6))
	c.query("-o clrVfPortCounters -V 0x12 -l %d -N 1 -e 0x80000000", port.LID())
}

func TestSubnetQueriesAreTheSameThroughTheCollector(t *testing.T) {
	c := start(t)
	for _, question := range []string{"-o node", "-o desc -t sw", "-o link -l 2 --json", "-o fabricinfo", "-o saclassPortInfo", "-o vfinfo"} {
		direct := c.query("%s --ibsim %s", question, c.socket.Name)
		require.NotEmpty(t, direct)
		assert.Equal(t, direct, c.query("%s -I", question), question)
		assert.Equal(t, direct, c.query("%s -a %s", question, c.address), question)
	}
}

func TestTheAgentOutlastsBadQueriesAndClients(t *testing.T) {
	c := start(t)
	stalled, err := net.Dial("tcp", c.address)
	require.NoError(t, err)
	defer stalled.Close()
	_, err = stalled.Write([]byte{0x31, 0xE0})
	require.NoError(t, err)

	garbled, err := net.Dial("unix", fe.SocketPath(c.Path("run")))
	require.NoError(t, err)
	defer garbled.Close()
	_, err = io.WriteString(garbled, "hello, agent\n")
	require.NoError(t, err)
	require.NoError(t, garbled.SetDeadline(time.Now().Add(testenv.Patience)))
	_, err = garbled.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)

	for args, want := range map[string]string{
		"-o groupInfo -g Some":           "no such group",
		"-o portCounters -l 9999 -N 1":   "no such port",
		"-o imageInfo -O 1":              "no such image",
		"-o vfInfo -V 0x77":              "no such partition",
		"-o focusPorts -c bubbles":       "no meaning on InfiniBand",
		"-o focusPorts -r 0":             "at least 1",
		"-o groupList --fabric mlx5_9:1": "only via ibsim0:1",
		"-o groupList --Ca mlx5_9":       "applies only to subnet queries",
		"-o scsc":                        "Omni-Path",
		"-o scsc -I":                     "only on Omni-Path",
		"-o conginfo -I":                 "read from the nodes",
		"-o hot":                         "no output type",
		"-o groupList -E":                "not supported",
	} {
		output, err := c.try(args)
		require.Error(t, err, args)
		assert.Contains(t, output, want)
	}
	assert.NotEmpty(t, c.ask("-o FOCUSPORTS -h %s", c.address).Links)
}

func TestSIGHUPAppliesGroupsAndListeners(t *testing.T) {
	c := startWith(t, func(*collector) string { return "" })
	c.Info("infiniband.port.state")
	output, err := c.try("-o groupList")
	require.Error(t, err)
	assert.Contains(t, output, "`fabric via")

	const fabric = "fabric via ibsim0:1\nsweep = 1s\n"
	c.Reload(fabric)
	c.await("-o focusPorts")
	info, err := os.Stat(fe.SocketPath(c.Path("run")))
	require.NoError(t, err)
	assert.Zero(t, info.Mode().Perm()&0o007)
	frozen := c.ask("-o freezeImage").Image

	dir := patest.Certificates(t)
	c.Reload(fabric + strings.ReplaceAll("group first = name:node1 name:leaf1\nimages = 3\n"+
		"tls_cert = DIR/loopback.pem\ntls_key = DIR/loopback.key\ntls_client_ca = DIR/ca.pem\nlisten = ", "DIR", dir) + c.address)
	secure := fmt.Sprintf("-a %s -T %s", c.address, patest.Parameters(t, dir))
	c.await("-o groupInfo -g first -b " + frozen + " " + secure)
	assert.Regexp(t, `\nimages: +3\n`, c.query("-o pmConfig"))
	_, err = c.try(fmt.Sprintf("-o groupList -a %s --tls-ca %s/ca.pem", c.address, dir))
	require.Error(t, err, "a client needs a certificate")

	c.Reload("")
	require.Eventually(t, func() bool {
		output, _ := c.try("-o groupList " + secure)
		return strings.Contains(output, "connection refused")
	}, testenv.Patience, testenv.Tick)
	assert.NoFileExists(t, fe.SocketPath(c.Path("run")))
}
