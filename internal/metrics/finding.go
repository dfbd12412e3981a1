package metrics

import (
	"hash/crc32"
	"math"
	"strings"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/finding"
	"pmdaib/pmda"
)

// findingKindInstance goes by the kind's name, since a new kind may be put anywhere in [finding.Kinds].
func findingKindInstance(fabric int32, kind finding.Kind) int32 {
	return fabric<<16 | int32(crc32.ChecksumIEEE([]byte(kind))&math.MaxUint16)
}

func (v *View) eachFindingKind(visit func(instance int32, swept *fabricView, kind finding.Kind)) {
	for _, swept := range v.fabrics() {
		for _, kind := range finding.Kinds {
			visit(findingKindInstance(swept.instance, kind), swept, kind)
		}
	}
}

func domainOfFindings(serial inDomSerial, findings func(*View) []listedFinding, help string) instanceDomain {
	return instanceDomain{
		serial: serial, help: help,
		list: func(v *View, list *pmda.InstanceList) {
			for _, listed := range findings(v) {
				list.Add(listed.instance, listed.name())
			}
		},
		labels: func(v *View, labels *pmda.Labels) {
			for _, listed := range findings(v) {
				labels.Begin(listed.instance)
				labels.Add("fabric", listed.fabric)
				labels.Add("id", listed.ID)
				labels.Add("kind", string(listed.Kind))
				if listed.link != "" {
					labels.AddOptional("link", listed.link)
				}
			}
		},
	}
}

func findingDomains() []instanceDomain {
	return []instanceDomain{
		domainOfFindings(findingInDom, (*View).findings,
			"Open findings\nEach is named FABRIC/ID, followed by its ends or else its text. An ID starts with the finding's kind. "+
				"A list of ports is named FABRIC/ID@TIME, followed by those that joined it last, and so is a new instance whenever one joins. "+
				"At most 1000 are listed for a fabric, the worst and the newest. FABRIC/KIND/unlisted stands for the rest of each kind."),
		briefDomain(),
		{
			serial: findingKindInDom,
			help:   "Kinds of finding\nEach is named FABRIC/KIND.",
			list: func(v *View, list *pmda.InstanceList) {
				v.eachFindingKind(func(instance int32, swept *fabricView, kind finding.Kind) {
					list.Add(instance, swept.name+"/"+string(kind))
				})
			},
			labels: func(v *View, labels *pmda.Labels) {
				v.eachFindingKind(func(instance int32, swept *fabricView, kind finding.Kind) {
					labels.Begin(instance)
					labels.Add("fabric", swept.name)
					labels.Add("kind", string(kind))
				})
			},
		},
	}
}

// findingMetric returns the row for a metric that has one value for each open finding.
func findingMetric(leaf string, item uint32, k kind, help string, get func(*fetch, listedFinding) value) metric {
	return metricOfFindings(findingInDom, (*View).findings, leaf, item, k, help, get)
}

func metricOfFindings(domain inDomSerial, findings func(*View) []listedFinding,
	leaf string, item uint32, k kind, help string, get func(*fetch, listedFinding) value,
) metric {
	return metric{
		name: "finding." + leaf, id: metricID{findingCluster, item}, kind: k, inDom: domain, help: help, arm: awaitFabrics,
		emit: func(f *fetch) {
			selection := f.selection(domain)
			for _, listed := range findings(f.View) {
				if selection.Has(listed.instance) {
					f.add(listed.instance, get(f, listed))
				}
			}
		},
	}
}

// findingKindMetric returns the row for a metric that has one value for each kind of finding.
func findingKindMetric(leaf string, item uint32, k kind, help string, get func(*diagnose.Board, finding.Kind) value) metric {
	return metric{
		name: "finding." + leaf, id: metricID{findingCluster, item}, kind: k, inDom: findingKindInDom, help: help, arm: awaitFabrics,
		emit: func(f *fetch) {
			selection := f.selection(findingKindInDom)
			f.eachFindingKind(func(instance int32, swept *fabricView, kind finding.Kind) {
				f.add(instance, get(f.board(swept), kind).when(selection.Has(instance)))
			})
		},
	}
}

func findingMetrics() []metric {
	// None is discrete, which would make a finding outlast its end when an archive is replayed.
	words, level := instant(speed.StringType, nil), instant(speed.Uint32Type, nil)
	return append([]metric{
		findingMetric("severity", 0, level, "How bad the finding is: 1 for a warning, and 2 if it is critical\nA muted finding keeps its severity.",
			func(_ *fetch, l listedFinding) value { return number(l.Severity) }),
		findingMetric("muted", 1, flagKind, "1 if pmdaib mute covers the finding",
			func(_ *fetch, l listedFinding) value { return flag(l.Muted) }),
		findingMetric("kind", 2, words, "Kind of the finding, such as link_down",
			func(_ *fetch, l listedFinding) value { return text(string(l.Kind)) }),
		findingMetric("text", 3, words, "What is wrong and where, in one sentence",
			func(_ *fetch, l listedFinding) value { return text(l.Text) }),
		findingMetric("advice", 4, words, "What to do about the finding",
			func(_ *fetch, l listedFinding) value { return text(l.Advice) }),
		findingMetric("since", 5, instant(speed.Uint64Type, speed.SecondUnit), "When the finding began, in seconds since 1970",
			func(_ *fetch, l listedFinding) value { return number(l.Since.Unix()) }),
		findingMetric("evidence", 6, words, "The figures behind the finding, in words", evidence),
		newsMetric(7, level),
		{
			name: "finding.verdict", id: metricID{findingCluster, 20}, kind: level, inDom: fabricInDom, arm: awaitFabrics,
			help: "The fabric's health: 0 healthy, 1 warning, 2 critical, 3 could not tell\nThis is the exit status of pmdaib health. Muted findings do not count.",
			emit: func(f *fetch) {
				selection := f.selection(fabricInDom)
				for _, swept := range f.fabrics() {
					board := f.board(swept)
					f.add(swept.instance, number(board.Verdict(board.Open)).when(selection.Has(swept.instance)))
				}
			},
		},
		findingKindMetric("open", 21, gaugeKind, "Open findings, by kind\nThis includes those that are muted or not listed.", countOpen),
		findingKindMetric("opened", 22, countKind, "Findings that have opened, by kind\nOne that opens and ends between two samples still shows here.",
			func(board *diagnose.Board, kind finding.Kind) value { return number(board.Opened[kind]) }),
	}, briefMetrics()...)
}

func evidence(_ *fetch, l listedFinding) value {
	var figures []string
	for _, figure := range l.Evidence {
		figures = append(figures, figure.Text)
	}
	return text(strings.Join(figures, "; "))
}

func countOpen(board *diagnose.Board, kind finding.Kind) value {
	count := 0
	for _, f := range board.Open {
		if f.Kind == kind {
			count++
		}
	}
	return number(count)
}
