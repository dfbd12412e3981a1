package metrics

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/performancecopilot/speed/v4"
)

const (
	rootName  = "infiniband"
	generated = "Generated from the metric table in internal/metrics by `make generate`. Do not edit."
)

// GeneratedFiles returns the files that follow from the metric table, by their
// path in the source tree.
func GeneratedFiles() map[string]string {
	t := metricTable()
	metrics := slices.SortedFunc(slices.Values(t.metrics), func(a, b metric) int { return cmp.Compare(a.name, b.name) })
	domains := slices.SortedFunc(maps.Values(t.domains), func(a, b *instanceDomain) int { return cmp.Compare(a.serial, b.serial) })
	comment := "/* " + generated + " */\n"
	return map[string]string{
		"domain.h":        fmt.Sprintf("%s#define IB %d\n", comment, DefaultDomain),
		"root":            comment + "\n#include \"domain.h\"\n\nroot { " + rootName + " }\n\n#include \"pmns\"\n",
		"pmns":            comment + namespace(metrics),
		"help":            helpFile(metrics, domains),
		"docs/metrics.md": reference(metrics, domains),
	}
}

func namespace(metrics []metric) string {
	children := map[string][]string{}
	add := func(parent, line string) {
		if !slices.Contains(children[parent], line) {
			children[parent] = append(children[parent], line)
		}
	}
	for _, m := range metrics {
		parts := strings.Split(m.name, ".")
		parent := rootName
		for _, part := range parts[:len(parts)-1] {
			add(parent, part)
			parent += "." + part
		}
		add(parent, fmt.Sprintf("%-32s IB:%d:%d", parts[len(parts)-1], m.id.cluster, m.id.item))
	}
	var file strings.Builder
	for _, parent := range slices.Sorted(maps.Keys(children)) {
		fmt.Fprintf(&file, "\n%s {\n    %s\n}\n", parent, strings.Join(children[parent], "\n    "))
	}
	return file.String()
}

func helpFile(metrics []metric, domains []*instanceDomain) string {
	var file strings.Builder
	fmt.Fprintf(&file, "# %s\n", generated)
	entry := func(subject, text string) {
		help := splitHelp(text)
		fmt.Fprintf(&file, "\n@ %s %s\n%s\n", subject, help.OneLine, help.Long)
	}
	for _, domain := range domains {
		entry(fmt.Sprintf("IB.%d", domain.serial), domain.help)
	}
	for _, m := range metrics {
		entry(rootName+"."+m.name, m.help)
	}
	return file.String()
}

func reference(metrics []metric, domains []*instanceDomain) string {
	var page strings.Builder
	sentences := func(help string) string {
		summary, rest, _ := strings.Cut(help, "\n")
		return strings.TrimSpace(summary + ". " + strings.ReplaceAll(rest, "\n", " "))
	}
	fmt.Fprintf(&page, "# Metrics\n\n<!-- %s -->\n\n", generated)
	page.WriteString("A metric has no value for an instance that lacks it, did not answer, or has a counter stuck at its maximum. " +
		"It never reads 0 in place of that. `pminfo -dtT NAME` gives the same text as this page.\n\n" +
		"## Instance domains\n\n| Domain | Instances |\n|---|---|\n")
	for _, domain := range domains {
		fmt.Fprintf(&page, "| %d.%d | %s |\n", DefaultDomain, domain.serial, sentences(domain.help))
	}
	sections := map[string][]metric{}
	for _, m := range metrics {
		sections[sectionOf(m.name)] = append(sections[sectionOf(m.name)], m)
	}
	for _, section := range slices.Sorted(maps.Keys(sections)) {
		fmt.Fprintf(&page, "\n## %s.%s\n\n| Metric | PMID | Domain | Type | Meaning |\n|---|---|---|---|---|\n", rootName, section)
		for _, m := range sections[section] {
			domain := "none"
			if m.inDom != singular {
				domain = fmt.Sprintf("%d.%d", DefaultDomain, m.inDom)
			}
			fmt.Fprintf(&page, "| `%s` | %d.%d.%d | %s | %s | %s |\n", strings.TrimPrefix(m.name, section+"."),
				DefaultDomain, m.id.cluster, m.id.item, domain, m.describe(), sentences(m.help))
		}
	}
	return page.String()
}

func sectionOf(name string) string {
	for _, section := range []string{"fabric.port", "fabric.group", "fabric.top", "port.cm", "port.diag", "port.hw", "port.switch"} {
		if strings.HasPrefix(name, section+".") {
			return section
		}
	}
	section, _, _ := strings.Cut(name, ".")
	return section
}

func (k kind) describe() string {
	words := []string{
		map[speed.MetricType]string{
			speed.Int32Type: "32", speed.Uint32Type: "U32", speed.Int64Type: "64", speed.Uint64Type: "U64",
			speed.FloatType: "float", speed.DoubleType: "double", speed.StringType: "string",
		}[k.valueType],
		map[speed.MetricSemantics]string{
			speed.CounterSemantics: "counter", speed.InstantSemantics: "instant", speed.DiscreteSemantics: "discrete",
		}[k.semantics],
	}
	if k.units != nil {
		perSecond := func(unit speed.MetricUnit) uint32 { return unit.Time(speed.SecondUnit, -1).PMAPI() }
		words = append(words, cmp.Or(map[uint32]string{
			speed.ByteUnit.PMAPI(): "byte", speed.OneUnit.PMAPI(): "count", speed.SecondUnit.PMAPI(): "sec",
			perSecond(speed.ByteUnit): "byte/sec", perSecond(speed.OneUnit): "count/sec",
		}[k.units.PMAPI()], k.units.String()))
	}
	return strings.Join(words, ", ")
}
