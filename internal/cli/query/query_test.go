package query_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/cli/collector"
	"pmdaib/internal/cli/query"
	"pmdaib/internal/cli/rows"
	"pmdaib/internal/fabric"
	"pmdaib/internal/read/partitions"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/patest"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// testCollector is a server that is fed made-up sweeps, beside a simulated subnet
// of the same shape in which node2 and node3 are also in partition 0x12.
type testCollector struct {
	*patest.Fabric
	t       *testing.T
	subnet  *sim.Fabric
	address string
}

func startCollector(t *testing.T, security *tls.Config) *testCollector {
	topology, err := fabric.Load(ibtest.SmallTopology())
	require.NoError(t, err)
	c := &testCollector{Fabric: patest.Troubled(), t: t, subnet: sim.New(topology)}
	c.subnet.Port("node2").SetPKeys(0xFFFF, 0x8012)
	c.subnet.Port("node3").SetPKeys(0xFFFF, 0x0012)
	machine := readtest.NewMachine(t, c.subnet.Port("node2"))
	reader := machine.Start(machine.FabricLine(0)).Collectors()[0]
	require.True(t, testenv.Until(func() bool { return reader.Snapshot().LastSweep() != nil }))

	fabrics := []*fe.Fabric{fe.NewFabric("ibsim0:1", c.Administrator, partitions.Reader{Collector: reader})}
	listener, err := fe.ListenTCP("127.0.0.1:0", security)
	require.NoError(t, err)
	c.address = listener.Addr().String()
	var serving sync.WaitGroup
	serving.Go(func() {
		fe.NewServer(func() []*fe.Fabric { return fabrics }, zap.NewNop()).Serve(t.Context(), listener)
	})
	t.Cleanup(serving.Wait)
	return c
}

// prepare parses a query written like "groupInfo groupName=All".
func prepare(t *testing.T, line string) (*query.Query, error) {
	words := strings.Fields(line)
	options := map[string]string{}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		options[name] = value
	}
	for _, kind := range query.Types() {
		if kind.Name == words[0] {
			return kind.Prepare(options)
		}
	}
	require.FailNow(t, "no such type", words[0])
	return nil, nil
}

func (c *testCollector) ask(line string) *rows.Document {
	c.t.Helper()
	q, err := prepare(c.t, line)
	require.NoError(c.t, err)
	client, err := collector.Target{Host: c.address}.Dial(c.t.Context())
	require.NoError(c.t, err)
	defer client.Close()
	document, err := q.Run(c.t.Context(), client)
	require.NoError(c.t, err, line)
	return document
}

// text makes each run of white space one space. It also checks that the answer has a JSON form.
func (c *testCollector) text(line string) string {
	c.t.Helper()
	document := c.ask(line)
	var text, encoded bytes.Buffer
	require.NoError(c.t, document.WriteText(&text))
	require.NoError(c.t, document.WriteJSON(&encoded))
	require.True(c.t, json.Valid(encoded.Bytes()))
	return strings.Join(strings.Fields(text.String()), " ")
}

func TestAMissingValueIsNeverShownAsZero(t *testing.T) {
	c := startCollector(t, nil)
	bad := c.Port(2, 1)
	bad.Name, bad.Link.Width = "leaf\x1b[2J\t\"2\"", mad.Width1x
	bad.Reading.Saturated, bad.Reading.Answers = mad.SetOf(mad.SymbolErrors), mad.AllCounters&^mad.SetOf(mad.XmitWait)
	c.Port(13, 1).Silent = true
	c.Sweep(1)

	containsAll(t, c.text("portCounters lid=2 portNumber=1"),
		`name: leaf?[2J "2"`, "lanes down: 3", "XmitWait - not available", "SymbolErrors - saturated; at least 120")
	var encoded bytes.Buffer
	require.NoError(t, c.ask("focusPorts focus=integrity range=1").WriteJSON(&encoded))
	var answer struct{ Links []json.RawMessage }
	require.NoError(t, json.Unmarshal(encoded.Bytes(), &answer))
	require.JSONEq(t, `{"rank": 1, "value": 800, "name": "leaf?[2J \"2\"", "port": 1, "lid": 2, "guid": "0x0002c9030000a200",
		"peer_value": null, "peer_name": "node3", "peer_port": 1, "peer_lid": 13, "peer_guid": "0x0002c90300001300",
		"gbit_s": 50, "remarks": "degraded to 1xHDR, saturated, peer not answered"}`, string(answer.Links[0]))

	for _, port := range c.Ports {
		port.Silent = true
	}
	c.Sweep(1)
	containsAll(t, c.text("groupInfo groupName=HFIs"), "sent - - - - - - - - 4 0", "congestion - 0 0 0 0 0")
}

func TestBadOptionsAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"portCounters lid=1":                    "needs -N",
		"portCounters lid=1 portNumber=256":     `--portNumber: "256"`,
		"portCounters lid=-1 portNumber=1":      `--lid: "-1"`,
		"portCounters lid=1 portNumber=1 delta": "neither 0 nor 1",
		"imageInfo imgOff=0x80000000":           "--imgOff",
		"focusPorts delta=1 focus=routing":      "--delta does not apply to focusPorts",
		"focusPorts focus=hot":                  "none of utilhigh",
		"groupInfo groupName=":                  "1 to 63 bytes",
		"groupList lid=1":                       "takes no option",
	} {
		_, err := prepare(t, line)
		require.ErrorContains(t, err, want, line)
	}
	c := startCollector(t, nil)
	containsAll(t, c.text("portCounters lid=011 portNumber=0X1"), "name: node1")
	containsAll(t, c.text("focusPorts focus=SMAcongesion start=0"), "1 200 leaf1 8")
}

func TestTheLettersOfTheManualsExamplesWork(t *testing.T) {
	for example, listed := range map[string]string{
		"portCounters lid=1 portNumber=1 desc=1 select=0x20000000d02": "portCounters lid=1 portNumber=1 delta=1 imgNum=0x20000000d02",
		"moveFreeze imgNum=0xd01 mcgid=0x20000000d02":                 "moveFreeze imgNum=0xd01 moveImgNum=0x20000000d02",
		"focusPorts delta=0x00030001":                                 "focusPorts focus=integrity",
		"clrAllPortCounters":                                          "clrAllPortCounters select=0xffffffff",
	} {
		got, err := prepare(t, example)
		require.NoError(t, err, example)
		want, err := prepare(t, listed)
		require.NoError(t, err, listed)
		require.Equal(t, fmt.Sprint(want), fmt.Sprint(got), example)
	}
	_, err := prepare(t, "clrPortCounters lid=1 portNumber=1")
	require.ErrorContains(t, err, "needs -e")
}

func TestAnEmptyFocusListSaysWhy(t *testing.T) {
	c := startCollector(t, nil)
	containsAll(t, c.text("focusPorts start=1000"), "has fewer than 1001 links")
	containsAll(t, c.text("focusPorts focus=norespport"), "No link is in that state")
	for _, port := range c.Ports {
		port.Silent = true
	}
	c.Sweep(1)
	containsAll(t, c.text("focusPorts"), "two sweeps")
}

func TestNoCollectorSaysWhatToDo(t *testing.T) {
	_, err := collector.Target{Socket: fe.SocketPath(t.TempDir())}.Dial(t.Context())
	require.ErrorContains(t, err, "fabric via")
	require.ErrorContains(t, err, "SIGHUP")
}
