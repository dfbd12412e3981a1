package metrics

import (
	"cmp"
	"slices"

	"pmdaib/internal/analysis"
	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// fabricView is a fabric's snapshot, and what one request has got from it.
type fabricView struct {
	*snapshot.Fabric
	instance int32
	name     string

	// wanted holds the slots of the ports in the client's profile. The other
	// slices follow it, totals with a value for each counter in held.
	wanted   []int32
	statuses []snapshot.Status
	totals   []uint64
	held     mad.CounterSet
	// These are nil unless some port has optional counters, or was read on the spot.
	optional []*snapshot.Optional
	fresh    []*snapshot.Port

	// These are worked out when a metric first needs them.
	census *analysis.Census
	scored *scoredFabric
	board  *diagnose.Board
}

func (v *View) fabrics() []*fabricView {
	if v.swept != nil {
		return v.swept
	}
	v.swept = []*fabricView{}
	for _, f := range v.source.Fabrics(v.ctx) {
		name := f.Via.String()
		if instance, ok := v.fabricNumbers.Number(name); ok {
			v.swept = append(v.swept, &fabricView{Fabric: f, instance: instance, name: name})
		}
	}
	if len(v.swept) > 0 {
		v.fabricNumbers.Save()
	}
	return v.swept
}

// request returns the reading of the wanted ports. It keeps only the counters
// that are needed, since a large fabric's others would take tens of megabytes.
func (f *fabricView) request(needs snapshot.Needs) snapshot.FabricRequest {
	count, columns := len(f.wanted), slices.Collect(needs.Counters.All())
	f.held, f.statuses, f.totals = needs.Counters, make([]snapshot.Status, count), make([]uint64, count*len(columns))
	return snapshot.FabricRequest{From: f.Fabric, Slots: f.wanted, Needs: needs, Deliver: func(i int, sample *snapshot.Sample) {
		f.statuses[i] = sample.Status
		for column, c := range columns {
			f.totals[i*len(columns)+column] = sample.Totals[c]
		}
		if sample.Optional != nil {
			f.optional = slices.Grow(f.optional, count-len(f.optional))[:count]
			f.optional[i] = sample.Optional
		}
		if sample.Node != nil {
			f.fresh = slices.Grow(f.fresh, count-len(f.fresh))[:count]
			f.fresh[i] = new(sample.Port)
		}
	}}
}

// listed returns the slots of the ports that a fabric serves, in order of
// instance. A port that has been moved to another fabric is known to both. So
// is every port when a second local port has taken over from one that is down.
// It is then served by the fabric that can see it, or else by the first.
func (v *View) listed(f *fabricView) []int32 {
	slots, isFirst := f.Ports.Listed, false
	for _, other := range v.fabrics() {
		if other == f {
			isFirst = true
			continue
		}
		theirs := other.Ports.Listed
		slots = slices.DeleteFunc(slices.Clone(slots), func(slot int32) bool {
			ours := f.Ports.At(slot)
			for len(theirs) > 0 && other.Ports.At(theirs[0]).Instance < ours.Instance {
				theirs = theirs[1:]
			}
			if len(theirs) == 0 || other.Ports.At(theirs[0]).Instance != ours.Instance {
				return false
			}
			weSee, theySee := f.Reachable && ours.Present, other.Reachable && other.Ports.At(theirs[0]).Present
			return theySee && !weSee || theySee == weSee && !isFirst
		})
	}
	return slots
}

// find returns the part of some slots, in order of instance, that has an instance.
func (f *fabricView) find(slots []int32, instance int32) []int32 {
	i, found := slices.BinarySearchFunc(slots, instance, func(slot, wanted int32) int { return cmp.Compare(f.Ports.At(slot).Instance, wanted) })
	if !found {
		return nil
	}
	return slots[i : i+1]
}
