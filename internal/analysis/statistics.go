package analysis

import (
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// How many buckets the statistics sort ports into.
const (
	UtilisationBuckets = 10 // tenths of the link's rate
	CategoryBuckets    = 5  // quarters of the threshold, then at or over it
)

// Statistics sums up a selection. A port is internal if its peer is selected too.
type Statistics struct {
	Internal, External Side
	// Within is what internal ports sent. Sent and Received are what external
	// ports exchanged with the rest of the fabric.
	Within, Sent, Received Traffic
}

// Side describes the internal or the external ports. An external port counts
// with the worse end of its link.
type Side struct {
	Ports            int
	Slowest, Fastest mad.Link
	// Worst holds each category's highest score, and the highest Utilisation
	// and Discards.
	Worst   Score
	Buckets [NumCategories][CategoryBuckets]uint32
	// Untimed counts the ports whose congestion is only a lower bound. Those below the threshold are in no bucket.
	Untimed int
}

// Traffic describes one direction of a set of ports.
type Traffic struct {
	Data, Packets Spread // DataRate and PacketRate
	Buckets       [UtilisationBuckets]uint32
	// Unanswered and Undescribed count the senders with that status. What such
	// a port sent is still known if the other end of its link answered. Unanswered
	// also counts any other sender that the sums lack, as for a full counter.
	Unanswered, Undescribed int
}

// Spread sums up one measure over the ports that have a value for it.
type Spread struct {
	Ports    int
	Total    uint64
	Min, Max uint32
}

// Mean returns 0 for no ports.
func (s *Spread) Mean() uint32 { return uint32(s.Total / uint64(max(1, s.Ports))) }

func (s *Spread) add(value uint32, known bool) {
	if !known {
		return
	}
	s.Ports++
	if s.Ports == 1 {
		s.Min = value
	}
	s.Total += uint64(value)
	s.Min, s.Max = min(s.Min, value), max(s.Max, value)
}

// Statistics sums up a selection of this image's ports.
func (i *Image) Statistics(selection *Selection) (*Statistics, error) {
	all, err := i.Scores()
	if err != nil {
		return nil, err
	}
	scores := all.byEnd
	stats := &Statistics{}
	for _, l := range i.links {
		for _, ends := range [...]link{l, {l.far, l.near}} {
			if !selection.counts(ends.near) {
				continue
			}
			rate, own, peer := i.ports.At(ends.near).Link, &scores[ends.near], &scores[ends.far]
			if selection.has[ends.far] {
				stats.Within.add(own)
				stats.Internal.add(rate, own, own)
			} else {
				stats.Sent.add(own)
				stats.Received.add(peer)
				stats.External.add(rate, own, peer)
			}
		}
	}
	return stats, nil
}

func (t *Traffic) add(sender *Score) {
	t.Data.add(sender.Value(DataRate))
	t.Packets.add(sender.Value(PacketRate))
	if utilisation, known := sender.Value(Utilisation); known {
		t.Buckets[min(utilisation*UtilisationBuckets/1000, UtilisationBuckets-1)]++
	}
	switch _, hasRate := sender.Value(DataRate); {
	case sender.Status == Undescribed:
		t.Undescribed++
	case sender.Status == Unanswered || !hasRate:
		t.Unanswered++
	}
}

func (s *Side) add(rate mad.Link, one, other *Score) {
	s.Ports++
	if rate != s.Slowest && rate.Known() && (!s.Slowest.Known() || rate.Gbps() < s.Slowest.Gbps()) {
		s.Slowest = rate
	}
	if rate != s.Fastest && rate.Gbps() > s.Fastest.Gbps() {
		s.Fastest = rate
	}
	known := one.known | other.known
	for m := range Discards + 1 {
		if known&(1<<m) == 0 {
			continue
		}
		value := max(one.values[m], other.values[m])
		s.Worst.values[m] = max(s.Worst.values[m], value)
		s.Worst.known |= 1 << m
		untimed := one.Untimed(m) || other.Untimed(m)
		if untimed {
			s.Untimed++
		}
		if m < NumCategories && (!untimed || value >= m.Threshold()) {
			s.Buckets[m][min(value, m.Threshold())*(CategoryBuckets-1)/m.Threshold()]++
		}
	}
}

// Summary describes an image's sweep. Its counts leave out links that are down.
type Summary struct {
	Start    time.Time
	Duration time.Duration
	Manager  snapshot.Manager
	Interval time.Duration // since the previous sweep began; 0 for the first

	Switches, SwitchPorts, AdapterPorts, Links int
	// A node counts if any of its ports does.
	UnansweredNodes, UnansweredPorts int
	SkippedNodes, SkippedPorts       int
	ClearedPorts                     int
}

// Summary counts what the sweep found.
func (i *Image) Summary() Summary {
	summary := Summary{Start: i.sweep.Start, Duration: i.sweep.Duration, Manager: i.sweep.Manager}
	if i.before != nil {
		summary.Interval = i.sweep.Start.Sub(i.before.Start)
	}
	switches, unanswered, skipped := map[mad.GUID]bool{}, map[mad.GUID]bool{}, map[mad.GUID]bool{}
	var reading sample
	for _, slot := range i.byAddress {
		port := i.ports.At(slot)
		if !port.Live() {
			continue
		}
		if port.IsSwitch() {
			switches[port.Node.GUID] = true
			summary.SwitchPorts++
		} else {
			summary.AdapterPorts++
		}
		i.sample(slot, &reading)
		switch statusOf(port, &reading) {
		case Unanswered:
			unanswered[port.Node.GUID] = true
			summary.UnansweredPorts++
		case Skipped:
			skipped[port.Node.GUID] = true
			summary.SkippedPorts++
		case Cleared:
			summary.ClearedPorts++
		}
	}
	for _, l := range i.links {
		if !i.down(l) {
			summary.Links++
		}
	}
	summary.Switches, summary.UnansweredNodes, summary.SkippedNodes = len(switches), len(unanswered), len(skipped)
	return summary
}
