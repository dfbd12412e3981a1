package read

import (
	"math"
	"slices"
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Error counters seldom move, so a switch is first asked for their sum over all
// its ports, and port by port only if that has changed. A clear of one port can
// cancel out new errors on another; maxSumAge bounds how long that stays hidden.
const (
	maxSumAge   = 50 * time.Second
	minSumPorts = 4
)

// errorSum is a switch's sum, read just before its ports last were. It is
// replaced, never changed.
type errorSum struct {
	values [mad.NumNarrowCounters]uint32
	at     instant
}

// sumQuery is the sum's part in one visit.
type sumQuery struct {
	// last is nil unless every port of the visit has been read since it was.
	last *errorSum
	// ignored is the counters whose change does not matter.
	ignored   mad.CounterSet
	reading   reading
	unchanged bool
	// first says that no port has been read yet, and that readFirstErrors picks the ones that must be.
	first bool
}

var allPortsSum = attribute{
	request: func(v *visit, _ *item) mad.Request {
		request := mad.PortCounters.Get(v.lid, mad.AllPorts)
		request.Slow = true
		return request
	},
	take:      takeSum,
	otherwise: (*visit).planNarrow,
}

func (v *visit) prepareSum() {
	last := v.node.sum
	if last == nil || v.now()-last.at >= maxSumAge {
		return
	}
	// XmitWait moves wherever there is traffic, so it is left to its 64-bit form where that works.
	v.sum.ignored = mad.SetOf(mad.XmitWait)
	for i := range v.items {
		it := &v.items[i]
		if it.want&snapshot.Errors == 0 {
			continue
		}
		// A switch may leave its management port out of the sum.
		if it.number == 0 || it.port.totals.last.narrowAt.sent < last.at {
			return
		}
		if !it.onlyForErrors && !it.port.totals.wideReplaces(mad.XmitWait) {
			v.sum.ignored = 0
		}
	}
	v.sum.last = last
}

// planSum reports whether the sum is worth asking for.
func (v *visit) planSum() bool {
	if !v.isSwitch() || v.sumLacksErrors || v.capabilities == nil || !v.capabilities.mask.Has(mad.PMAAllPorts) || v.sources().narrowTraffic() {
		return false
	}
	ports := 0
	for i := range v.items {
		if v.items[i].want&snapshot.Errors != 0 {
			ports++
		}
	}
	if ports >= minSumPorts {
		wasRead := func(it item) bool { return it.port.totals.last.narrowAt.taken() || it.onlyForErrors || it.number == 0 }
		v.sum.first = v.round != nil && !v.round.forClient() && v.sources().wide.Has(mad.SymbolErrors) && !slices.ContainsFunc(v.items, wasRead)
		v.plan(&allPortsSum, nil)
	}
	return ports >= minSumPorts
}

// takeSum spares the ports' own queries if the sum shows that none has changed.
func takeSum(v *visit, _ *item, reply *mad.Reply) {
	sum := &v.sum
	v.takeNarrow(&sum.reading, reply)
	if sum.first {
		return
	}
	sum.unchanged = sum.last != nil
	for counter := range (v.sources().narrow &^ sum.ignored).All() {
		value := sum.reading.narrow[counter]
		sum.unchanged = sum.unchanged && value == sum.last.values[counter] && !mayBeFull(value)
	}
	if !sum.unchanged {
		v.planNarrow()
		return
	}
	for i := range v.items {
		if it := &v.items[i]; it.want&snapshot.Errors != 0 {
			it.reading.narrowAt, it.narrowAsBefore = sum.reading.narrowAt, true
		}
	}
}

// readFirstErrors follows a sweep's first sum. It reads the ports whose 64-bit counters
// show errors. If those make up the whole sum, the others have none, and are spared.
func (v *visit) readFirstErrors() error {
	sum := &v.sum.reading
	if !v.sum.first || !sum.narrowAt.taken() {
		return nil
	}
	if err := v.readNarrowUnless(v.mayBeSpared); err != nil {
		return err
	}
	for counter := range (v.sources().narrow &^ mad.SetOf(mad.XmitWait)).All() {
		left := int64(sum.narrow[counter])
		for i := range v.items {
			left -= int64(v.items[i].reading.narrow[counter])
		}
		if left != 0 || mayBeFull(sum.narrow[counter]) {
			return v.readNarrowUnless(func(it *item) bool { return it.reading.narrowAt.taken() })
		}
	}
	for i := range v.items {
		if it := &v.items[i]; v.mayBeSpared(it) {
			it.reading.narrowAt, it.narrowAsBefore = sum.narrowAt, true
		}
	}
	return nil
}

// mayBeSpared reports whether a port shows no error, now or from before a restart. Its
// 64-bit XmitWait must also be as great as the narrow one can be, or the total would jump when that is read.
func (v *visit) mayBeSpared(it *item) bool {
	t, wide := &it.port.totals, &it.reading.wide
	mostWaits := v.sum.reading.narrow[mad.XmitWait]
	if mayBeFull(mostWaits) {
		mostWaits = math.MaxUint32
	}
	return it.reading.wideAt.taken() && wide.errors == wideValues{}.errors && t.carries == nil &&
		t.last.narrow == [mad.NumNarrowCounters]uint32{mad.XmitWait: min(t.last.narrow[mad.XmitWait], mostWaits)} &&
		wide.of(mad.XmitWait) >= uint64(mostWaits) && wide.of(mad.XmitWait) < insane
}

func (v *visit) readNarrowUnless(spared func(*item) bool) error {
	v.queries = v.queries[:0]
	for i := range v.items {
		if it := &v.items[i]; !spared(it) {
			v.plan(&narrowCounters, it)
		}
	}
	if len(v.queries) == 0 {
		return nil
	}
	if err := v.exchange(); err != nil || !v.silent() {
		return err
	}
	return v.whySilent()
}

// mayBeFull reports whether a sum could be stuck. It tests every width, since
// some agents cap a sum at the width of another field.
func mayBeFull(value uint32) bool {
	return value == 1<<4-1 || value == 1<<8-1 || value == 1<<16-1 || value == 1<<32-1
}

// commitSum keeps the new sum for comparison, if it accounts for all that
// the ports show. One that leaves a counter out would hide its changes.
func (v *visit) commitSum() {
	sum := &v.sum.reading
	if !sum.narrowAt.taken() || v.sum.unchanged {
		return
	}
	v.node.sum = nil
	var ofPorts [mad.NumNarrowCounters]uint64
	for i := range v.items {
		it := &v.items[i]
		for counter, value := range it.reading.narrow {
			if mad.Counter(counter) != mad.XmitWait || !it.port.totals.wideReplaces(mad.XmitWait) {
				ofPorts[counter] += uint64(value)
			}
		}
	}
	for counter, total := range ofPorts {
		if total > uint64(sum.narrow[counter]) {
			return
		}
	}
	v.node.sum = &errorSum{values: sum.narrow, at: sum.narrowAt.received}
	if v.sum.first { // The ports that were spared count as read with it.
		v.node.sum.at = sum.narrowAt.sent
	}
}
