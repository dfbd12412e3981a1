package perfquery_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/cli/perfquery"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestExtendedReportEqualsCapturesFromHardware(t *testing.T) {
	assertSavedReportsAreReproduced(t, testenv.Corpus(t, "treydock"))
}

func TestExtendedReportEqualsMadeUpReports(t *testing.T) {
	assertSavedReportsAreReproduced(t, testenv.Data("perfquery"))
}

// assertSavedReportsAreReproduced has a node answer with the values of each file in a folder.
func assertSavedReportsAreReproduced(t *testing.T, folder string) {
	captures, err := filepath.Glob(filepath.Join(folder, "*.out"))
	require.NoError(t, err)
	require.NotEmpty(t, captures)
	for _, path := range captures {
		capture, err := os.ReadFile(path)
		require.NoError(t, err)
		query := perfquery.Query{Report: perfquery.Extended}
		var mask, mask2 uint64
		replies := map[uint8][]byte{}
		for _, report := range strings.Split(string(capture), "# ")[1:] {
			var port uint8
			_, err := fmt.Sscanf(report, "Port extended counters: Lid %d port %d (CapMask: %v CapMask2: %v)", &query.LID, &port, &mask, &mask2)
			require.NoError(t, err)
			query.Ports = append(query.Ports, port)
			replies[port] = make([]byte, mad.PMADataSize)
			mad.PortSelect.Set(replies[port], uint64(port))
			for _, field := range mad.PortCountersExtended.Fields {
				value, _ := strconv.ParseUint(ibtest.Fields(report)[field.Name], 10, 64)
				field.Set(replies[port], value)
			}
		}
		fabric := ibtest.Scripted(t, func(header mad.Header, request []byte) ([]byte, mad.Status) {
			if header.Attribute == mad.AttrClassPortInfo {
				mad.PMACapabilities(mask | mask2<<16).Put(request)
				return request, 0
			}
			return replies[request[1]], 0
		})
		output, _ := inProcess(t, fabric.Client(), query)
		// Some captures show error counters that their CapMask2 denies. The real
		// tool of today leaves those out, as we do.
		if mask2 == 0 {
			capture, _, _ = bytes.Cut(capture, []byte("CounterSelect2"))
		}
		assert.Equal(t, strings.TrimSpace(string(capture)), strings.TrimSpace(output), path)
	}
}

func TestHybridIsBasicWithWideValues(t *testing.T) {
	fabric := sim.Small()
	client := attached(t, fabric)
	const large, full = "1099511627776", "4294967295"
	for name, want := range map[string]struct{ data, wait string }{"leaf1:1": {large, large}, "leaf2:1": {large, full}, "leaf3:1": {full, "0"}} {
		port := fabric.Port(name)
		for _, counter := range []mad.Counter{mad.XmitData, mad.XmitWait, mad.SymbolErrors} {
			port.Add(counter, 1<<40)
		}
		query := perfquery.Query{LID: port.LID(), Ports: []uint8{1}}
		basic, _ := inProcess(t, client, query)
		query.Report = perfquery.Hybrid
		hybrid, warnings := inProcess(t, client, query)

		fields := ibtest.Fields(hybrid)
		assert.Equal(t, []string{want.data, want.wait, "65535"}, []string{fields["PortXmitData"], fields["PortXmitWait"], fields["SymbolErrorCounter"]}, name)
		assert.Equal(t, basic, strings.ReplaceAll(hybrid, large, full))
		assert.Equal(t, want.data == full, len(warnings) > 0, name)

		query.Reset = true
		inProcess(t, client, query)
		assert.Zero(t, port.Wide(mad.XmitData)+port.Narrow(mad.XmitData)+port.Narrow(mad.SymbolErrors), name)
	}
	assert.NotZero(t, fabric.Port("leaf1:1").Wide(mad.SymbolErrors), "the hybrid report does not show this one, so it stays")
}

type jsonReport struct {
	LID, Port int
	Attribute string
	Counters  map[string]uint64
	Saturated []string
}

