package agent

import (
	"fmt"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/analysis"
	"pmdaib/internal/collector"
)

// categories names and explains each of pa's, in its order.
var categories = [analysis.NumCategories]struct{ name, meaning string }{
	analysis.Integrity:     {"integrity", "It weighs symbol and receive errors, recoveries, flaps, missing lanes and a low speed."},
	analysis.Congestion:    {"congestion", "It is the share of the sending time spent waiting, in hundredths of a percent, and 100 for each discard."},
	analysis.SMACongestion: {"smacongestion", "It is 100 for each management packet dropped on VL15."},
	analysis.Security:      {"security", "It counts the packets that either end of the link refused to let the port send, for their P_Key."},
	analysis.Routing:       {"routing", "It counts the packets that the port received and its switch could not forward."},
}

var (
	scoreKind   = instant(speed.Uint32Type, nil)
	percentKind = instant(speed.FloatType, nil)
)

// scoredFabrics is what one fetch has worked out from each fabric's newest
// image. It is filled while arming, so that no sweep waits for the work.
type scoredFabrics map[*collector.Collector]*scoredFabric

type scoredFabric struct {
	image  *analysis.Image
	scores *analysis.Scores
	groups map[string]*analysis.Statistics
	top    map[analysis.Focus][]analysis.Row
}

// eachImage visits the fabrics that have a recent image. All metrics of one
// fetch see the same one.
func (f *fetch) eachImage(visit func(*collector.Collector, *scoredFabric)) {
	if f.scored == nil {
		f.scored = scoredFabrics{}
		for _, c := range f.agent.awaitCollectors(f.ctx) {
			image, err := c.PA.Open(analysis.ImageID{Number: analysis.Newest})
			if err != nil {
				continue
			}
			if image.Stale(f.agent.monitor.Config().Sweep) {
				image.Close()
				continue
			}
			f.scored[c] = &scoredFabric{image: image, top: map[analysis.Focus][]analysis.Row{}}
		}
	}
	for c, scored := range f.scored {
		visit(c, scored)
	}
}

func (s scoredFabrics) close() {
	for _, scored := range s {
		scored.image.Close()
	}
	clear(s)
}

func armScores(f *fetch) {
	f.fabricPorts()
	f.eachImage(func(_ *collector.Collector, scored *scoredFabric) {
		scored.scores, _ = scored.image.Scores() // the first image has none
	})
}

func measure(score *analysis.Score, m analysis.Measure) value {
	amount, known := score.Value(m)
	if m == analysis.Utilisation || m == analysis.Discards {
		return fraction(float64(amount) / 10).when(known)
	}
	return number(amount).when(known)
}

func scoreMetrics() []metric {
	var metrics []metric
	for m, category := range categories {
		help := fmt.Sprintf("The port's %s score in the newest sweep\n%s A score of %d or more needs attention. "+
			"A counter that is stuck at its maximum scores at least that.", category.name, category.meaning, analysis.Measure(m).Threshold())
		metrics = append(metrics, metric{
			name: "fabric.port.score." + category.name, id: metricID{fabricScoreCluster, uint32(m)},
			kind: scoreKind, inDom: fabricPortInDom, help: help, arm: armScores,
			emit: func(f *fetch) {
				selection := f.selection(fabricPortInDom)
				for _, view := range f.fabricPorts().views {
					if scored := f.scored[view.collector]; scored != nil && scored.scores != nil && selection.Has(view.instance) {
						score := scored.scores.Of(view.fabric.Place.Node, view.fabric.Place.Port)
						f.add(view.instance, measure(&score, analysis.Measure(m)))
					}
				}
			},
		})
	}
	return metrics
}
