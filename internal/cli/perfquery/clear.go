package perfquery

import (
	"context"
	"fmt"

	"pmdaib/mad"
)

// selection is the counters to clear in one attribute.
type selection struct {
	layout *mad.Layout
	mask   uint64
}

func selectionOf(layout *mad.Layout, counters mad.CounterSet) selection {
	chosen := selection{layout: layout}
	for c := range counters.All() {
		chosen.mask |= layout.Fields[c].Select
	}
	return chosen
}

// selections works out what a reset clears on each port.
func (r *run) selections() []selection {
	layout := r.Report.layout()
	narrow := mad.PortCounters.Supported(r.capabilities)
	// A counter that the report shows in 64 bits is cleared in both widths.
	bothWidths := func(counters mad.CounterSet) []selection {
		return []selection{selectionOf(mad.PortCounters, counters), selectionOf(mad.PortCountersExtended, counters&r.wideCounters())}
	}
	switch {
	case r.Clear != nil:
		for c := range (*r.Clear &^ narrow).All() {
			r.warn(fmt.Sprintf("the node has no %v to clear", c))
		}
		return bothWidths(*r.Clear & narrow)
	case !r.Reset && !r.ResetOnly:
		return nil
	case r.Mask != nil && r.Report == Hybrid:
		return bothWidths(mad.CounterSet(*r.Mask) & narrow)
	case r.Mask != nil:
		if *r.Mask == 0 {
			r.warn("a mask of 0 clears nothing; leave the mask out to clear everything")
		}
		return []selection{{layout, *r.Mask}}
	case layout == mad.PortCounters:
		return bothWidths(narrow)
	case layout == mad.PortCountersExtended:
		// The traffic counters are printed even if the node does not claim them, so they are cleared too.
		return []selection{selectionOf(layout, layout.Supported(r.capabilities|mad.PMAExtendedNoIETF))}
	default:
		return []selection{{layout, layout.CounterSelect.Max()}}
	}
}

func (r *run) clear(ctx context.Context) error {
	for _, chosen := range r.selections() {
		if chosen.mask == 0 {
			continue
		}
		requests := make([]mad.Request, len(r.Ports))
		for i, port := range r.Ports {
			requests[i] = chosen.layout.Clear(r.LID, port, chosen.mask)
		}
		if cleared, err := r.exchange(ctx, requests); err != nil {
			cause := fmt.Errorf("clearing %s of LID %d port %d: %w", chosen.layout.Name, r.LID, r.Ports[len(cleared)], err)
			return &Failure{clearFailure(chosen.layout), cause}
		}
	}
	return nil
}

func clearFailure(layout *mad.Layout) string {
	switch layout {
	case mad.PortCounters:
		return "perf reset"
	case mad.PortCountersExtended:
		return "perf ext reset"
	default:
		return "cannot reset " + layout.Name
	}
}
