package web

import (
	"math"

	"pmdaib/internal/analysis"
	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
)

// mostReadings bounds a plot, however many sweeps are kept.
const mostReadings = 120

// Ends holds some ports by their [snapshot.Key].
type Ends map[string]*End

// End is what the page shows of a port only when it is opened.
type End struct {
	// Readings holds one for each sweep that is kept, the oldest first.
	Readings []Reading `json:"readings"`
	Counters []Counter `json:"counters"`
	// Cable is nil unless the collector reads cables.
	Cable *diagnose.CableEnd `json:"cable,omitempty"`
}

// Reading is what a port did between two sweeps. Figures are [None] if unknown.
type Reading struct {
	At int64 `json:"at"` // the end of the later sweep, in milliseconds since 1970
	// These two are in tenths of a percent.
	Utilisation int32 `json:"utilisation"`
	Stall       int32 `json:"stall"`
	Errors      int32 `json:"errors"` // a count
}

// endsOf leaves out a place that the collector knows nothing of.
func endsOf(admin *analysis.Administrator, f *snapshot.Fabric, places []fabric.Place) Ends {
	wanted, ends := map[fabric.Place]bool{}, Ends{}
	for _, place := range places {
		wanted[place] = true
	}
	image, err := admin.OpenIn(f, analysis.ImageID{})
	if err != nil {
		return ends // There has been no sweep.
	}
	ports := image.Ports()
	for _, slot := range ports.Listed {
		if port := ports.At(slot); wanted[port.Place()] {
			ends[snapshot.Key(port.Place())] = &End{Readings: readingsOf(f.Sweeps, slot), Counters: countersAt(image, image.LID(port), port.Place())}
		}
	}
	if f.Config.Diagnostics == 0 || f.Discovery.Topology == nil {
		return ends
	}
	for _, cable := range diagnose.Inventory(f, nil, func(end finding.End) bool { return wanted[end.Place()] }) {
		for _, read := range cable.Ends {
			if end := ends[snapshot.Key(read.Place())]; end != nil {
				end.Cable = &read
			}
		}
	}
	return ends
}

// readingsOf is about the port that is in a slot of the newest sweep.
func readingsOf(sweeps []*snapshot.Sweep, slot int32) (readings []Reading) {
	newest := sweeps[len(sweeps)-1]
	for i := max(1, len(sweeps)-mostReadings); i < len(sweeps); i++ {
		before, after := sweeps[i-1], sweeps[i]
		if !after.Ports.Holds(slot, newest.Ports) {
			continue
		}
		reading := Reading{At: after.Start.Add(after.Duration).UnixMilli(), Utilisation: None, Stall: None, Errors: None}
		activity := analysis.ActivityOf(before, after, slot)
		if activity.HasTraffic {
			reading.Utilisation = tenthsOfPercent(activity.Sending)
		}
		if activity.HasStall {
			reading.Stall = tenthsOfPercent(activity.Stall)
		}
		if count, known := analysis.LinkErrorsOf(before, after, slot); known {
			reading.Errors = int32(min(count, math.MaxInt32))
		}
		readings = append(readings, reading)
	}
	return readings
}
