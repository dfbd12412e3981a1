package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/performancecopilot/speed/v4"
	"go.uber.org/zap"

	"pmdaib/internal/collector"
	"pmdaib/internal/fabric"
	"pmdaib/pmda"
)

// maxListedDifferences bounds the instances of one fabric, where a new subnet
// manager can make a difference of every LID.
const maxListedDifferences = 1000

// kindInstance numbers a kind of difference from its fabric. It has room for more kinds.
func kindInstance(swept sweptFabric, kind fabric.Kind) int32 { return swept.instance<<5 | int32(kind) }

func (a *Agent) eachDifferenceKind(visit func(sweptFabric, fabric.Kind)) {
	for _, swept := range a.fabrics() {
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

// listDifferences needs the state locked. A difference is numbered by a hash of
// its name, so that it keeps its number across restarts with nothing stored.
func (a *Agent) listDifferences() []listedDifference {
	var listed []listedDifference
	taken := map[int32]bool{}
	for _, swept := range a.fabrics() {
		if !swept.InTouch() {
			continue
		}
		differences, _ := swept.Differences()
		if len(differences) > maxListedDifferences { // nodes and cables come before LIDs and names
			differences = slices.SortedStableFunc(slices.Values(differences), func(a, b fabric.Difference) int { return cmp.Compare(a.Kind, b.Kind) })
			differences = differences[:maxListedDifferences]
		}
		for _, difference := range differences {
			name := fmt.Sprintf("%s/%s/%s", swept.name, difference.Kind, difference.Place)
			instance := int32(crc32.ChecksumIEEE([]byte(name)) & math.MaxInt32)
			for taken[instance] {
				instance = (instance + 1) & math.MaxInt32
			}
			taken[instance] = true
			listed = append(listed, listedDifference{instance, name, swept.name, difference})
		}
	}
	return listed
}

func (a *Agent) eachDifference(ctx context.Context, visit func(listedDifference)) {
	a.awaitCollectors(ctx)
	defer a.lockState()()
	for _, difference := range a.listDifferences() {
		visit(difference)
	}
}

func baselineDomains() []instanceDomain {
	return []instanceDomain{
		{
			serial: differenceKindInDom,
			help:   "Kinds of difference from the baseline\nEach is named FABRIC/KIND.",
			list: func(_ context.Context, a *Agent, list *pmda.InstanceList) {
				a.eachDifferenceKind(func(swept sweptFabric, kind fabric.Kind) {
					list.Add(kindInstance(swept, kind), swept.name+"/"+kind.String())
				})
			},
			labels: func(_ context.Context, a *Agent, labels *pmda.Labels) {
				a.eachDifferenceKind(func(swept sweptFabric, kind fabric.Kind) {
					labels.Begin(kindInstance(swept, kind))
					labels.Add("fabric", swept.name)
					labels.Add("kind", kind.String())
				})
			},
		},
		{
			serial: differenceInDom,
			help:   "Differences from the baseline\nEach is named FABRIC/KIND/0xNODEGUID:PORT. At most 1000 are listed for a fabric.",
			list: func(ctx context.Context, a *Agent, list *pmda.InstanceList) {
				a.eachDifference(ctx, func(d listedDifference) { list.Add(d.instance, d.name) })
			},
			labels: func(ctx context.Context, a *Agent, labels *pmda.Labels) {
				a.eachDifference(ctx, func(d listedDifference) {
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
			"Only root may. The store fails unless the last discovery saw the whole fabric with every link Active. The value always reads 0.",
		func(*fetch, *collector.Collector) value { return number(0) })
	accept.store = storeAccept

	return []metric{
		fabricMetric("diff.total", 40, gaugeKind, "Differences between the fabric and its baseline\nThere is no value while it has no baseline.",
			func(_ *fetch, c *collector.Collector) value {
				differences, compared := c.Differences()
				return number(len(differences)).when(compared && c.InTouch())
			}),
		{
			name: "fabric.diff.count", id: metricID{fabricSummaryCluster, 41}, kind: gaugeKind, inDom: differenceKindInDom,
			help: "Differences from the baseline, by kind", arm: awaitFabrics,
			emit: func(f *fetch) {
				selection := f.selection(differenceKindInDom)
				for _, swept := range f.agent.fabrics() {
					differences, compared := swept.Differences()
					var counts [fabric.KindCount]int
					for _, difference := range differences {
						counts[difference.Kind]++
					}
					for kind := range fabric.KindCount {
						instance := kindInstance(swept, kind)
						f.add(instance, number(counts[kind]).when(compared && swept.InTouch() && selection.Has(instance)))
					}
				}
			},
		},
		{
			name: "fabric.diff.text", id: metricID{fabricSummaryCluster, 42}, kind: instant(speed.StringType, nil), inDom: differenceInDom,
			help: "Each difference from the baseline, in words", arm: awaitFabrics,
			emit: func(f *fetch) {
				selection := f.selection(differenceInDom)
				for _, difference := range f.agent.listDifferences() {
					f.add(difference.instance, text(difference.Text).when(selection.Has(difference.instance)))
				}
			},
		},
		accept,
	}
}

func storeAccept(a *Agent, stored pmda.Value) (func() error, error) {
	fabrics := a.fabrics()
	i := slices.IndexFunc(fabrics, func(swept sweptFabric) bool { return swept.instance == stored.Instance })
	if i < 0 {
		return nil, pmda.ErrInstance
	}
	if stored.Uint != 1 {
		return nil, pmda.ErrBadStore
	}
	return func() error {
		err := fabrics[i].AcceptBaseline()
		if err != nil {
			a.log.Warn("baseline not accepted", zap.Error(err))
		}
		if errors.Is(err, collector.ErrIncomplete) {
			return pmda.ErrAgain
		}
		return err
	}, nil
}
