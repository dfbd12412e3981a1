package agent_test

import (
	"maps"
	"math/bits"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/mad"
)

// These tests put PCP's own agent and ours, in turn, under one pmcd.

func (a agent) startStock(fabric ibtest.Fabric) {
	a.t.Helper()
	a.Start(pcptest.Stock(a.t, fabric.Env(), "-c", a.ConfigPath()))
}

// difference says why our value may differ from the stock agent's, or returns
// "". docs/migrating.md tells users of each.
func difference(t *testing.T, metric, instance, stock, ours string) string {
	switch leaf := strings.TrimPrefix(metric, "port."); {
	case metric == "hca.node_guid" || metric == "hca.system_guid":
		if !pcptest.Version(t).AtLeast(7, 0, 3) && bits.ReverseBytes64(parse(t, stock)) == parse(t, ours) {
			return "the stock agent swaps the bytes"
		}
	case leaf == "rate" || leaf == "linkspeed":
		if ours == "200" || ours == "53.125 Gbps" || instance == vacant.name && ours == none {
			return "the stock agent knows no speed above QDR"
		}
	case leaf == "state" || leaf == "phystate" || leaf == "linkwidth":
		if instance == vacant.name {
			return "the stock agent describes port 0 of a switch"
		}
	case leaf == "capabilities":
		if strings.Replace(ours, ",ExtendedSpeeds,CapabilityMask2", "", 1) == stock {
			return "the stock agent has no names for these bits"
		}
	case strings.HasPrefix(leaf, "switch."):
		if instance != node1.name || parse(t, ours)-parse(t, stock) < 1e6 {
			return "the stock agent always reads the local cable"
		}
	case strings.HasSuffix(leaf, ".bytes") || strings.HasSuffix(leaf, ".packets"):
		if parse(t, ours)-parse(t, stock) < 1e6 {
			return "queries are traffic"
		}
	case pcptest.Version(t).AtLeast(7, 0, 0):
		return differenceInPCP7(t, metric, instance, stock, ours)
	}
	return ""
}

// differenceInPCP7 is difference for what the stock agent has gained since PCP 6.
func differenceInPCP7(t *testing.T, metric, instance, stock, ours string) string {
	index := slices.IndexFunc(comparedPorts, func(p realPort) bool { return p.name == instance })
	switch leaf := strings.TrimPrefix(metric, "port."); {
	case metric == "control.hiwat":
		if ours == none && (strings.HasPrefix(instance, "EXT_") || strings.HasSuffix(instance, "_SELECT")) {
			return "the stock agent has marks for fields that never need clearing"
		}
	case metric == "hca.transport":
		if stock == "Infinband" && ours == "InfiniBand" {
			return "the stock agent misspells it"
		}
	case leaf == "sm_lid" || leaf == "lmc" || leaf == "max_mtu" || leaf == "active_mtu":
		lower := uint64(uint32(parse(t, stock)))
		if lower == parse(t, ours) {
			return "the stock agent does not set the upper 32 bits"
		}
		if strings.HasSuffix(leaf, "_mtu") && comparedPorts[index].guid == trunk.guid && ours == "2048" {
			return "the stock agent describes port 0 of a switch"
		}
	case leaf == "guid":
		if stock == colons(t, node1.guid) && ours == colons(t, comparedPorts[index].guid) {
			return "the stock agent describes the local port"
		}
	case strings.HasSuffix(leaf, ".data"):
		if parse(t, ours)-4*parse(t, stock) < 1e6 {
			return "the stock agent counts words of four bytes"
		}
	case leaf == "out.ucast_packets":
		if parse(t, stock) == plantedWait && parse(t, ours) == plantedUnicast {
			return "the stock agent reads PortXmitWait"
		}
	case strings.HasPrefix(leaf, "cm.") || strings.HasPrefix(leaf, "diag."):
		if stock == "0" && ours == none {
			return "the stock agent gives 0 for a missing file"
		}

	// The rest come of ibsim, which gives the stock agent only a part of sysfs and no verbs.
	case leaf == "node_desc":
		if stock == "NA" && (ours == instance || comparedPorts[index].guid == trunk.guid && ours == "leaf2") {
			return "the stock agent gives NA for a missing file"
		}
	case metric == "hca.board_id" && ours == none, metric == "hca.vendor_id" && ours == "0x02c9":
		if stock == "NA" {
			return "the stock agent gives NA for what it cannot read"
		}
	case leaf == "link_layer":
		if stock == "IB" && ours == "InfiniBand" {
			return "libibumad gives IB for a missing file"
		}
	}
	return ""
}

func colons(t *testing.T, guid string) string { return mad.GUID(parse(t, guid)).Colons() }

var comparedPorts = []realPort{node1, node3, trunk, vacant}

// These differ, to show which of the two an agent has read.
const plantedWait, plantedUnicast = uint64(700), uint64(900)

