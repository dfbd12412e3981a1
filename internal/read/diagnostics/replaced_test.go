package diagnostics

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/snapshot"
)

// carried passes a port's readings through one device, and returns the last as it is served.
func carried(readings ...*snapshot.PortDiagnostics) *snapshot.PortDiagnostics {
	var d device
	for _, reading := range readings {
		d.carry(&portReading{reading, 1}, page{})
	}
	return readings[len(readings)-1]
}

func withCable(serial string, bits uint64, bins snapshot.Histogram) *snapshot.PortDiagnostics {
	return &snapshot.PortDiagnostics{
		Module: &snapshot.Module{Cable: snapshot.Cable{Serial: serial}}, Histogram: bins,
		Errors: &snapshot.BitErrors{SinceClear: snapshot.BitCounts{Received: bits}, Effective: snapshot.Some(1e-9), Symbol: snapshot.Some(0.0)},
	}
}

func TestANewCableHasNoRatioWhoseErrorsTheFirmwareDoesNotCount(t *testing.T) {
	last := carried(withCable("old", 1e12, nil), withCable("new", 2e12, nil), withCable("new", 3e12, nil))
	assert.False(t, last.Errors.Effective.Known)
	assert.Equal(t, snapshot.Some(0.0), last.Errors.Symbol)
}

func TestANewCablesBinsAreItsOwn(t *testing.T) {
	bins := func(count uint64) snapshot.Histogram { return snapshot.Histogram{{SinceClear: count}} }
	missed := carried(withCable("old", 1, bins(50)), withCable("new", 2, nil), withCable("new", 3, bins(50)), withCable("new", 4, bins(53)))
	assert.EqualValues(t, 3, missed.Histogram[0].SinceClear, "the first reading of the new cable lacked them")
	cleared := carried(withCable("old", 1, bins(50)), withCable("new", 2, bins(50)), withCable("new", 3, bins(7)))
	assert.EqualValues(t, 7, cleared.Histogram[0].SinceClear, "they were cleared, and the bit errors were not")
}
