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
func TestAnUnknownTickHidesAStallOnlyIfTheLongestWouldMakeOne(t *testing.T) {
	f := patest.Small()
	f.Port(1, 2).Counts = patest.Counts{mad.XmitWait: 1e9}
	port := f.Port(1, 7)
	port.Tick = mad.Tick{}
	f.Sweep(1)
	assert.Zero(t, analysis.MayHideStall(f.Snapshot()))
	for waits, want := range map[uint64]int{48e6: 0, 49e6: 1} {
		port.Counts = patest.Counts{mad.XmitWait: waits}
		f.Sweep(1)
		assert.Equal(t, want, analysis.MayHideStall(f.Snapshot()), waits)
	}
}