func TestEachDifferenceFromTheStockAgentIsDeliberate(t *testing.T) {
	fabric, _ := realFabric(t)
	for i, p := range comparedPorts {
		plantErrors(fabric, p.node, p.number, uint64(13*i+1))
		fabric.SetCounter(p.node, p.number, "PortCounters.PortXmitWait", plantedWait)
		fabric.SetCounter(p.node, p.number, "PortCountersExtended.PortUnicastXmitPkts", plantedUnicast)
		for j, counter := range []string{"XmitData", "RcvData", "XmitPkts", "RcvPkts"} {
			for _, attribute := range []string{"PortCounters", "PortCountersExtended"} {
				fabric.SetCounter(p.node, p.number, attribute+".Port"+counter, uint64(4*i+j+1)*1e7)
			}
		}
	}
	a := newAgent(t)
	a.Configure(realLines(comparedPorts...)...)
	a.startStock(fabric.Fabric)
	stock := a.fetch("hca", "port", "control")
	var names []string
	for _, name := range slices.Sorted(maps.Keys(stock)) {
		names = append(names, "infiniband."+name)
	}
	stockMetrics := 44
	if pcptest.Version(t).AtLeast(7, 2, 0) {
		stockMetrics = 137
	}
	require.GreaterOrEqual(t, len(names), stockMetrics)
	descriptors := a.Run("pminfo", append([]string{"-md"}, names...)...)

	a.start(fabric.Fabric)
	assert.Equal(t, descriptors, a.Run("pminfo", append([]string{"-md"}, names...)...))
	a.expect(node3.name, map[string]string{"port.peer.name": "leaf2"})
	ours := a.fetch("hca", "port", "control")
	for metric, instances := range stock {
		if strings.HasPrefix(metric, "hca.res.") {
			// The kernel keeps these counts, and it does not know a simulated adapter.
			assert.Equal(t, instances, ours[metric], metric)
			continue
		}
		assert.NotEmpty(t, instances, metric)
		for instance, value := range instances {
			if got := ours[metric][instance]; got != value {
				assert.NotEmpty(t, difference(t, metric, instance, value, got), "%s of %s is %q, and was %q", metric, instance, got, value)
			}
		}
	}
}

// helpWarning matches what pmlogextract says of a help text that has been reworded.
var helpWarning = regexp.MustCompile(`pmlogextract: Warning: (metric PMID|instance domain) 91[.\d]+ ` +
	`(help text changed|one line text changed from\n.* to\n.*)!\n`)

func TestArchivesOfBothAgentsMerge(t *testing.T) {
	fabric, _ := realFabric(t)
	fabric.SetCounter(node1.node, 1, "PortCounters.SymbolErrorCounter", 21)
	a := newAgent(t)
	a.Configure(realLines(node1, node3)...)
	a.InstallStockHelp()
	a.startStock(fabric.Fabric)
	before := a.Record(2, 100*time.Millisecond, "infiniband")
	fabric.SetCounter(node1.node, 1, "PortCounters.SymbolErrorCounter", 34)
	a.start(fabric.Fabric)
	a.expect(node1.name, map[string]string{"port.total.errors.symbol": "34"})
	after := a.Record(2, 100*time.Millisecond, "infiniband")

	merged := filepath.Join(t.TempDir(), "merged")
	warnings := a.Run("pmlogextract", before, after, merged)
	assert.Regexp(t, helpWarning, warnings)
	assert.Empty(t, helpWarning.ReplaceAllString(warnings, ""))
	assert.Equal(t, a.Run("pminfo", "-t", "infiniband.port.lid"), a.Run("pminfo", "-t", "-a", merged, "infiniband.port.lid"))
	for _, archive := range []string{after, merged} {
		assert.Empty(t, a.Run("pmlogcheck", "-w", archive))
	}
	dump := a.Run("pmdumplog", merged, "infiniband.port.total.errors.symbol")
	assert.Contains(t, dump, `inst [0 or "node1"] value 21`)
	assert.Contains(t, dump, `inst [0 or "node1"] value 34`)
}

func TestInstancesKeepTheStockAgentsNumbers(t *testing.T) {
	fabric, _ := realFabric(t)
	a := newAgent(t)
	numbers := func() string { return a.Run("pminfo", "-f", "infiniband.port.lid") }
	a.Configure(realLines(node4, trunk, node1)...)
	a.startStock(fabric.Fabric)
	want := numbers()
	require.Contains(t, want, `inst [2 or "node1"] value 11`)

	a.Configure(realLines(node3, node1, node4)...)
	a.start(fabric.Fabric)
	a.expect(node4.name, map[string]string{"port.lid": "14"})
	for _, line := range []string{`[0 or "node4"]`, `[2 or "node1"]`, `[3 or "node3"]`} {
		assert.Contains(t, numbers(), line)
	}

	// The way back is open too.
	cache, err := os.ReadFile(a.Path("var/config/pmda/91.1"))
	require.NoError(t, err)
	assert.Contains(t, string(cache), "trunk")
	a.Configure(realLines(node3, trunk)...)
	a.startStock(fabric.Fabric)
	for _, line := range []string{`[1 or "trunk"]`, `[3 or "node3"]`} {
		assert.Contains(t, numbers(), line)
	}
}
