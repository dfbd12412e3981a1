package plan

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/text/safetext"
	"pmdaib/internal/text/textfile"
)

// maxFaults keeps a plan that is wrong throughout from flooding the log.
const maxFaults = 10

// survey is one comparison. It gathers the cables that should be there and are not.
type survey struct {
	baseline, current *fabric.Topology
	names             fabric.Names
	// now and before are made when first needed.
	now, before *directory
	gaps        map[fabric.Place]bool
	unread      map[*fabric.Node]bool

	// planned holds every port that a plan gives a cable.
	planned map[*fabric.Port]claim
	// named holds, for each plan, the nodes that it names.
	named []map[*fabric.Node]bool
	// doubtful holds the nodes of which a plan names a port that cannot be found.
	doubtful map[*fabric.Node]bool

	wants    []*want
	wantAt   map[*fabric.Port]*want
	absentee map[nodeKey]*absentee
}

// claim is where a plan gives a port its cable.
type claim struct {
	plan  *Plan
	cable *cable
}

// want is a cable that should be there and is not.
type want struct {
	ends [2]socket
	// claim is zero for a cable of the baseline.
	claim
	judged bool
}

// socket is a port of the fabric or, with a nil port, one of an absent node.
type socket struct {
	port   *fabric.Port
	absent *absentee
	// shown names the port of an absent node.
	shown finding.End
}

// across returns the end that is not the port.
func (w *want) across(port *fabric.Port) socket {
	if w.ends[0].port == port {
		return w.ends[1]
	}
	return w.ends[0]
}

// source says who asks for the cable.
func (c claim) source() string {
	if c.plan == nil {
		return "the baseline"
	}
	return safetext.Terminal(fmt.Sprintf("%v of %s", c.cable.at, filepath.Base(c.plan.Path)))
}

func newSurvey(baseline, current *fabric.Topology, names fabric.Names) *survey {
	s := &survey{
		baseline: baseline, current: current, names: names, gaps: map[fabric.Place]bool{}, unread: map[*fabric.Node]bool{},
		doubtful: map[*fabric.Node]bool{}, wantAt: map[*fabric.Port]*want{}, absentee: map[nodeKey]*absentee{},
	}
	for _, gap := range current.Gaps {
		s.gaps[gap.Port.Place()] = true
		if gap.Cause == fabric.Unread {
			s.unread[gap.Port.Node] = true
		}
	}
	return s
}

func (s *survey) end(at socket) finding.End {
	if at.port == nil {
		return at.shown
	}
	return finding.EndOf(at.port, s.names)
}

// located is what has become of one end of a planned cable.
type located struct {
	node *fabric.Node
	port *fabric.Port
	// former is the port in the baseline, if the node has left.
	former *fabric.Port
	err    error
}

func (s *survey) locate(e *end, highest uint8) located {
	node, port, err := s.now.find(e, highest)
	if node != nil || s.baseline == nil || errors.Is(err, errAmbiguous) || !errors.Is(err, errAbsent) && !s.now.misspelt(e) {
		return located{node: node, port: port, err: err}
	}
	if s.before == nil {
		s.before = newDirectory(s.baseline, s.names)
	}
	_, former, _ := s.before.find(e, highest)
	if former == nil {
		return located{err: err}
	}
	switch same := s.current.Port(former.Place()); {
	case same == nil:
		return located{former: former, err: errAbsent}
	case isNameless(same.Node):
		return located{node: same.Node, port: same}
	}
	return located{err: errAbsent}
}

// isNameless reports whether a node's description went unread, or is the
// factory's, as that of an adapter is while its host boots.
func isNameless(node *fabric.Node) bool {
	return node.Description == "" || strings.Contains(node.Description, "Mellanox Technologies")
}

// locateAll returns the two ends of each cable, and whether any of them belongs to this fabric.
func (s *survey) locateAll(p *Plan) (all [][2]located, ours bool) {
	highest := map[string]uint8{}
	for i := range p.cables {
		for side := range 2 {
			if e := &p.cables[i].ends[side]; e.part == "" {
				highest[e.name] = max(highest[e.name], e.number)
			}
		}
	}
	all = make([][2]located, len(p.cables))
	for i := range p.cables {
		for side := range 2 {
			e := &p.cables[i].ends[side]
			at := s.locate(e, highest[e.name])
			// An adapter's other port, or a host's other adapter, may be in another fabric.
			inUse := at.port != nil && (at.node.IsSwitch() || at.port.Peer != nil)
			all[i][side], ours = at, ours || inUse || at.former != nil || at.port == nil && len(s.now.whole(e)) > 0 || errors.Is(at.err, errAmbiguous)
		}
	}
	return all, ours
}

