package metrics

import (
	"bytes"
	"context"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/performancecopilot/speed/v4"
	"go.uber.org/zap"

	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
	"pmdaib/pmda"
)

// HostSeries is one reading of the host's ports and of the agent, as text for Prometheus.
type HostSeries map[*family][]byte

// HostSeries reads the host's ports. A page shows them some time later, so each counter says when it was read.
func (v *View) HostSeries() HostSeries {
	chosen := slices.DeleteFunc(slices.Clone(families()), func(f *family) bool { return !f.ofHost })
	series, w := HostSeries{}, newPageWriter(v, chosen, nil)
	for _, f := range chosen {
		w.stamp = ""
		if f.counter {
			w.stamp = " " + strconv.FormatInt(w.readAt.UnixMilli(), 10)
		}
		w.writeFamily(f, allSeries)
		series[f], w.text = bytes.Clone(w.text), w.text[:0]
	}
	return series
}

// Page makes Prometheus's page. It shares nothing with the [Metrics] that pmcd
// is served from, so neither waits for the other. It serves one request at a time.
type Page struct {
	metrics *Metrics
	tiersOf func(*fabric.Topology) map[mad.GUID]string
}

// NewPage takes a function that names the tier of each switch.
func NewPage(tiersOf func(*fabric.Topology) map[mad.GUID]string, log *zap.Logger) *Page {
	numbers := func() *store.Numbers { return store.NewNumbers("", log) }
	return &Page{&Metrics{table: metricTable(), fabricNumbers: numbers(), groupNumbers: numbers(), deviceNumbers: numbers()}, tiersOf}
}

