package diagnose

import (
	"cmp"
	"time"

	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// lastingSweeps is how many sweeps in a row must show a root before it is a finding.
const lastingSweeps = 3

// congestion is what the tracker remembers of it from one sweep to the next.
type congestion struct {
	sweep *snapshot.Sweep
	// roots holds those that the last sweep showed, by ID, and switches where they were if they are no findings.
	roots    map[string]streak
	switches map[mad.GUID]streak
	// stuck counts the ports whose XmitWait stays full, and firstStuck is one of them.
	stuck      int
	firstStuck *snapshot.Port
	// mayBeStalled becomes [Board.MayBeStalled].
	mayBeStalled int
}

type streak struct {
	since  time.Time
	sweeps int
}

func (s streak) extended(now time.Time) streak { return streak{cmp.Or(s.since, now), s.sweeps + 1} }

var congestionRule = rule{sight: sightCongestion}

func sightCongestion(l *look) {
	c := &l.tracker.congestion
	if count := len(l.Sweeps); count >= 2 && l.LastSweep() != c.sweep {
		c.follow(l, l.Sweeps[count-2], l.LastSweep())
	}
	if c.stuck > 0 { // By default a full counter is cleared after the first sweep that shows it.
		l.sightBlind("xmit_wait", lastingSweeps*l.Config.Sweep, func() finding.Finding { return l.describeStuckWaits(c) })
	}
}

func (c *congestion) follow(l *look, before, after *snapshot.Sweep) {
	last := *c
	*c = congestion{sweep: after, roots: map[string]streak{}, switches: map[mad.GUID]streak{}}
	var stalled []int32
	fullest := 0.0
	for _, slot := range after.Ports.Listed {
		s := senderIn(before, after, slot, l.Config.MaxStall)
		fullest = max(fullest, s.Sending)
		switch {
		case s.Peer == nil:
		case s.stall() > l.Config.MaxStall:
			stalled = append(stalled, slot)
		case s.MostStall > l.Config.MaxStall:
			c.mayBeStalled++
		case s.Stuck:
			c.stuck++
			c.firstStuck = cmp.Or(c.firstStuck, s.Port)
		}
	}
	if len(stalled) > 0 {
		t := &tracer{l, map[string]*root{}, fullest}
		c.sight(t, t.trace(newWaitGraph(before, after, l.topology, l.Config.MaxStall).enter(stalled)), &last)
	}
}

// sight extends the streaks of the last sweep, and sights the roots that have lasted.
func (c *congestion) sight(t *tracer, roots []*root, last *congestion) {
	l := t.look
	sight := func(r *root, run streak) {
		l.sight(finding.Congestion, r.id, 0, func() finding.Finding { return t.describe(r) })
		if sighted := l.sighted[r.id]; sighted != nil {
			sighted.Since = run.since
			sighted.HeldUp, sighted.MoreHeldUp = t.heldUp(sighted, run)
		}
	}
	bySwitch, reported := map[mad.GUID][]*root{}, map[mad.GUID]bool{}
	for _, r := range roots {
		c.roots[r.id] = last.roots[r.id].extended(l.Now)
		lasts := c.roots[r.id].sweeps >= lastingSweeps || l.tracker.open[r.id] != nil
		if lasts {
			sight(r, c.roots[r.id])
		}
		if r.at != nil {
			bySwitch[r.at.GUID], reported[r.at.GUID] = append(bySwitch[r.at.GUID], r), reported[r.at.GUID] || lasts
		}
	}
	// A root that moves among the ports of one switch never lasts, but the congestion does.
	for at, moving := range bySwitch {
		if reported[at] {
			continue
		}
		run := last.switches[at].extended(l.Now)
		c.switches[at] = run
		switch {
		case run.sweeps <= lastingSweeps: // One sweep more lets a root that began in mid-sweep be named.
		case len(moving) == 1 && c.roots[moving[0].id].sweeps > 1:
			sight(moving[0], run)
		default:
			sight(merge(moving[0].at, moving), run)
		}
	}
}

// heldUp adds the hosts behind a sighting to those of the open finding. In a storm
// of roots each keeps few, but none fewer than it had.
func (t *tracer) heldUp(sighted *finding.Finding, run streak) (shown, more []finding.HeldUp) {
	now, earlier := finding.Spell{Since: run.since, Until: t.Now}, []finding.HeldUp(nil)
	most := 2 * t.mostVictims()
	if open := t.tracker.open[sighted.ID]; open != nil {
		now.Since, earlier, most = t.Now, open.AllHeldUp(), max(most, len(open.HeldUp))
	}
	all := finding.NoteHeldUp(earlier, sighted.AllBehind(), now, lastingSweeps*t.Config.Sweep, max(most, len(earlier)))
	room := min(len(all), most, finding.MaxBehind)
	return all[:room], all[room:]
}
