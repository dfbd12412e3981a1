package metrics

import (
	"cmp"
	goflag "flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/performancecopilot/speed/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/pmda"
)

// Archives and running loggers depend on every line of these two files, so
// none may ever change or go. The first lists PCP's own agent as of 7.0.3.
const (
	stockList    = "../../testdata/stock/metrics.tsv"
	releasedList = "../../testdata/released/metrics.tsv"
)

var release = goflag.Bool("release", false, "add new metrics to "+releasedList)

func readList(t *testing.T, path string) [][]string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var rows [][]string
	for line := range strings.Lines(string(text)) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	return rows[1:]
}

// describeAll returns each metric's row, as the agent describes it to pmcd.
func describeAll(t *testing.T, numericGUIDs bool) map[string][]string {
	a := &Metrics{domain: DefaultDomain, table: metricTable(), numericGUIDs: numericGUIDs}
	types := map[speed.MetricType]string{0: "32", 1: "U32", 2: "64", 3: "U64", 4: "FLOAT", 5: "DOUBLE", 6: "STRING"}
	semantics := map[speed.MetricSemantics]string{1: "counter", 3: "instant", 4: "discrete"}
	unitNames := map[uint32]string{0: "none", 0x10000000: "byte", 0x00100000: "count", 0x01003000: "sec", 0x1f003000: "byte / sec"}
	rows := map[string][]string{}
	for _, m := range a.metrics {
		desc, err := a.Desc(pmda.NewPMID(DefaultDomain, m.id.cluster, m.id.item))
		require.NoError(t, err, m.name)
		inDom, units := "none", "none"
		if desc.InDom != pmda.NoInDom {
			inDom = fmt.Sprintf("%d.%d", desc.InDom.Domain(), desc.InDom.Serial())
		}
		if desc.Units != nil {
			units = cmp.Or(unitNames[desc.Units.PMAPI()], fmt.Sprintf("%#08x", desc.Units.PMAPI()))
		}
		name := "infiniband." + m.name
		rows[name] = []string{name, fmt.Sprintf("91.%d.%d", m.id.cluster, m.id.item), types[desc.Type], inDom, semantics[desc.Semantics], units}
	}
	return rows
}

func TestStockMetricsKeepTheirDescriptors(t *testing.T) {
	stock := readList(t, stockList)
	require.Len(t, stock, 137)
	since703, before703 := describeAll(t, false), describeAll(t, true)
	for _, row := range stock {
		const typeColumn, oldTypeColumn = 2, 6
		assert.Equal(t, row[:oldTypeColumn], since703[row[0]])
		if row[oldTypeColumn] != "-" {
			row[typeColumn] = row[oldTypeColumn]
		}
		assert.Equal(t, row[:oldTypeColumn], before703[row[0]])
	}
}

func TestReleasedMetricsKeepTheirDescriptors(t *testing.T) {
	fresh := describeAll(t, false)
	for _, row := range readList(t, releasedList) {
		assert.Equal(t, row, fresh[row[0]])
		delete(fresh, row[0])
	}
	for _, row := range readList(t, stockList) {
		delete(fresh, row[0])
	}
	if !*release {
		assert.Empty(t, slices.Sorted(maps.Keys(fresh)), "freeze new metrics with `go test ./internal/metrics -run Released -release`")
		return
	}
	list, err := os.ReadFile(releasedList)
	require.NoError(t, err)
	for _, m := range metricTable().metrics {
		if row := fresh["infiniband."+m.name]; row != nil {
			list = fmt.Appendln(list, strings.Join(row, "\t"))
		}
	}
	require.NoError(t, os.WriteFile(releasedList, list, 0o644))
}

func TestMetricsAreDistinctAndHaveHelp(t *testing.T) {
	table := metricTable()
	names, ids := map[string]bool{}, map[metricID]string{}
	for _, m := range table.metrics {
		assert.False(t, names[m.name], "%s is there twice", m.name)
		assert.Empty(t, ids[m.id], "%s has a PMID that is taken", m.name)
		names[m.name], ids[m.id] = true, m.name
		assert.Less(t, m.id.item, uint32(1<<10), m.name)
		assert.Regexp(t, `^[a-z][a-z0-9_]*(\.[a-z][a-z0-9_]*)+$`, m.name)
		assert.Regexp(t, `^\S.{9,}$`, splitHelp(m.help).OneLine, m.name)
		const longestForNewhelp = 126 // It splits a longer line, and says so during Install.
		assert.LessOrEqual(t, len("@ infiniband."+m.name+" "+splitHelp(m.help).OneLine), longestForNewhelp, m.name)
		assert.True(t, m.inDom == singular || table.domains[m.inDom] != nil, "%s has no instance domain", m.name)
	}
	for name := range names {
		for parent := name; strings.Contains(parent, "."); {
			parent = parent[:strings.LastIndex(parent, ".")]
			assert.False(t, names[parent], "%s is both a metric and the parent of %s", parent, name)
		}
	}
	for serial, domain := range table.domains {
		assert.Regexp(t, `^\S.{9,}$`, splitHelp(domain.help).OneLine, "instance domain %d", serial)
	}
}

func TestMarksAreNamedOnceAndEndWhereTheyEnd(t *testing.T) {
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(hiwatNames[:]))), len(hiwatNames))
	for _, instance := range []int32{-1, int32(len(hiwatNames))} {
		_, err := storeHiwat(nil, pmda.Value{Instance: instance, Uint: 1})
		assert.ErrorIs(t, err, pmda.ErrInstance)
	}
}
