package metrics

import (
	"slices"
	"strings"
	"sync"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/pmda"
)

// Clusters. Archives hold these numbers and the items within them, so none may
// ever change or be reused. The first five are the stock agent's.
const (
	identityCluster = iota
	counterCluster
	controlCluster
	switchCluster
	connectionCluster
	linkCluster
	optionalCluster
	healthCluster
	adapterDriverCluster
	portDriverCluster
	fabricCounterCluster
	fabricIdentityCluster
	fabricLinkCluster
	fabricOptionalCluster
	fabricSummaryCluster
	fabricScoreCluster
	fabricGroupCluster
	fabricTopCluster
	findingCluster
	recentCluster
	stallCluster
	jobCluster
	diagnosticCluster
	fabricDiagnosticCluster
	deviceCluster
	fabricDeviceCluster
)

// inDomSerial numbers an instance domain, as permanently as a cluster.
type inDomSerial int32

// Instance domains. The first three are the stock agent's.
const (
	singular inDomSerial = iota - 1
	adapterInDom
	portInDom
	hiwatInDom
	fabricPortInDom
	laneInDom
	fabricLaneInDom
	fabricInDom
	differenceKindInDom
	differenceInDom
	adapterDriverInDom
	portDriverInDom
	groupInDom
	utilisationBucketInDom
	scoreBucketInDom
	rankInDom
	findingInDom
	findingKindInDom
	jobInDom
	deviceInDom
	sensorInDom
	fanInDom
	briefInDom
)

type metricID struct {
	cluster, item uint32
}

// kind is how a metric's values are to be read.
type kind struct {
	valueType speed.MetricType
	semantics speed.MetricSemantics
	units     speed.MetricUnit
	// guid marks the stock metrics that are numbers before PCP 7.0.3, and text since.
	guid bool
}

func discrete(valueType speed.MetricType) kind {
	return kind{valueType: valueType, semantics: speed.DiscreteSemantics}
}

func instant(valueType speed.MetricType, units speed.MetricUnit) kind {
	return kind{valueType: valueType, semantics: speed.InstantSemantics, units: units}
}

func counter(valueType speed.MetricType, units speed.MetricUnit) kind {
	return kind{valueType: valueType, semantics: speed.CounterSemantics, units: units}
}

// The commonest kinds.
var (
	textKind    = discrete(speed.StringType)
	guidKind    = kind{valueType: speed.StringType, semantics: speed.DiscreteSemantics, guid: true}
	flagKind    = instant(speed.Uint32Type, nil)
	countKind   = counter(speed.Uint64Type, speed.OneUnit)
	gaugeKind   = instant(speed.Uint32Type, speed.OneUnit)
	secondsKind = instant(speed.DoubleType, speed.SecondUnit)
)

func (k kind) typeFor(numericGUIDs bool) speed.MetricType {
	if k.guid && numericGUIDs {
		return speed.Uint64Type
	}
	return k.valueType
}

// metric is one row of the table.
type metric struct {
	name string // after "infiniband."
	id   metricID
	kind
	inDom inDomSerial
	// help is one line, and then any further paragraphs.
	help string
	// arm says what must be read for the metric, and may be nil.
	arm func(*fetch)
	// emit adds the values, once all reading is done.
	emit func(*fetch)
	// store checks a value and returns the change to make. It is nil if read-only.
	store func(*View, pmda.Value) (change func() error, err error)
}

// instanceDomain is a set of instances.
type instanceDomain struct {
	serial inDomSerial
	help   string
	list   func(*View, *pmda.InstanceList)
	labels func(*View, *pmda.Labels) // nil if it has none
}

type table struct {
	metrics []metric
	byID    map[metricID]*metric
	domains map[inDomSerial]*instanceDomain
}

// metricTable is built on first use, which spares the subcommands.
var metricTable = sync.OnceValue(func() *table {
	t := &table{
		metrics: slices.Concat(
			adapterMetrics(),
			identityMetrics(),
			counterMetrics(),
			switchMetrics(),
			linkMetrics(),
			optionalMetrics(),
			connectionMetrics(),
			driverMetrics(),
			controlMetrics(),
			healthMetrics(),
			fabricPortMetrics(),
			fabricSummaryMetrics(),
			baselineMetrics(),
			scoreMetrics(),
			groupMetrics(),
			topMetrics(),
			findingMetrics(),
			recentMetrics(),
			recentEventMetrics(),
			jobMetrics(),
			diagnosticMetrics(),
		),
		byID:    map[metricID]*metric{},
		domains: map[inDomSerial]*instanceDomain{},
	}
	for i := range t.metrics {
		t.byID[t.metrics[i].id] = &t.metrics[i]
	}
	for _, domain := range slices.Concat(
		hostDomains(),
		driverDomains(),
		fabricDomains(),
		baselineDomains(),
		groupDomains(),
		topDomains(),
		findingDomains(),
		jobDomains(),
		deviceDomains(),
	) {
		t.domains[domain.serial] = &domain
	}
	return t
})

// splitHelp takes the first line as the summary, and wraps the whole for a terminal.
func splitHelp(help string) pmda.Help {
	summary, rest, more := strings.Cut(help, "\n")
	if !more {
		return pmda.Help{OneLine: summary, Long: wrap(summary + ".")}
	}
	paragraphs := strings.Split(summary+".\n"+rest, "\n")
	for i, paragraph := range paragraphs {
		paragraphs[i] = wrap(paragraph)
	}
	return pmda.Help{OneLine: summary, Long: strings.Join(paragraphs, "\n\n")}
}

func wrap(paragraph string) string {
	const width = 76
	var text strings.Builder
	column := 0
	for word := range strings.FieldsSeq(paragraph) {
		if column > 0 && column+1+len(word) > width {
			text.WriteByte('\n')
			column = 0
		} else if column > 0 {
			text.WriteByte(' ')
			column++
		}
		text.WriteString(word)
		column += len(word)
	}
	return text.String()
}
