package analysis_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/analysis"
	"pmdaib/internal/testutil/patest"
	"pmdaib/mad"
)

func TestStallShare(t *testing.T) {
	quantum, switchIB := mad.Tick{Code: 7}, mad.Tick{Code: 31, PerLane: true}
	ndr, edr := mad.Link{Width: mad.Width4x, Speed: mad.NDR}, mad.Link{Width: mad.Width4x, Speed: mad.EDR}
	const none = -1
	for name, test := range map[string]struct {
		waits uint64
		tick  mad.Tick
		link  mad.Link
		want  float64
	}{
		"1e8 a second at NDR":       {2e8, quantum, ndr, 0.016},
		"half the time at EDR":      {97_656_250, switchIB, edr, 0.5},
		"readings a little askew":   {12.6e9, quantum, ndr, 1},
		"more than the tick allows": {14e9, quantum, ndr, none},
		"an unknown tick":           {1, mad.Tick{}, ndr, none},
		"an unknown link":           {0, quantum, mad.Link{}, none},
	} {
		share, known := analysis.StallShare(test.waits, 2*time.Second, test.tick, test.link)
		assert.Equal(t, test.want != none, known, name)
		assert.InDelta(t, max(test.want, 0), share, 1e-9, name)
	}
}

// A fifth of 10 s at 25 GB/s is 48.8 million of the longest ticks, which are 1,024 bytes.
func TestAnUnknownTickLeavesAStallBetweenTwoBounds(t *testing.T) {
	f := patest.Small()
	f.Port(1, 2).Counts = patest.Counts{mad.XmitWait: 1e9}
	port := f.Port(1, 7)
	port.Tick, port.Counts = mad.Tick{}, patest.Counts{mad.XmitWait: 48_828_125}
	f.Sweep(2)
	sweeps := f.Snapshot().Sweeps
	before, after := sweeps[len(sweeps)-2], sweeps[len(sweeps)-1]
	var least, most float64
	for _, slot := range after.Ports.Listed {
		activity := analysis.ActivityOf(before, after, slot)
		least, most = least+activity.LeastStall, most+activity.MostStall
	}
	assert.InDelta(t, 0.2/1024, least, 1e-9)
	assert.InDelta(t, 0.2, most, 1e-9)
}