// Write writes the page in Prometheus's text format. It asks source only about
// fabrics, findings and jobs. host may be nil.
func (p *Page) Write(ctx context.Context, out io.Writer, choice Choice, source Source, host HostSeries) error {
	chosen := slices.DeleteFunc(slices.Clone(families()), func(f *family) bool { return f.ofHost || choice[f] == noSeries })
	w := newPageWriter(p.metrics.View(ctx, source), chosen, out)
	w.tiersOf = p.tiersOf
	for _, f := range families() {
		switch {
		case choice[f] == noSeries:
		case f.ofHost:
			w.text = append(w.text, host[f]...)
		default:
			w.writeFamily(f, choice[f])
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	w.flush()
	return w.err
}

// flushAt is how much text is gathered before it is passed on.
const flushAt = 64 << 10

// pageWriter is the work on one page.
type pageWriter struct {
	*fetch
	out  io.Writer // nil to keep the text
	text []byte
	err  error
	// braced is room for the labels of one series.
	braced []byte

	// These concern the family being written.
	extent extent
	begun  bool
	stamp  string

	tiersOf func(*fabric.Topology) map[mad.GUID]string
	// These are filled as they are needed.
	labels map[inDomSerial]instanceLabels
	nodes  map[mad.GUID]labelSet
	tiered map[*snapshot.Fabric]map[mad.GUID]string
	namers map[*fabricView]*linkNamer
	named  map[*fabricView]map[fabric.Place]*snapshot.Port
}

// newPageWriter reads what some families need.
func newPageWriter(v *View, chosen []*family, out io.Writer) *pageWriter {
	request := &pmda.FetchRequest{}
	for _, f := range chosen {
		for _, row := range f.rows {
			request.PMIDs = append(request.PMIDs, pmda.NewPMID(v.domain, row.id.cluster, row.id.item))
		}
	}
	w := &pageWriter{
		fetch: &fetch{View: v, request: request}, out: out,
		labels: map[inDomSerial]instanceLabels{}, nodes: map[mad.GUID]labelSet{}, tiered: map[*snapshot.Fabric]map[mad.GUID]string{},
		namers: map[*fabricView]*linkNamer{}, named: map[*fabricView]map[fabric.Place]*snapshot.Port{},
	}
	w.prepare()
	w.read()
	return w
}

func (w *pageWriter) labelsIn(domain inDomSerial) instanceLabels {
	if w.labels[domain] == nil {
		w.labels[domain] = instanceLabels{}
		labellers[domain](w, w.labels[domain])
	}
	return w.labels[domain]
}

func (w *pageWriter) tiers(f *snapshot.Fabric) map[mad.GUID]string {
	if w.tiered[f] == nil && f.Discovery.Topology != nil {
		w.tiered[f] = w.tiersOf(f.Discovery.Topology)
	}
	return w.tiered[f]
}

func (w *pageWriter) flush() {
	if w.err == nil {
		_, w.err = w.out.Write(w.text)
	}
	w.text = w.text[:0]
}

func (w *pageWriter) writeFamily(f *family, extent extent) {
	w.extent, w.begun = extent, false
	f.write(w, f)
}

// begin writes a series up to its value, with the labels of a set and of further pairs. A family without any is left out whole.
func (w *pageWriter) begin(f *family, labels labelSet, pairs ...string) {
	if w.out != nil && len(w.text) >= flushAt {
		w.flush()
	}
	if !w.begun {
		kind := "gauge"
		if f.counter {
			kind = "counter"
		}
		w.begun, w.text = true, append(w.text, "# HELP "+f.name+" "+f.help+".\n# TYPE "+f.name+" "+kind+"\n"...)
	}
	w.text = append(w.text, f.name...)
	w.braced = appendLabels(append(w.braced[:0], labels...), pairs)
	if len(w.braced) > 0 {
		w.text = append(append(append(w.text, '{'), w.braced...), '}')
	}
	w.text = append(w.text, ' ')
}

func (w *pageWriter) writeInfo(f *family, labels labelSet, pairs ...string) {
	w.begin(f, labels, pairs...)
	w.text = append(w.text, '1', '\n')
}

func (w *pageWriter) writeNumbers(f *family) {
	row := f.rows[0]
	var (
		labels instanceLabels
		only   map[int32]bool
	)
	if w.extent == ofHosts {
		only = w.hostInstances()
	}
	w.sink = func(instance int32, v value) {
		if w.extent == nonZero && v.bits == 0 || w.extent == ofHosts && !only[instance] {
			return
		}
		if labels == nil {
			labels = w.labelsIn(labelsBy(row.inDom))
		}
		lane := ""
		if row.inDom == fabricLaneInDom {
			instance, lane = instance>>laneBits, strconv.Itoa(int(instance%(1<<laneBits)))
		}
		if set, listed := labels[instance]; listed {
			w.begin(f, set, "lane", lane)
			w.text = append(append(f.appendNumber(w.text, v), w.stamp...), '\n')
		}
	}
	row.emit(w.fetch)
}

// appendNumber gives a total whole, even where PCP's type makes it wrap.
func (f *family) appendNumber(text []byte, v value) []byte {
	// Of a converted value, further digits would be noise from the conversion.
	const floatDigits, convertedDigits = 4, 15
	switch valueType := f.rows[0].valueType; {
	case valueType == speed.FloatType:
		return strconv.AppendFloat(text, math.Float64frombits(v.bits)*f.scale, 'g', floatDigits, 64)
	case valueType == speed.DoubleType:
		return strconv.AppendFloat(text, math.Float64frombits(v.bits)*f.scale, 'g', convertedDigits, 64)
	case f.scale != 1:
		return strconv.AppendFloat(text, float64(v.bits)*f.scale, 'g', convertedDigits, 64)
	}
	return strconv.AppendUint(text, v.bits, 10)
}

// writeTexts makes a label of each row.
func (w *pageWriter) writeTexts(f *family) {
	texts, pairs := map[int32][]string{}, make([]string, 2*len(f.rows))
	for i, row := range f.rows {
		path := strings.Split(row.name, ".")
		name := path[len(path)-1]
		if name == "name" || name == "guid" { // The instance may have its own.
			name = path[len(path)-2] + "_" + name
		}
		pairs[2*i] = name
		w.sink = func(instance int32, v value) {
			if texts[instance] == nil {
				texts[instance] = make([]string, len(f.rows))
			}
			texts[instance][i] = v.text
		}
		row.emit(w.fetch)
	}
	for _, instance := range slices.Sorted(maps.Keys(texts)) {
		for i, text := range texts[instance] {
			pairs[2*i+1] = text
		}
		if labels, listed := w.labelsIn(f.rows[0].inDom)[instance]; listed {
			w.writeInfo(f, labels, pairs...)
		}
	}
}
