package metrics

import (
	"fmt"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/analysis"
	"pmdaib/internal/snapshot"
)

const untimedHelp = "Where a port has no out.tick, or counts more than that allows, the score is the least that it can be."

// categories names and explains each of those in package analysis, in their order.
var categories = [analysis.NumCategories]struct{ name, meaning string }{
	analysis.Integrity:     {"integrity", "It weighs symbol and receive errors, recoveries, flaps, missing lanes and a low speed."},
	analysis.Congestion:    {"congestion", "It is the share of the sending time spent waiting, in hundredths of a percent, and 100 for each discard. " + untimedHelp},
	analysis.SMACongestion: {"smacongestion", "It is 100 for each management packet dropped on VL15."},
	analysis.Security:      {"security", "It counts the packets that either end of the link refused to let the port send, for their P_Key."},
	analysis.Routing:       {"routing", "It counts the packets that the port received and its switch could not forward."},
}

var (
	scoreKind   = instant(speed.Uint32Type, nil)
	percentKind = instant(speed.FloatType, nil)
)

// scoredFabric is what one fetch has worked out from a fabric's newest image. It
// is filled while arming, so that the work does not age the counters.
type scoredFabric struct {
	// Both are nil unless the fabric has been swept twice, and lately.
	image  *analysis.Image
	scores *analysis.Scores
	groups map[string]*analysis.Statistics
	top    map[analysis.Focus][]analysis.Row
}

// eachImage visits the fabrics that have scores.
func (f *fetch) eachImage(visit func(*fabricView)) {
	for _, swept := range f.fabrics() {
		if swept.scored == nil {
			swept.scored = score(f.source.Administrator(swept.Via), swept.Fabric)
		}
		if swept.scored.scores != nil {
			visit(swept)
		}
	}
}

func score(admin *analysis.Administrator, f *snapshot.Fabric) *scoredFabric {
	image, err := admin.OpenIn(f, analysis.ImageID{Number: analysis.Newest})
	if err != nil || image.Stale() {
		return &scoredFabric{}
	}
	scores, err := image.Scores()
	if err != nil {
		return &scoredFabric{}
	}
	return &scoredFabric{image: image, scores: scores, top: map[analysis.Focus][]analysis.Row{}}
}

// scoreMetric returns the row for a metric that comes from the scores of a port and of its far end.
func scoreMetric(leaf string, id metricID, k kind, help string, get func(v *portView, near, far *analysis.Score) value) metric {
	m := fabricPorts.metric(leaf, id, k, snapshot.Needs{}, help, func(v *portView) value {
		scores := v.fabric.scored.scores
		if scores == nil {
			return noValue
		}
		near, far := scores.At(v.fabric.Ports, v.slot)
		return get(v, near, far)
	})
	m.arm = func(f *fetch) {
		f.needOfFabricPorts(snapshot.Needs{})
		f.eachImage(func(*fabricView) {})
	}
	return m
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
		metrics = append(metrics, scoreMetric("score."+category.name, metricID{fabricScoreCluster, uint32(m)}, scoreKind, help,
			func(_ *portView, near, _ *analysis.Score) value { return measure(near, analysis.Measure(m)) }))
	}
	return metrics
}