func TestJSON(t *testing.T) {
	fabric := sim.Small()
	client := attached(t, fabric)
	read := func(query perfquery.Query) (reports []jsonReport) {
		query.JSON = true
		output, _ := inProcess(t, client, query)
		require.NoError(t, json.Unmarshal([]byte(output), &reports))
		return reports
	}

	const beyondFloats = 1<<63 + 1
	for i, counter := range []mad.Counter{mad.RcvData, mad.VL15Dropped, mad.XmitWait, mad.QP1Dropped} {
		fabric.Port("leaf1:2").Add(counter, beyondFloats+uint64(i))
	}
	wide := read(perfquery.Query{Report: perfquery.Extended, LID: 4, Ports: []uint8{1, 2}})
	require.Len(t, wide, 2)
	assert.Equal(t, jsonReport{LID: 4, Port: 2, Attribute: "PortCountersExtended", Counters: wide[1].Counters, Saturated: []string{}}, wide[1])
	for i, name := range []string{"PortRcvData", "VL15Dropped", "PortXmitWait", "QP1Dropped"} {
		assert.Equal(t, beyondFloats+uint64(i), wide[1].Counters[name], name)
	}
	assert.Equal(t, []string{"QP1Dropped", "VL15Dropped", "PortRcvData", "PortXmitWait"}, read(perfquery.Query{LID: 4, Ports: []uint8{2}})[0].Saturated)

	fabric.Port("leaf3:1").Add(mad.LinkDowned, 200)
	fabric.Port("leaf3:2").Add(mad.LinkDowned, 100)
	old := read(perfquery.Query{LID: 6, Ports: []uint8{1, 2}, All: true})[0]
	assert.Equal(t, mad.AllPorts, old.Port)
	assert.Equal(t, []string{"LinkDownedCounter"}, old.Saturated)
	assert.NotContains(t, old.Counters, "PortXmitWait")
	assert.NotContains(t, old.Counters, "QP1Dropped")
	assert.Len(t, old.Counters, 16)
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space") }

func TestNothingIsClearedUnlessAllWasShown(t *testing.T) {
	fabric := countingFabric()
	fabric.Port("leaf1:2").SetFEC(sim.NoFEC)
	local := perfquery.Local{Client: attached(t, fabric)}
	run := func(query perfquery.Query, out io.Writer) error {
		query.LID, query.Reset = 4, true
		return query.Run(t.Context(), local, out, func(string) {})
	}
	assert.EqualError(t, run(perfquery.Query{Ports: []uint8{1}}, fullDisk{}), "no space")

	var out strings.Builder
	assert.ErrorContains(t, run(perfquery.Query{Ports: []uint8{1, 99}, JSON: true}, &out), "LID 4 port 99, PortCounters")
	assert.ErrorContains(t, run(perfquery.Query{Ports: []uint8{1, 2}, All: true, Report: perfquery.ExtendedSpeeds}, &out), "cannot be added up")
	assert.Empty(t, out.String())
	assert.Zero(t, fabric.Stats().Sets)
}

func TestQueriesTravelTogetherAndSurviveFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const roundTrip = 200 * time.Microsecond
		fabric, err := sim.FatTree(100)
		require.NoError(t, err)
		fabric.SetRoundTrip(roundTrip)
		leaf, client := fabric.Node("leaf1"), attached(t, fabric)
		for number := 1; number <= leaf.PortCount(); number++ {
			leaf.Port(number).Add(mad.SymbolErrors, uint64(number))
		}
		query := perfquery.Query{LID: leaf.Port(0).LID(), All: true, Loop: true}

		start := time.Now()
		clean, _ := inProcess(t, client, query)
		assert.LessOrEqual(t, time.Since(start), 13*roundTrip, "2 to count the ports, and 11 for 41 ports")
		assert.Equal(t, mad.QueriesPerNode, fabric.Stats().MostToOneNode)

		leaf.SetRedirect(true)
		fabric.SetFaults(sim.Faults{Loss: 0.05, Duplicate: 0.1, Reorder: 0.3, Busy: 0.1, Seed: 1})
		faulty, _ := inProcess(t, client, query)
		assert.Equal(t, clean, faulty)
	})
}

func TestPortLists(t *testing.T) {
	for text, want := range map[string][]uint8{
		"7": {7}, "255": {255}, "0x10": {16}, "010": {8}, "1-3,9": {1, 2, 3, 9}, "3, 1,": {3, 1},
		"": nil, ",": nil, "1-": nil, "-1": nil, "2-2": nil, "256": nil, "1,255": nil, "250-255": nil, "1-200,1-200": nil, "one": nil,
	} {
		var query perfquery.Query
		err := query.SetArguments([]string{"1", text}, false)
		assert.Equal(t, want, query.Ports, text)
		assert.Equal(t, want == nil, err != nil, text)
	}
}

func FuzzArguments(f *testing.F) {
	f.Add("0x20", "1-10,12", "0xffff", false)
	f.Add("0x2c90300001101", "255", "0", true)
	f.Fuzz(func(t *testing.T, node, ports, mask string, byGUID bool) {
		var query perfquery.Query
		if err := query.SetArguments([]string{node, ports, mask}, byGUID); err != nil {
			require.ErrorAs(t, err, new(*perfquery.Failure))
			return
		}
		assert.True(t, query.LID.Assigned() != (query.GUID != 0), "a named node must never turn into the local port")
		assert.NotEmpty(t, query.Ports)
		assert.LessOrEqual(t, len(query.Ports), mad.AllPorts)
	})
}
