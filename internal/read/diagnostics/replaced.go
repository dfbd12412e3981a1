package diagnostics

import (
	"slices"

	"pmdaib/internal/snapshot"
)

// inheritance keeps the errors of a port's last cable out of the ratios and the margin
// of its new one. The hardware counts on through a change of cable, and we never clear it.
type inheritance struct {
	serial string
	// replaced holds from the reading of a new serial number to the next reading of the errors.
	replaced bool
	// errors and bins are the hardware's counts at that reading, until they are cleared.
	errors *snapshot.BitErrors
	bins   snapshot.Histogram
}

func (in *inheritance) takeFrom(port *snapshot.PortDiagnostics, cleared bool) {
	if module := port.Module; module != nil && module.Serial != "" {
		in.replaced, in.serial = in.replaced || in.serial != "" && in.serial != module.Serial, module.Serial
	}
	switch {
	case in.replaced && port.Errors != nil:
		in.replaced, in.errors, in.bins = false, new(*port.Errors), slices.Clone(port.Histogram)
	case cleared:
		in.errors, in.bins = nil, nil
	}
	if in.errors != nil && port.Errors != nil {
		subtractErrors(port.Errors, in.errors)
	}
	for i := range min(len(in.bins), len(port.Histogram)) {
		subtract(&port.Histogram[i].SinceClear, in.bins[i].SinceClear)
	}
}

func subtract(count *uint64, earlier uint64) { *count -= min(*count, earlier) }

func subtractErrors(e, earlier *snapshot.BitErrors) {
	counts, old := &e.SinceClear, &earlier.SinceClear
	subtract(&counts.Received, old.Received)
	subtract(&counts.Effective.Value, old.Effective.Value)
	subtract(&counts.Symbol, old.Symbol)
	for lane := range counts.RawByLane {
		subtract(&counts.RawByLane[lane], old.RawByLane[lane])
	}
	ratio := func(errors uint64, known bool) snapshot.Maybe[float64] {
		if !known || counts.Received == 0 {
			return snapshot.Maybe[float64]{}
		}
		return snapshot.Some(float64(errors) / float64(counts.Received))
	}
	e.Age = max(0, e.Age-earlier.Age)
	e.Raw, e.Effective, e.Symbol = ratio(counts.Raw(), e.Raw.Known), ratio(counts.Effective.Value, e.Effective.Known), ratio(counts.Symbol, e.Symbol.Known)
}
