package plan

import (
	"fmt"
	"slices"
	"strings"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
)

// A finding must stay fit to paste in a ticket, however many cables it is about.
const (
	maxListed  = 4
	maxSpelled = 12
)

const acceptAdvice = " If the change was meant, run `pmstore infiniband.fabric.baseline.accept 1`."

func (s *survey) name(port *fabric.Port) finding.End { return finding.EndOf(port, s.names) }

func (s *survey) reportMissing(w *want) Mismatch {
	a, b := s.end(w.ends[0]), s.end(w.ends[1])
	return Mismatch{
		Kind: MissingCable, Missing: true, Ends: sortedEnds([]finding.End{a, b}), Evidence: s.evidence([]*want{w}),
		Text:   fmt.Sprintf("The planned cable from %v to %v has no link.", a, b),
		Advice: fmt.Sprintf("Connect %v to %v. If the cable is there, reseat or replace it.", a, b),
	}
}

func (s *survey) reportUnplanned(port *fabric.Port) Mismatch {
	a, b := s.name(port), s.name(port.Peer)
	return Mismatch{
		Kind: Unplanned, Ends: sortedEnds([]finding.End{a, b}),
		Evidence: []finding.Figure{{Name: "unplanned_cable", Value: 1, Text: fmt.Sprintf("the plan has no cable in %v or in %v", a, b)}},
		Text:     fmt.Sprintf("The cable from %v to %v is not in the plan.", a, b),
		Advice:   fmt.Sprintf("Remove the cable from %v to %v, or add it to the plan.", a, b),
	}
}

// evidence sets what is in each cable's ports against what should be.
func (s *survey) evidence(wants []*want) (figures []finding.Figure) {
	for _, w := range wants[:min(len(wants), maxSpelled)] {
		near, far := w.ends[0], w.ends[1]
		if near.port == nil || near.port.Peer == nil && far.port != nil && far.port.Peer != nil {
			near, far = far, near
		}
		name, state := "missing_cable", "has no link"
		switch {
		case near.port == nil:
			state = "is not in the fabric"
		case near.port.Peer != nil:
			name, state = "wrong_cable", "leads to "+s.name(near.port.Peer).String()
		}
		text := fmt.Sprintf("%v %s; by %s it should lead to %v", s.end(near), state, w.source(), s.end(far))
		figures = append(figures, finding.Figure{Name: name, Value: 1, Text: text})
	}
	if more := len(wants) - maxSpelled; more > 0 {
		figures = append(figures, finding.Figure{Name: "more_cables", Value: float64(more), Text: fmt.Sprintf("and %d more", more)})
	}
	return figures
}

func (s *survey) reportChain(c chain) Mismatch {
	c = s.orient(c)
	m := Mismatch{Kind: Misplaced, Baseline: true}
	var (
		wants []*want
		plugs []finding.End // the ones to move
		moved link
	)
	for _, l := range c.links {
		wants, m.Baseline = append(wants, l.want), m.Baseline && l.plan == nil
		for _, at := range []socket{l.from, l.to} {
			if at.port != nil {
				m.Ends = append(m.Ends, s.name(at.port))
			}
			if peer := s.plugged(at); peer != nil {
				m.Ends = append(m.Ends, s.name(peer))
			}
		}
		if peer := s.plugged(l.from); peer != nil {
			plugs, moved = append(plugs, s.name(peer)), l
		}
	}
	m.Ends, m.Evidence, plugs = sortedEnds(m.Ends), s.evidence(wants), sortedEnds(plugs)
	switch {
	case c.ring:
		m.Kind, m.Text = Swapped, fmt.Sprintf("The cables in %s are swapped.", list(plugs))
	case len(plugs) == 1:
		m.Text = fmt.Sprintf("The cable from %v is in %v, but belongs in %v.", s.end(moved.from), plugs[0], s.end(moved.to))
	default:
		m.Text = fmt.Sprintf("The cables in %s are in the wrong ports.", list(plugs))
	}
	steps := s.steps(c)
	m.Advice = strings.Join(steps[:min(len(steps), maxSpelled)], " ")
	if len(steps) > maxSpelled {
		m.Steps = steps
		m.Advice += fmt.Sprintf(" There are %d steps in all.", len(steps))
	}
	if m.Baseline {
		m.Advice += acceptAdvice
	}
	return m
}

// steps lists the repair in an order in which each plug goes to a port that is free by then.
func (s *survey) steps(c chain) (steps []string) {
	last := c.links[len(c.links)-1]
	if c.ring && len(c.links) == 2 {
		pair := sortedEnds([]finding.End{s.end(c.links[0].to), s.end(last.to)})
		return []string{fmt.Sprintf("Swap the plugs in %v and %v.", pair[0], pair[1])}
	}
	spare := s.plugged(last.to)
	switch {
	case c.ring:
		steps = append(steps, fmt.Sprintf("Pull the plug in %v.", s.end(last.to)))
	case spare != nil:
		steps = append(steps, fmt.Sprintf("Pull the plug in %v, whose cable from %v does not belong there.", s.end(last.to), s.name(spare)))
	}
	for i, l := range slices.Backward(c.links) {
		switch peer := s.plugged(l.from); {
		case c.ring && i == 0:
			steps = append(steps, fmt.Sprintf("Put the first plug in %v.", s.end(l.to)))
		case peer != nil:
			steps = append(steps, fmt.Sprintf("Move the plug in %v to %v.", s.name(peer), s.end(l.to)))
		default:
			steps = append(steps, fmt.Sprintf("Connect %v to %v.", s.end(l.from), s.end(l.to)))
		}
	}
	return steps
}

// list names the first few ends.
func list(ends []finding.End) string {
	var names []string
	for _, end := range ends[:min(len(ends), maxListed)] {
		names = append(names, end.String())
	}
	if len(ends) > maxListed {
		names = append(names, fmt.Sprintf("%d more", len(ends)-maxListed))
	}
	if len(names) == 1 {
		return names[0]
	}
	return strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
}
