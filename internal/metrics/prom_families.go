package metrics

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/performancecopilot/speed/v4"
)

const seriesPrefix = "infiniband_"

// extent says which of a family's series are on a page.
type extent uint8

const (
	noSeries extent = iota
	// nonZero suits a flag that is seldom set. A counter needs its zero, or its first rise is lost.
	nonZero
	// ofHosts leaves out what the port at the other end of the cable says as well.
	ofHosts
	allSeries
)

// byDefault is what dashboards and alerts need of ports, whose series are nearly all of a page.
var byDefault = map[string]extent{
	"port.up": allSeries, "port.failed": allSeries, "port.degraded": allSeries, "port.flaps": allSeries, "port.saturated": allSeries,
	"port.capacity": allSeries, "port.in.bytes": allSeries, "port.out.bytes": allSeries, "port.out.wait": allSeries, "port.out.tick": allSeries,
	"port.out.wait_overrun": allSeries,
	"port.in.errors.local":  allSeries, "port.out.errors.drop": allSeries, "port.total.errors.symbol": allSeries, "port.fec.uncorrectable": allSeries,
	"port.total.errors.recover": allSeries, "port.total.errors.integrity": allSeries, "port.total.errors.overrun": allSeries,

	"fabric.port.out.bytes": allSeries, "fabric.port.in.bytes": ofHosts, "fabric.port.capacity": allSeries, "fabric.port.out.stall": allSeries,
	"fabric.port.total.errors.symbol": allSeries, "fabric.port.in.errors.local": allSeries, "fabric.port.out.errors.drop": allSeries,
	"fabric.port.failed": nonZero, "fabric.port.degraded": nonZero, "fabric.port.silent": nonZero,

	"fabric.port.cable.type": allSeries, "fabric.port.module.temperature": allSeries, "fabric.port.module.rx_power": allSeries,
	"fabric.port.ber.raw": allSeries, "fabric.port.ber.effective": allSeries,
}

// omitted holds the starts of the names of rows that make no series.
var omitted = []string{
	// These depend on the client, or are there to be stored to.
	"fabric.port.recent.", "port.recent.", "finding.news", "finding.brief.news", "control.", "fabric.baseline.",
	// Labels or other series say the same.
	"finding.kind", "fabric.diff.total", "fabric.port.rate", "fabric.port.node_desc", "fabric.port.peer.", "fabric.port.in.data", "fabric.port.out.data",
	"port.in.data", "port.out.data",
	// Its every change would start a new series.
	"finding.evidence",
	// These say how a query was made, and nothing about the port.
	"port.select", "port.counter_select",
	// Only PCP's clients have these read.
	"device.", "hca.res.",
}

// renamer mends the names that would break one of Prometheus's conventions, or hide their meaning.
var renamer = strings.NewReplacer(
	".total.", ".", "sweep.count", "sweeps", "discovery.count", "discoveries", "diff.count", "differences",
	"ber.histogram.", "fec.blocks.", "received_bits", "received_bytes", "byte_rate", "bytes_per_second", "packet_rate", "packets_per_second",
)

// baseUnit converts a row whose help names its unit, as those do for which PCP has none.
type baseUnit struct {
	phrase, newPhrase, suffix string
	scale                     float64
}

var baseUnits = []baseUnit{
	{"Percentage", "Share", "_ratio", 0.01},
	{"percentage", "share", "_ratio", 0.01},
	{"Bit error ratio ", "Bit error ratio ", "_ratio", 1},
	{"Bits that the physical", "Bytes that the physical", "", 1.0 / 8},
	{"in mW", "in watts", "_watts", 1e-3},
	{"in mA", "in amperes", "_amperes", 1e-3},
	{"in nm", "in metres", "_meters", 1e-9},
	{"in metres", "in metres", "_meters", 1},
	{"in volts", "in volts", "_volts", 1},
	{"in degrees Celsius", "in degrees Celsius", "_celsius", 1},
}

// family is the series of one name. It comes from one row of numbers, from
// some rows of text, or from the labels of other series.
type family struct {
	name, help string
	counter    bool
	usual      extent
	// ofHost says that the values are read through the monitor, as opposed to taken from the sweeps.
	ofHost bool

	rows  []*metric
	scale float64
	write func(*pageWriter, *family)
}

