package plan

import (
	"cmp"
	"fmt"
	"slices"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/mad"
)

// absentee is a planned node, or a whole host, that is not in the topology.
type absentee struct {
	name  string
	wants []*want
	// isHost says that it is known not to forward, so nothing lies behind it.
	isHost bool
	// unseen says that it may well be there, behind a gap.
	unseen bool
	// vacant holds its cables whose other port is there and empty, and usurped
	// those whose other port leads to a node that no plan names.
	vacant, usurped []*want
	reported        bool
}

// sides returns the absentee's own end of one of its cables, and the other.
func (a *absentee) sides(w *want) (own, far socket) {
	if w.ends[0].absent == a {
		return w.ends[0], w.ends[1]
	}
	return w.ends[1], w.ends[0]
}

// blind reports whether discovery could not tell where a port's cable leads.
func (s *survey) blind(port *fabric.Port) bool {
	if port == nil || port.Peer != nil {
		return false
	}
	switchUnread := s.gaps[fabric.Place{Node: port.Node.GUID}]
	return s.gaps[port.Place()] || switchUnread && (port.State != mad.StateDown || s.current.Source == fabric.FromFile)
}

// markUnseen finds the absentees that are planned to lie behind a gap.
func (s *survey) markUnseen() {
	if s.current.Complete() {
		return
	}
	for _, w := range s.wants {
		for side, at := range w.ends {
			if far := w.ends[1-side].port; at.absent != nil && far != nil && s.hides(far) && !at.absent.unseen {
				at.absent.unseen = true
				at.absent.walk(func(next *absentee) bool {
					fresh := !next.unseen
					next.unseen = true
					return fresh
				})
			}
		}
	}
}

// hides reports whether an absent node may be at the port all the same. It may
// be the nameless node that is seen there, and nothing is known of an adapter's
// port that no cable has led to.
func (s *survey) hides(port *fabric.Port) bool {
	if port.Peer != nil {
		return s.unread[port.Peer.Node] && port.Peer.Node.Description == ""
	}
	return s.blind(port) || !port.Node.IsSwitch() && port.State == 0
}

// walk offers each absentee that is cabled to this one, and goes on from those that are taken.
func (a *absentee) walk(take func(*absentee) bool) {
	for queue := []*absentee{a}; len(queue) > 0; queue = queue[1:] {
		if queue[0].isHost {
			continue
		}
		for _, w := range queue[0].wants {
			if _, far := queue[0].sides(w); far.absent != nil && take(far.absent) {
				queue = append(queue, far.absent)
			}
		}
	}
}

// judgeAbsent reports each absentee that should be plugged into the fabric,
// with those that only it leads to.
func (s *survey) judgeAbsent() (found []Mismatch) {
	var all []*absentee
	for _, w := range s.wants {
		for _, at := range w.ends {
			if at.absent != nil && at.absent.wants[0] == w && !at.absent.unseen {
				all = append(all, at.absent)
			}
		}
	}
	// A switch has more cables than the hosts behind it, so it heads them.
	slices.SortStableFunc(all, func(a, b *absentee) int { return cmp.Compare(len(b.wants), len(a.wants)) })
	for _, a := range all {
		if len(a.vacant)+len(a.usurped) > 0 {
			found = append(found, s.reportAbsent(a))
		}
	}
	// Where the rest should be cannot be told, so any gap may hide them.
	for _, a := range all {
		if !a.reported && !a.adjoins() && s.current.Complete() {
			found = append(found, s.reportAbsent(a))
		}
	}
	return found
}

// adjoins reports whether it should be plugged into a node that is there.
func (a *absentee) adjoins() bool {
	return slices.ContainsFunc(a.wants, func(w *want) bool { return w.ends[0].port != nil || w.ends[1].port != nil })
}

// nodes returns those of its nodes whose GUID is known.
func (a *absentee) nodes() (known []finding.End) {
	for _, w := range a.wants {
		if own, _ := a.sides(w); own.shown.GUID != 0 {
			known = append(known, own.shown.Node())
		}
	}
	return sortedEnds(known)
}

func (a *absentee) nodesOrName() []finding.End {
	if known := a.nodes(); len(known) > 0 {
		return known
	}
	return []finding.End{{Name: a.name}}
}

func (s *survey) reportAbsent(a *absentee) Mismatch {
	m := Mismatch{Kind: MissingNode, Missing: true}
	a.reported = true
	adjoins := map[*absentee]bool{}
	a.walk(func(next *absentee) bool {
		if !next.reported && !adjoins[next] {
			adjoins[next] = next.adjoins()
		}
		if next.reported || adjoins[next] {
			return false
		}
		next.reported, m.Behind = true, append(m.Behind, next.nodesOrName()...)
		return true
	})
	m.Behind = sortedEnds(m.Behind)
	cables := slices.Concat(a.usurped, a.vacant)
	for _, w := range cables {
		_, far := a.sides(w)
		m.Peers = append(m.Peers, s.end(far))
	}
	m.Peers = sortedEnds(m.Peers)
	m.Ends = a.nodesOrName()
	if len(m.Peers) > 0 && (m.Ends[0].GUID == 0 || len(a.usurped) > 0) {
		m.Ends = m.Peers
	}
	if len(cables) == 0 {
		cables = a.wants
	}
	m.Evidence = s.evidence(cables)
	own, far := a.sides(cables[0])
	if len(a.usurped) > 0 {
		stranger := finding.EndOf(far.port.Peer, s.names).Node()
		m.Kind, m.Missing = Replaced, false
		m.Text = fmt.Sprintf("%v leads to %v, but should lead to %s, which is not in the fabric.", s.end(far), stranger, a.name)
		m.Advice = fmt.Sprintf("If %v (%v) is %s, correct its description, the node name map or the plan. If not, move the plug in %v to %v%s.",
			stranger, stranger.GUID, a.name, finding.EndOf(far.port.Peer, s.names), s.end(own), andOthers(len(a.usurped)-1))
		return m
	}
	m.Text = a.name + " is in the plan but not in the fabric."
	if len(m.Behind) > 0 {
		m.Text = fmt.Sprintf("%s is in the plan but not in the fabric, and neither is what should lie behind it: %s.", a.name, list(m.Behind))
	}
	m.Advice = fmt.Sprintf("Check that %s is on and goes by that name, and connect %v to %v%s.", a.name, s.end(own), s.end(far), andOthers(len(cables)-1))
	return m
}

func andOthers(cables int) string {
	switch cables {
	case 0:
		return ""
	case 1:
		return ", and likewise its other cable"
	}
	return fmt.Sprintf(", and likewise its %d other cables", cables)
}
