package analysis

import (
	"fmt"
	"math"

	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Measure is one figure that is worked out for each port of an image.
type Measure uint8

// Measures. The categories of trouble come first; traffic is what the port sent.
const (
	Integrity Measure = iota
	Congestion
	SMACongestion
	Security
	Routing
	Utilisation // tenths of a percent of the link's rate
	Discards    // tenths of a percent of the packets to send
	DataRate    // MB/s, of 10^6 bytes
	PacketRate  // thousands a second

	NumCategories = Routing + 1
	numMeasures   = PacketRate + 1
)

// Threshold returns the score at which a category needs attention.
func (m Measure) Threshold() uint32 {
	if m == Security {
		return 10
	}
	return 100
}

// Weights that are not a multiple of one counter.
const (
	LaneDownWeight = 100 // also of a link below its enabled speed
	WaitWeight     = 1   // of each ten-thousandth of the sending time spent waiting
)

// idleShare is the least part of the interval that counts as sending time.
// Without it, a few ticks on an idle port would outrank a blocked one.
const idleShare = 0.001

// terms lists the error counters that add to each category. A counter of the
// peer counts where the fault lies with the sender.
var terms = [...]struct {
	category Measure
	counter  mad.Counter
	weight   uint8
	ofPeer   bool
}{
	{Integrity, mad.SymbolErrors, 10, false},
	{Integrity, mad.LinkErrorRecovery, 25, false},
	{Integrity, mad.LinkDowned, 25, false},
	{Integrity, mad.RcvErrors, 100, false},
	{Integrity, mad.LocalLinkIntegrityErrors, 100, false},
	{Integrity, mad.ExcessiveBufferOverruns, 100, true},
	{Congestion, mad.XmitDiscards, 100, false},
	{SMACongestion, mad.VL15Dropped, 100, false},
	{Security, mad.XmitConstraintErrors, 1, false},
	{Security, mad.RcvConstraintErrors, 1, true},
	{Routing, mad.RcvSwitchRelayErrors, 1, false},
}

// Weight returns what one count of an error counter adds to its category.
func Weight(counter mad.Counter) uint8 {
	for _, term := range terms {
		if term.counter == counter {
			return term.weight
		}
	}
	return 0
}

// Status says how a port fared in a sweep.
type Status uint8

// Statuses.
const (
	Answered Status = iota
	Skipped         // not this collector's to read
	Unanswered
	Undescribed // a far end about which nothing is known
	Cleared     // answered, after somebody else cleared a counter
)

func (s Status) String() string {
	names := [...]string{"answered", "skipped", "not answered", "unknown", "cleared by another"}
	if int(s) >= len(names) {
		return fmt.Sprintf("status %d", s)
	}
	return names[s]
}

// Score holds the measures of one port.
type Score struct {
	values           [numMeasures]uint32
	load             float32 // Utilisation from 0 to 1, before rounding
	stall            float32 // set if hasStall is
	known, saturated uint16  // a bit for each Measure
	Status           Status
	hasStall         bool
	untimed          bool
}

// Value returns a measure, or false if the readings that it needs are missing.
func (s *Score) Value(m Measure) (uint32, bool) { return s.values[m], s.known&(1<<m) != 0 }

// Load returns the share of the link's capacity that the port used to send, from 0 to 1.
func (s *Score) Load() (float32, bool) { return s.load, s.known&(1<<Utilisation) != 0 }

// Stall returns the share of the time for which the port was kept from sending, from 0 to 1.
func (s *Score) Stall() (float32, bool) { return s.stall, s.hasStall }

// Saturated reports whether a stuck counter stands behind a category's score,
// which may then be too low, or may recall errors that have long stopped.
func (s *Score) Saturated(m Measure) bool { return s.saturated&(1<<m) != 0 }

// Untimed reports whether a score is only a lower bound, since the port has waited for ticks of unknown length.
func (s *Score) Untimed(m Measure) bool { return m == Congestion && s.untimed }

func (s *Score) add(m Measure, amount float64) {
	s.values[m] = uint32(min(float64(s.values[m])+amount, math.MaxUint32))
	s.known |= 1 << m
}

// addSaturated counts a stuck counter as at least the threshold, since it
// could be hiding anything.
func (s *Score) addSaturated(m Measure, amount float64) {
	s.add(m, max(amount, float64(m.Threshold())))
	s.saturated |= 1 << m
}

// scorePort works out the measures of one end of a link. The port is nil if
// that end is not described.
func scorePort(port *snapshot.Port, capacity float64, own, peer *sample) Score {
	s := Score{Status: statusOf(port, own)}
	s.addErrors(own, peer, port != nil && !port.Live())
	if port != nil && port.LanesDown() > 0 {
		s.add(Integrity, float64(LaneDownWeight*port.LanesDown()))
	}
	if port != nil && port.Link.Known() && port.Link.Speed < port.Best.Speed {
		s.add(Integrity, LaneDownWeight)
	}
	activity := own.activity()
	s.addWait(own, capacity, activity.Overrun)
	s.stall, s.hasStall = float32(activity.Stall), activity.HasStall

	if bytes, known := sentPerSecond(own, mad.XmitData, peer, mad.RcvData); known {
		s.add(DataRate, math.Round(bytes/1e6))
		if capacity > 0 {
			s.load = float32(min(bytes/capacity, 1))
			s.add(Utilisation, math.Round(1000*min(bytes/capacity, 1)))
		}
	}
	if packets, known := sentPerSecond(own, mad.XmitPkts, peer, mad.RcvPkts); known {
		s.add(PacketRate, math.Round(packets/1e3))
	}
	if own.hasDelta.Has(mad.XmitDiscards) && own.hasDelta.Has(mad.XmitPkts) {
		discards := float64(own.deltas[mad.XmitDiscards])
		s.add(Discards, 1000*discards/max(1, discards+float64(own.deltas[mad.XmitPkts])))
	}
	return s
}

func statusOf(port *snapshot.Port, own *sample) Status {
	switch {
	case port == nil:
		return Undescribed
	case port.Foreign:
		return Skipped
	case !own.answered():
		return Unanswered
	case own.cleared:
		return Cleared
	}
	return Answered
}

func (s *Score) addErrors(own, peer *sample, down bool) {
	for _, term := range &terms {
		source := own
		if term.ofPeer {
			source = peer
		}
		amount := float64(term.weight) * float64(source.deltas[term.counter])
		switch {
		case term.counter == mad.XmitDiscards && (down || own.deltas[mad.LinkDowned] > 0):
			// What is routed to a dead link is discarded too, and that is no congestion.
		case source.saturated.Has(term.counter):
			s.addSaturated(term.category, amount)
		// A healthy peer does not show that a silent port is healthy.
		case source.hasDelta.Has(term.counter) && (amount > 0 || !term.ofPeer):
			s.add(term.category, amount)
		}
	}
}

// addWait sets the bytes that the link could have carried while the port waited against those that it sent.
func (s *Score) addWait(own *sample, capacity float64, overrun bool) {
	var share float64
	wait := own.deltas[mad.XmitWait]
	// A counter that has filled gives no delta, but what it did count is the least that the port has waited.
	filled := overrun && !own.hasDelta.Has(mad.XmitWait)
	if filled {
		wait = own.waitRise
	}
	if wait > 0 && own.waitInterval > 0 {
		// No score would keep a blocked port off the list of the congested, so it gets the least that it can have.
		tickBytes, known := own.tickBytes(wait)
		s.untimed = !known
		// One of the two may have missed a sweep, so the wait is scaled to the traffic's interval.
		forgone := float64(wait) * tickBytes * float64(own.interval) / float64(own.waitInterval)
		sending := forgone + float64(own.deltas[mad.XmitData])
		// Rounded up, so that a port that waited ranks above one that did not.
		share = math.Ceil(WaitWeight * 10000 * forgone / max(sending, idleShare*capacity*own.interval.Seconds()))
	}
	filled = filled || own.saturated.Has(mad.XmitWait)
	switch hasData := own.hasDelta.Has(mad.XmitData); {
	case filled && hasData:
		s.addSaturated(Congestion, share)
	case filled, wait > 0 && own.saturated.Has(mad.XmitData):
		s.addSaturated(Congestion, 0)
	case wait > 0 && !hasData:
		// Waiting cannot be weighed without the traffic, and must not read as none.
		if s.values[Congestion] == 0 {
			s.known &^= 1 << Congestion
		}
	case own.hasDelta.Has(mad.XmitWait):
		s.add(Congestion, share)
	}
}

// tickBytes returns what the link can carry in the time of one count of XmitWait. That
// is the least possible if the tick is unknown, or if so many waits show it to be wrong.
func (s *sample) tickBytes(waits uint64) (bytes float64, known bool) {
	_, fits := StallShare(waits, s.waitInterval, s.tick, s.link)
	if !fits {
		return mad.ShortestTickBytes, false
	}
	return float64(s.tick.Bytes(s.link)), true
}

// sentPerSecond takes the larger of what the two ends counted, each over the
// time between its own readings. One end is enough.
func sentPerSecond(own *sample, sent mad.Counter, peer *sample, received mad.Counter) (float64, bool) {
	ours, ok := own.perSecond(sent)
	theirs, peerOK := peer.perSecond(received)
	return max(ours, theirs), ok || peerOK
}

func (s *sample) perSecond(c mad.Counter) (float64, bool) {
	if !s.hasDelta.Has(c) || s.interval <= 0 || s.cleared { // A clear loses an unknown amount.
		return 0, false
	}
	return float64(s.deltas[c]) / s.interval.Seconds(), true
}

// Scores holds the score of each port of an image.
type Scores struct {
	index *index
	byEnd []Score
	// farOf holds, by slot, the other end of the link.
	farOf []int32
}

// Scores returns the image's scores.
func (i *Image) Scores() (*Scores, error) {
	if i.before == nil {
		return nil, fmt.Errorf("%w: rates and scores need two sweeps, and this image is the first", ErrNotReady)
	}
	return i.derived().scores.get(i.sweep, func() *Scores {
		scores := &Scores{index: i.index, byEnd: make([]Score, i.ends), farOf: make([]int32, i.ends)}
		var near, far sample
		for _, l := range i.links {
			i.sample(l.near, &near)
			i.sample(l.far, &far)
			capacity := i.ports.At(l.near).Link.BytesPerSecond()
			scores.byEnd[l.near], scores.farOf[l.near] = scorePort(i.ports.At(l.near), capacity, &near, &far), l.far
			scores.byEnd[l.far], scores.farOf[l.far] = scorePort(i.ports.At(l.far), capacity, &far, &near), l.near
		}
		return scores
	}), nil
}

var undescribed = Score{Status: Undescribed}

// At returns the scores of both ends of the link in a slot of some version of
// the ports. They have no values if the image lacks that port.
func (s *Scores) At(ports *snapshot.Ports, slot int32) (near, far *Score) {
	if ports.At(slot) == nil || !ports.Holds(slot, s.index.ports) {
		return &undescribed, &undescribed
	}
	return &s.byEnd[slot], &s.byEnd[s.farOf[slot]]
}

// Of returns a port's score. One that the image lacks has no values.
func (s *Scores) Of(node mad.GUID, number uint8) Score {
	if slot, found := s.index.byPlace()[fabric.Place{Node: node, Port: number}]; found {
		return s.byEnd[slot]
	}
	return undescribed
}