// families is built on first use, which spares an agent that serves no web.
var families = sync.OnceValue(func() []*family {
	all, byName := joinFamilies(), map[string]*family{}
	for i := range metricTable().metrics {
		row := &metricTable().metrics[i]
		if !makesSeries(row) {
			continue
		}
		f := familyOf(row)
		if byName[f.name] == nil {
			all, byName[f.name] = append(all, f), f
		}
		byName[f.name].rows = append(byName[f.name].rows, row)
	}
	return all
})

func isOfHost(row *metric) bool {
	return row.inDom == adapterInDom || row.inDom == portInDom || strings.HasPrefix(row.name, "agent.")
}

func makesSeries(row *metric) bool {
	switch {
	case labellers[labelsBy(row.inDom)] == nil || slices.ContainsFunc(omitted, func(start string) bool { return strings.HasPrefix(row.name, start) }):
		return false
	case row.inDom == adapterInDom:
		return row.valueType == speed.StringType
	case row.inDom == portInDom:
		// They are read whether or not a page shows them, so the rest would cost MADs for nothing.
		return byDefault[row.name] != noSeries || slices.Contains([]uint32{counterCluster, linkCluster, portDriverCluster}, row.id.cluster)
	}
	return true
}

func familyOf(row *metric) *family {
	f := &family{ofHost: isOfHost(row), usual: allSeries, counter: row.semantics == speed.CounterSemantics, scale: 1, write: (*pageWriter).writeNumbers}
	if slices.Contains([]inDomSerial{portInDom, fabricPortInDom, fabricLaneInDom, groupInDom}, row.inDom) {
		f.usual = byDefault[row.name]
	}
	name := renamer.Replace(row.name)
	f.help, _, _ = strings.Cut(row.help, "\n")
	if row.valueType == speed.StringType {
		// The texts about one thing, such as a cable, share a series. Those of a port change apart.
		if parent := name[:strings.LastIndexByte(name, '.')]; !strings.HasSuffix(parent, "port") {
			name, f.help = parent, fmt.Sprintf("Always 1. The labels hold the text of PCP's infiniband.%s metrics", parent)
		}
		name, f.write = name+"_info", (*pageWriter).writeTexts
	} else {
		name += f.convert(row)
	}
	if f.counter {
		name += "_total"
	}
	f.name = seriesPrefix + strings.ReplaceAll(name, ".", "_")
	return f
}

// convert puts a family in its base unit, and returns the suffix for that.
func (f *family) convert(row *metric) string {
	hasUnit := func(unit speed.MetricUnit) bool { return row.units != nil && row.units.PMAPI() == unit.PMAPI() }
	switch {
	case hasUnit(speed.SecondUnit) && strings.Contains(row.help, "since 1970"):
		return "_timestamp_seconds"
	case hasUnit(speed.SecondUnit):
		return "_seconds"
	case hasUnit(speed.ByteUnit.Time(speed.SecondUnit, -1)) && !strings.HasSuffix(row.name, "byte_rate"):
		return "_bytes_per_second"
	}
	for _, unit := range baseUnits {
		if strings.Contains(f.help, unit.phrase) {
			f.help, f.scale = strings.Replace(f.help, unit.phrase, unit.newPhrase, 1), unit.scale
			return unit.suffix
		}
	}
	return ""
}

// Choice says what is on a page.
type Choice map[*family]extent

// Choose adds to the default page, and takes from it, by the starts of names.
// Where several fit a name, the longest decides.
func Choose(include, exclude []string) (Choice, error) {
	choice, decidedBy := Choice{}, map[*family]int{}
	for _, f := range families() {
		choice[f] = f.usual
	}
	for i, start := range slices.Concat(include, exclude) {
		wanted, found := noSeries, false
		if i < len(include) {
			wanted = allSeries
		}
		for _, f := range families() {
			if strings.HasPrefix(f.name, start) {
				found = true
				if len(start) >= decidedBy[f] {
					choice[f], decidedBy[f] = wanted, len(start)
				}
			}
		}
		if !found {
			return nil, fmt.Errorf("no series has a name that starts with %.80q; try one such as %sfabric_port_out_packets", start, seriesPrefix)
		}
	}
	return choice, nil
}