// wantPlan takes in a plan, and returns its faults.
func (s *survey) wantPlan(p *Plan) (faults []error) {
	if s.now == nil {
		s.now, s.planned = newDirectory(s.current, s.names), make(map[*fabric.Port]claim, 2*len(p.cables))
	}
	all, ours := s.locateAll(p)
	if !ours {
		return []error{&textfile.Error{File: p.Path, Cause: ErrElsewhere}}
	}
	named, told := map[*fabric.Node]bool{}, map[string]bool{}
	s.named = append(s.named, named)
	for i, ends := range all {
		for _, at := range ends {
			if at.node != nil {
				named[at.node] = true
			}
		}
		for _, err := range s.wantCable(claim{p, &p.cables[i]}, ends) {
			if !told[err.Error()] && len(faults) < maxFaults {
				faults = append(faults, p.errorf(p.cables[i].at, "%v", err))
			}
			told[err.Error()] = true
		}
	}
	if len(told) > maxFaults {
		faults = append(faults, p.errorf(position{}, "and %d more faults", len(told)-maxFaults))
	}
	return faults
}

func (s *survey) wantCable(c claim, ends [2]located) (faults []error) {
	for _, at := range ends {
		if at.err != nil && !errors.Is(at.err, errAbsent) {
			faults = append(faults, at.err)
		}
		if at.node != nil && at.port == nil {
			s.doubtful[at.node] = true
		}
	}
	a, b := ends[0].port, ends[1].port
	if a != nil && a == b {
		faults = append(faults, fmt.Errorf("%v is cabled to itself", &c.cable.ends[0]))
	}
	if len(faults) == 0 {
		repeated, err := s.checkClaims(c, a, b)
		if repeated {
			return nil
		}
		if err != nil {
			faults = append(faults, err)
		}
	}
	// Even a faulty cable claims its ports, so that what is in them does not pass for unplanned.
	for _, port := range []*fabric.Port{a, b} {
		if port != nil && s.planned[port].plan == nil {
			s.planned[port] = c
		}
	}
	if len(faults) > 0 || a != nil && b != nil && a.Peer == b {
		return faults
	}
	w := &want{claim: c}
	for side, at := range ends {
		w.ends[side].port = at.port
		if at.port == nil {
			w.ends[side] = s.absentSocket(&c.cable.ends[side], at.former, w)
		}
	}
	s.addWant(w)
	return nil
}

// checkClaims finds the repeats and contradictions that show only once names
// are nodes: those between two plans, or between two names for one port.
func (s *survey) checkClaims(c claim, a, b *fabric.Port) (repeated bool, err error) {
	for side, port := range []*fabric.Port{a, b} {
		earlier, taken := s.planned[port]
		if !taken {
			continue
		}
		far, earlierFar := b, port.Peer
		if side == 1 {
			far = a
		}
		if w := s.wantAt[port]; w != nil {
			earlierFar = w.across(port).port
		}
		if far == earlierFar {
			return true, nil
		}
		return false, fmt.Errorf("%v is in two cables: here, and in %s", &c.cable.ends[side], earlier.source())
	}
	return false, nil
}

func (s *survey) addWant(w *want) {
	s.wants = append(s.wants, w)
	for _, at := range w.ends {
		if at.port != nil {
			s.wantAt[at.port] = w
		}
	}
}

// wantBaseline takes in the baseline's cables that no plan covers and whose nodes are both still there.
func (s *survey) wantBaseline() {
	for old := range s.baseline.Cables() {
		a, b := s.counterpart(old), s.counterpart(old.Peer)
		if a != nil && b != nil && a.Peer != b && !s.isPlanned(a) && !s.isPlanned(b) && !s.covers(a.Node, b.Node) {
			s.addWant(&want{ends: [2]socket{{port: a}, {port: b}}})
		}
	}
}

// counterpart returns a port of the baseline as it is now. Splitting a switch's
// ports renumbers them, so those have none.
func (s *survey) counterpart(old *fabric.Port) *fabric.Port {
	if node := s.current.Node(old.Node.GUID); node != nil && node.PortCount() == old.Node.PortCount() {
		return node.Port(old.Number)
	}
	return nil
}

func (s *survey) isPlanned(port *fabric.Port) bool {
	return s.planned[port].plan != nil || s.doubtful[port.Node]
}

// covers reports whether one plan names both nodes.
func (s *survey) covers(a, b *fabric.Node) bool {
	return slices.ContainsFunc(s.named, func(named map[*fabric.Node]bool) bool { return named[a] && named[b] })
}

// absentSocket notes that a cable should lead to a node that is not there. A
// host that is wholly absent is one absentee, however many adapters it has.
func (s *survey) absentSocket(e *end, former *fabric.Port, w *want) socket {
	shown := finding.End{GUID: e.guid, Name: safetext.Terminal(e.nodeName()), Port: max(e.number, 1), Label: e.panel}
	key, name := nodeKey{name: e.name}, safetext.Terminal(e.device)
	partly := s.now.has(e)
	if partly && e.part == "" { // The number is that of an adapter.
		key.part = fmt.Sprint("mlx5_", e.number-1)
		shown.Name, shown.Port = name+" "+key.part, 1
	}
	if former != nil {
		shown = finding.EndOf(former, s.names)
	}
	if partly || e.guid != 0 {
		key.part, name = cmp.Or(key.part, e.part), shown.Name
	}
	if s.absentee[key] == nil {
		s.absentee[key] = &absentee{name: name, isHost: isAdapterName(e.part) || shown.Role == fabric.CA}
	}
	s.absentee[key].wants = append(s.absentee[key].wants, w)
	return socket{absent: s.absentee[key], shown: shown}
}
