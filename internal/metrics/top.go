package metrics

import (
	"fmt"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/analysis"
	"pmdaib/internal/snapshot"
	"pmdaib/pmda"
)

// topLinks is how many links each focus lists.
const topLinks = 10

// eachRank counts ranks from 1.
func (v *View) eachRank(visit func(instance int32, swept *fabricView, rank int)) {
	for _, swept := range v.fabrics() {
		for rank := 1; rank <= topLinks; rank++ {
			visit(swept.instance<<8|int32(rank), swept, rank)
		}
	}
}

func topDomains() []instanceDomain {
	return []instanceDomain{{
		serial: rankInDom,
		help:   "Places in a fabric's lists of its top links\nEach is named FABRIC/RANK, from 1 to 10. A place keeps its number as the links in it change.",
		list: func(v *View, list *pmda.InstanceList) {
			v.eachRank(func(instance int32, swept *fabricView, rank int) {
				list.Add(instance, fmt.Sprintf("%s/%d", swept.name, rank))
			})
		},
		labels: func(v *View, labels *pmda.Labels) {
			v.eachRank(func(instance int32, swept *fabricView, rank int) {
				labels.Begin(instance)
				labels.Add("fabric", swept.name)
				labels.AddInt("rank", int64(rank))
			})
		},
	}}
}

// topMetric gives get the end that earned a link its place, and then the other.
func topMetric(focus analysis.Focus, leaf string, item uint32, k kind, help string, get func(first, other *analysis.End) value) metric {
	return metric{
		name: "fabric.top." + focus.Name + "." + leaf, id: metricID{fabricTopCluster, item}, kind: k, inDom: rankInDom, help: help,
		arm: func(f *fetch) {
			f.eachImage(func(swept *fabricView) {
				scored := swept.scored
				if all, err := scored.image.Group(analysis.AllGroup); err == nil && scored.top[focus] == nil {
					scored.top[focus], _ = scored.image.Focus(all, focus, 0, topLinks) // It fails only without scores.
				}
			})
		},
		emit: func(f *fetch) {
			selection := f.selection(rankInDom)
			f.eachRank(func(instance int32, swept *fabricView, rank int) {
				if scored := swept.scored; rank <= len(scored.top[focus]) && selection.Has(instance) {
					f.add(instance, get(focus.Ends(&scored.top[focus][rank-1])))
				}
			})
		},
	}
}

func nameOfEnd(end *analysis.End) string {
	if end.Port == nil {
		return "unknown"
	}
	return snapshot.Key(end.Port.Place()) + " " + end.Port.Node.Name
}

func topMetrics() []metric {
	var metrics []metric
	for n, focus := range analysis.Foci {
		if !focus.Ranks() {
			continue
		}
		k, scale := scoreKind, uint64(1)
		links, figure := "Links with the highest "+focus.Name+" score", "Score of the worse end"
		switch {
		case focus.LowestFirst:
			k, links, figure = percentKind, "Least used links", "Percentage of the capacity used in the quieter direction"
		case focus.Measure == analysis.Utilisation:
			k, links, figure = percentKind, "Busiest links", "Percentage of the capacity used in the busier direction"
		case focus.Measure == analysis.PacketRate:
			k, scale = instant(speed.Uint64Type, speed.OneUnit.Time(speed.SecondUnit, -1)), 1000
			links, figure = "Links with the most packets", "Packets sent in the busier direction"
		}
		isScore := focus.Measure < analysis.NumCategories
		help := links + " in the newest sweep\nEach is the instance name of the end that earned it its place, an arrow, and that of the other end."
		if isScore {
			help += " A link that scores 0 is not named."
		}
		figure += ", for each of top." + focus.Name + ".link"
		if focus.Measure == analysis.Congestion {
			figure += "\n" + untimedHelp
		}
		metrics = append(metrics,
			topMetric(focus, "link", 2*uint32(n), instant(speed.StringType, nil), help, func(first, other *analysis.End) value {
				amount, _ := first.Score.Value(focus.Measure)
				return text(nameOfEnd(first) + " -> " + nameOfEnd(other)).when(amount > 0 || !isScore)
			}),
			topMetric(focus, "value", 2*uint32(n)+1, k, figure, func(first, _ *analysis.End) value {
				v := measure(&first.Score, focus.Measure)
				v.bits *= scale
				return v
			}),
		)
	}
	return metrics
}
