package metrics

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/fabric"
	"pmdaib/pmda"
)

// maxListedDifferences bounds the instances of one fabric, where a new subnet
// manager can make a difference of every LID.
const maxListedDifferences = 1000

// kindInstance numbers a kind of difference from its fabric. It has room for more kinds.
func kindInstance(swept *fabricView, kind fabric.Kind) int32 { return swept.instance<<5 | int32(kind) }

func (v *View) eachDifferenceKind(visit func(*fabricView, fabric.Kind)) {
	for _, swept := range v.fabrics() {
		for kind := range fabric.KindCount {
			visit(swept, kind)
		}
	}
}

type listedDifference struct {
	instance int32
	name     string
	fabric   string
	fabric.Difference
}

// listDifferences numbers each by a hash of its name, so that it keeps
// its number across restarts with nothing stored.
func (v *View) listDifferences() []listedDifference {
	var listed []listedDifference
	taken := map[int32]bool{}
	for _, swept := range v.fabrics() {
		if !swept.Reachable {
			continue
		}
		differences := swept.Differences
		if len(differences) > maxListedDifferences { // Nodes and cables come before LIDs and names.
			differences = slices.SortedStableFunc(slices.Values(differences), func(a, b fabric.Difference) int { return cmp.Compare(a.Kind, b.Kind) })
			differences = differences[:maxListedDifferences]
		}
		for _, difference := range differences {
			name := fmt.Sprintf("%s/%s/%s", swept.name, difference.Kind, difference.Place)
			listed = append(listed, listedDifference{takeHash(name, taken), name, swept.name, difference})
		}
	}
	return listed
}

func (v *View) eachDifference(visit func(listedDifference)) {
	for _, difference := range v.listDifferences() {
		visit(difference)
	}
}

func baselineDomains() []instanceDomain {
	return []instanceDomain{
		{
			serial: differenceKindInDom,
			help:   "Kinds of difference from the baseline\nEach is named FABRIC/KIND.",
			list: func(v *View, list *pmda.InstanceList) {
				v.eachDifferenceKind(func(swept *fabricView, kind fabric.Kind) {
					list.Add(kindInstance(swept, kind), swept.name+"/"+kind.String())
				})
			},
			labels: func(v *View, labels *pmda.Labels) {
				v.eachDifferenceKind(func(swept *fabricView, kind fabric.Kind) {
					labels.Begin(kindInstance(swept, kind))
					labels.Add("fabric", swept.name)
					labels.Add("kind", kind.String())
				})
			},
		},
		{
			serial: differenceInDom,
			help:   "Differences from the baseline\nEach is named FABRIC/KIND/0xNODEGUID:PORT. At most 1000 are listed for a fabric.",
			list: func(v *View, list *pmda.InstanceList) {
				v.eachDifference(func(d listedDifference) { list.Add(d.instance, d.name) })
			},
			labels: func(v *View, labels *pmda.Labels) {
				v.eachDifference(func(d listedDifference) {
					labels.Begin(d.instance)
					labels.Add("fabric", d.fabric)
					labels.Add("kind", d.Kind.String())
				})
			},
		},
	}
}

func baselineMetrics() []metric {
	accept := fabricMetric("baseline.accept", 43, discrete(speed.Uint32Type),
		"Store 1 here to make the fabric's present state its baseline\n"+
			"Only root may. The fabric is discovered afresh, and the links that are down and the nodes that have gone are given up on. "+
			"The store fails while a node that is cabled and has been seen does not answer, or a link is up but not Active. "+
			"If the discovery takes over a second, the store returns first and the agent's log has the outcome. The value always reads 0.",
		func(*fabricView) value { return number(0) })
	accept.store = storeAccept

	return []metric{
		fabricMetric("diff.total", 40, gaugeKind, "Differences between the fabric and its baseline\nThere is no value while it has no baseline.",
			func(f *fabricView) value { return number(len(f.Differences)).when(f.Compared && f.Reachable) }),
		fabricMetric("baseline.pending", 44, instant(speed.StringType, nil), "What a store to baseline.accept would accept\nThat is the links that are down, the nodes that have gone, and the number of differences.",
			func(f *fabricView) value {
				return text(f.Unaccepted()).when(f.Reachable && f.Discovery.Topology != nil)
			}),
		{
			name: "fabric.diff.count", id: metricID{fabricSummaryCluster, 41}, kind: gaugeKind, inDom: differenceKindInDom,
			help: "Differences from the baseline, by kind", arm: awaitFabrics,
			emit: func(f *fetch) {
				selection := f.selection(differenceKindInDom)
				for _, swept := range f.fabrics() {
					var counts [fabric.KindCount]int
					for _, difference := range swept.Differences {
						counts[difference.Kind]++
					}
					for kind := range fabric.KindCount {
						instance := kindInstance(swept, kind)
						f.add(instance, number(counts[kind]).when(swept.Compared && swept.Reachable && selection.Has(instance)))
					}
				}
			},
		},
		{
			name: "fabric.diff.text", id: metricID{fabricSummaryCluster, 42}, kind: instant(speed.StringType, nil), inDom: differenceInDom,
			help: "Each difference from the baseline, in words", arm: awaitFabrics,
			emit: func(f *fetch) {
				selection := f.selection(differenceInDom)
				for _, difference := range f.listDifferences() {
					f.add(difference.instance, text(difference.Text).when(selection.Has(difference.instance)))
				}
			},
		},
		accept,
	}
}

func storeAccept(v *View, stored pmda.Value) (func() error, error) {
	fabrics := v.fabrics()
	i := slices.IndexFunc(fabrics, func(swept *fabricView) bool { return swept.instance == stored.Instance })
	if i < 0 {
		return nil, pmda.ErrInstance
	}
	if stored.Uint != 1 {
		return nil, pmda.ErrBadStore
	}
	return func() error { return v.source.AcceptBaseline(v.ctx, fabrics[i].Via) }, nil
}
