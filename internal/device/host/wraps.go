package host

import (
	"math"
	"time"

	"pmdaib/internal/pace"
)

// A busy adapter takes a 32-bit count of requests round within seconds, and
// clients fetch it once a minute. So the counts that they use are read in between.
const (
	// WrapInterval shows each wrap of a count that rises by up to 500 million a second.
	WrapInterval = 4 * time.Second
	// wrapMemory is how long a fetch keeps a count followed, which is more than any logger's interval.
	wrapMemory = time.Hour + time.Minute
)

// wrappingCounter is a file of hw_counters as it is read between fetches.
type wrappingCounter struct {
	Value[uint64]
	total *hwTotal
}

func (t *hwTotal) followed(now time.Time) bool {
	return now.Sub(t.fetchedAt) < wrapMemory && t.tally.Last() <= math.MaxUint32
}

// watchForWraps has a value note each use by a client. What it returns reads the same total, and is no such use.
func (h *Host) watchForWraps(value *Value[uint64], total *hwTotal) wrappingCounter {
	between := wrappingCounter{*value, total}
	value.parse = func(text []byte) (uint64, bool) {
		count, ok := between.parse(text)
		now := h.reader.now()
		wasFollowed := total.followed(now)
		total.fetchedAt = now
		if !wasFollowed && total.followed(now) {
			h.wake.Send()
		}
		return count, ok
	}
	return between
}

// FollowWraps reads the counts that may wrap and that clients use, and reports whether there are any. Call it again
// within [WrapInterval] if so. It sends wake when a client starts to use another.
func (h *Host) FollowWraps(wake pace.Signal) bool {
	h.wake = wake
	var followed []wrappingCounter
	now := h.reader.now()
	want := func(folder *HWCounters) {
		for _, counter := range folder.wrapping {
			if counter.total.followed(now) {
				counter.Want()
				followed = append(followed, counter)
			}
		}
	}
	for _, d := range h.devices {
		want(&d.HW)
		for _, p := range d.Ports {
			want(&p.HW)
		}
	}
	h.Read()
	for _, counter := range followed {
		counter.Get()
	}
	return len(followed) > 0
}
