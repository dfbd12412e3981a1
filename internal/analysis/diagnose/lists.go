package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
)

// A list is a finding whose ends are ports with unknown far ends. Each is a fault of its own, so one that
// joins makes the list news again. One that leaves changes nothing for the rest: they stay, down to the last.

// membersOf returns the ports of an open list by their places, or nil.
func (l *look) membersOf(id string) map[fabric.Place]finding.End {
	list := l.tracker.open[id]
	if list == nil {
		return nil
	}
	members := map[fabric.Place]finding.End{}
	for _, end := range list.AllEnds() {
		end.Since = cmp.Or(end.Since, list.Since) // Earlier releases stored no time for each.
		members[end.Place()] = end
	}
	return members
}

// isMuted judges a list by all of its ports, and not only by those that it shows.
func (l *look) isMuted(f *finding.Finding) bool {
	whole := *f
	whole.Ends = f.AllEnds()
	return l.Muted != nil && l.Muted(&whole)
}

// sightList records a list. The list must last for patience, and so must each port that joins it later.
// describe is given all of the members, the newest first, and leaves the ends to this.
func (l *look) sightList(kind finding.Kind, id string, ports []finding.End, patience time.Duration, describe func([]finding.End) finding.Finding) {
	before := l.membersOf(id)
	var listed, news []finding.End
	for _, port := range ports {
		ownID := finding.IDOf(kind, port.Place())
		was, known := before[port.Place()]
		if own := l.tracker.open[ownID]; !known && own != nil { // It has been a finding by itself.
			was, known = finding.End{Since: own.Since, Muted: own.Muted}, true
		}
		port.Since = was.Since
		if !known {
			port.Since = l.firstSighted(ownID)
			if !l.hasLasted(ownID, patience) && before != nil {
				continue
			}
		}
		port.Muted = l.Muted != nil && l.Muted(&finding.Finding{ID: id, Kind: kind, Ends: []finding.End{port}})
		listed = append(listed, port)
		if !port.Muted && (!known || was.Muted) {
			news = append(news, port)
		}
	}
	if len(listed) == 0 {
		return
	}
	slices.SortStableFunc(listed, func(a, b finding.End) int { return b.Since.Compare(a.Since) })
	l.sight(kind, id, patience, func() finding.Finding {
		f := describe(listed)
		f.Ends, f.MoreEnds = finding.Split(slices.Clone(listed))
		f.Joined = l.lastJoining(id, listed, news)
		for _, port := range listed {
			delete(l.stillWaiting, finding.IDOf(kind, port.Place()))
		}
		return f
	})
}

// lastJoining keeps what an open list has, unless some ports are news.
func (l *look) lastJoining(id string, listed, news []finding.End) *finding.Joining {
	switch old := l.tracker.open[id]; {
	case len(news) > 0:
		return finding.NewJoining(l.Now, news)
	case old == nil:
		return finding.NewJoining(l.Now, listed)
	case old.Joined == nil: // An earlier release has stored it.
		return finding.NewJoining(old.Since, listed)
	default:
		return old.Joined
	}
}

// leavers returns an ended finding of the ports that a list has lost, or nil. Without it, the history would not
// know that they were ever at fault. Those that leave together share one, so that a storm adds few.
func (l *look) leavers(old, next *finding.Finding) *finding.Finding {
	if old == nil || !old.ListsPorts() {
		return nil
	}
	gone := l.membersOf(old.ID)
	for _, end := range next.AllEnds() {
		delete(gone, end.Place())
	}
	if len(gone) == 0 {
		return nil
	}
	ports := slices.SortedFunc(maps.Values(gone), func(a, b finding.End) int {
		return cmp.Or(b.Since.Compare(a.Since), fabric.ComparePlaces(a.Place(), b.Place()))
	})
	oldest := ports[len(ports)-1]
	since := oldest.Since
	if since.Before(old.Since) { // Until the list opened it was a finding by itself, which the history has.
		since = old.Since
	}
	left := old.AsDuring(since, l.Now)
	left.ID, left.Since, left.Until = fmt.Sprintf("%s/%v", old.ID, oldest.Place()), since, new(l.Now)
	left.Ends, left.MoreEnds = finding.Split(ports)
	left.Text, left.Evidence, left.Joined = formerText(ports[0], len(ports)), []finding.Figure{}, nil
	if old.Kind == finding.NodeSilent {
		left.Text = unseenText(ports)
	}
	return left
}
