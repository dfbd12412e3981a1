package diagnostics

import (
	"slices"

	"pmdaib/internal/snapshot"
)

// inheritance keeps the errors of a port's last cable out of the ratios and the margin
// of its new one. The hardware counts on through a change of cable, and we never clear it.
type inheritance struct {
	serial string
	// These hold from the reading of a new serial number to the next reading of the errors, and of the bins.
	awaitsErrors, awaitsBins bool
	// errors and bins are the hardware's counts at that reading, until they are cleared.
	errors *snapshot.BitErrors
	bins   snapshot.Histogram
}

func (in *inheritance) takeFrom(port *snapshot.PortDiagnostics, errorsCleared, binsCleared bool) {
	if module := port.Module; module != nil && module.Serial != "" {
		if in.serial != "" && in.serial != module.Serial {
			port.NewCable, in.awaitsErrors, in.awaitsBins = true, true, true
		}
		in.serial = module.Serial
	}
	switch {
	case in.awaitsErrors && port.Errors != nil:
		in.awaitsErrors, in.errors = false, new(*port.Errors)
	case errorsCleared:
		in.errors = nil
	}
	switch {
	case in.awaitsBins && port.Histogram != nil:
		in.awaitsBins, in.bins = false, slices.Clone(port.Histogram)
	case errorsCleared || binsCleared:
		in.bins = nil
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
	whole, counts, old := e.SinceClear, &e.SinceClear, &earlier.SinceClear
	subtract(&counts.Received, old.Received)
	subtract(&counts.Effective.Value, old.Effective.Value)
	subtract(&counts.Symbol, old.Symbol)
	for lane := range counts.RawByLane {
		subtract(&counts.RawByLane[lane], old.RawByLane[lane])
	}
	// Some firmware gives a ratio without counting the errors behind it, and then the new cable's share is unknown.
	since := func(firmware snapshot.Maybe[float64], ofAll, ofNew uint64) snapshot.Maybe[float64] {
		if !firmware.Known || firmware.Value > 0 && ofAll == 0 || counts.Received == 0 {
			return snapshot.Maybe[float64]{}
		}
		return snapshot.Some(float64(ofNew) / float64(counts.Received))
	}
	e.Age = max(0, e.Age-earlier.Age)
	e.Raw, e.Symbol = since(e.Raw, whole.Raw(), counts.Raw()), since(e.Symbol, whole.Symbol, counts.Symbol)
	e.Effective = since(e.Effective, whole.Effective.Value, counts.Effective.Value)
}
