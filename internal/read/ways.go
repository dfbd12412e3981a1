package read

import (
	"context"
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// spotBurst is how much of their share fetches may use up at once, as when several clients coincide.
	spotBurst = 500 * time.Millisecond
	// minSpotShare is what fetches get of the time even if sweeps take all of their half.
	minSpotShare = 0.05
)

// ways is how one client's ports have been served. A port keeps its way, since
// a change would show the client a total that falls, or a wrong rate.
type ways struct {
	// onTheSpot holds slots. All others come from the sweeps once fromSweeps is set.
	onTheSpot  map[int32]bool
	fromSweeps bool
}

// choose returns the indexes of the slots that are to be read on the spot.
func (w *ways) choose(slots []int32, limit int) (indexes []int) {
	w.fromSweeps = w.fromSweeps || len(slots) > limit
	if w.fromSweeps && len(w.onTheSpot) == 0 {
		return nil
	}
	for i, slot := range slots {
		if !w.fromSweeps && len(w.onTheSpot) < limit {
			w.onTheSpot[slot] = true
		}
		if w.onTheSpot[slot] {
			indexes = append(indexes, i)
		} else {
			w.fromSweeps = true
		}
	}
	return indexes
}

// fabricRead is one fetch's reading of one fabric.
type fabricRead struct {
	*Collector
	*snapshot.FabricRequest
	withheld mad.CounterSet
	// onTheSpot holds the indexes of the slots that are read that way.
	onTheSpot []int
}

// chooseWays is called without the lock, which a fetch from the sweeps must not wait for.
func (c *Collector) chooseWays(client snapshot.Client, request *snapshot.FabricRequest) fabricRead {
	from, w := request.From, c.clients[client]
	withheld := from.Pause.Withholds(len(request.Slots), time.Now())
	if w == nil || withheld == mad.AllCounters || len(w.onTheSpot) > from.SpotLimit {
		w = &ways{onTheSpot: map[int32]bool{}}
		c.clients[client] = w
	}
	read := fabricRead{c, request, withheld, w.choose(request.Slots, from.SpotLimit)}
	if optional := request.Needs.Update & snapshot.OptionalData; optional != 0 && len(read.onTheSpot) < len(request.Slots) {
		c.locked(func() { c.sweeper.demands[optional] = c.sweeper.demands[optional].renewed() })
	}
	return read
}

// spotPorts yields the ports to read on the spot that are still there, by their indexes.
func (r fabricRead) spotPorts(yield func(int, *port) bool) {
	for _, i := range r.onTheSpot {
		if port := r.portAt(r.From.Ports.At(r.Slots[i]).Place()); port != nil && !yield(i, port) {
			return
		}
	}
}

// addTargets first waits until the reading fits into the half of the time that the sweeps leave.
func (r fabricRead) addTargets(ctx context.Context, spot *spotRead) {
	if len(r.onTheSpot) > 0 && r.now() < r.sweeper.spotRestUntil {
		r.await(ctx, nil, r.started.Add(r.sweeper.spotRestUntil))
	}
	for _, port := range r.spotPorts {
		if port.swept() {
			spot.targets = append(spot.targets, target{port, r.Needs.Update})
		}
	}
}

// deliverSpot also counts the time that the reading took.
func (r fabricRead) deliverSpot(spot *spotRead) {
	s := &r.sweeper
	if len(r.onTheSpot) > 0 {
		share := max(0.5-s.busy[0].Seconds()/r.config.Sweep.Seconds(), minSpotShare)
		cost := func(busy time.Duration) time.Duration { return time.Duration(float64(busy) / share) }
		s.spotRestUntil = max(s.spotRestUntil, r.now()-spot.busy-cost(spotBurst)) + cost(spot.busy)
	}
	var sample snapshot.Sample
	for i, port := range r.spotPorts {
		spot.sample(port, &sample)
		// A slow node loses its traffic, which must be fresh, but the sweeps have its errors.
		if n := port.node; n != nil && n.slow && n.state != silent && n.reachable() {
			sample.Read |= port.totals.readSince(r.lastSweepStart()-longestVisit) &^ snapshot.Timed
		}
		sample.Read &^= r.withheld
		r.Deliver(i, &sample)
	}
}

// deliverRest serves the other ports from the sweeps. It needs no lock.
func (r fabricRead) deliverRest() {
	var sample snapshot.Sample
	replay, done := r.From.Replay(time.Now(), r.Needs.Counters), r.onTheSpot
	for i, slot := range r.Slots {
		if len(done) > 0 && done[0] == i {
			done = done[1:]
			continue
		}
		replay.Sample(slot, &sample)
		sample.Read &^= r.withheld
		r.Deliver(i, &sample)
	}
}
