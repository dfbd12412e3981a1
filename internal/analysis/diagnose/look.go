package diagnose

import (
	"cmp"
	"fmt"
	"iter"
	"strconv"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// MaxOfOneKind bounds the findings of a storm. One more then counts the rest.
const MaxOfOneKind = 10_000

// look is the work on one snapshot.
type look struct {
	*snapshot.Fabric
	Input
	tracker  *Tracker
	topology *fabric.Topology
	watching bool

	sighted      map[string]*finding.Finding
	stillWaiting map[string]time.Time
	// room is how many more findings of each kind may open, and overflow holds the IDs of those that could not.
	room     map[finding.Kind]int
	overflow map[string]finding.Kind
	// explained holds the IDs of the findings for which another now stands.
	explained map[string]bool
	due       time.Time
	sawLoss   bool

	losses *losses // nil until it is needed
}

func newLook(t *Tracker, f *snapshot.Fabric, input Input) *look {
	l := &look{
		Fabric: f, Input: input, tracker: t, topology: f.Discovery.Topology, due: input.Now.Add(longestRest),
		sighted: map[string]*finding.Finding{}, stillWaiting: map[string]time.Time{}, room: map[finding.Kind]int{}, overflow: map[string]finding.Kind{},
		explained: map[string]bool{},
	}
	l.watching = f.Reachable && l.topology != nil && len(f.Recent) > 0
	for _, kind := range finding.Kinds {
		l.room[kind] = MaxOfOneKind
	}
	for _, open := range t.open {
		if open.ID != overflowID(open.Kind) {
			l.room[open.Kind]--
		}
	}
	return l
}

// hold keeps steady errors from ending their finding between two slow sweeps.
func (l *look) hold() time.Duration { return max(l.Config.Hold, 2*l.Config.Sweep) }

// newestSweep may still be under way. There is one whenever the fabric is being watched.
func (l *look) newestSweep() *snapshot.Sweep { return l.Recent[len(l.Recent)-1] }

func (l *look) lookAgainAt(at time.Time) {
	if at.After(l.Now) && at.Before(l.due) {
		l.due = at
	}
}

// sight records a fault, which becomes a finding once it has lasted for patience.
// describe fills in what is particular to it.
func (l *look) sight(kind finding.Kind, id string, patience time.Duration, describe func() finding.Finding) {
	if _, waits := l.stillWaiting[id]; waits || l.sighted[id] != nil {
		return
	}
	switch {
	case l.tracker.open[id] != nil:
	case !l.hasLasted(id, patience):
		return
	case l.room[kind] <= 0:
		l.overflow[id] = kind
		return
	default:
		l.room[kind]--
	}
	l.add(kind, id, l.firstSighted(id), describe())
}

func (l *look) firstSighted(id string) time.Time { return cmp.Or(l.tracker.waiting[id], l.Now) }

// hasLasted reports whether a fault has been sighted for long enough. If not, its wait goes on to the next look.
func (l *look) hasLasted(id string, patience time.Duration) bool {
	since := l.firstSighted(id)
	if l.Now.Sub(since) >= patience || l.tracker.OneLook {
		return true
	}
	l.stillWaiting[id] = since
	l.lookAgainAt(since.Add(patience))
	return false
}

func (l *look) add(kind finding.Kind, id string, since time.Time, f finding.Finding) {
	f.Kind, f.ID, f.Since, f.Fabric = kind, id, since, l.Via.String()
	if f.Ends == nil {
		f.Ends = []finding.End{}
	}
	if f.Evidence == nil {
		f.Evidence = []finding.Figure{}
	}
	l.sighted[id] = &f
}

func overflowID(kind finding.Kind) string { return string(kind) + "/more" }

// sightOverflow counts what found no room, for as long as any of those would have stayed open.
func (l *look) sightOverflow() {
	counts := map[finding.Kind]int{}
	for _, kind := range l.overflow {
		counts[kind]++
	}
	for kind, count := range counts {
		f := finding.Finding{
			Severity: finding.Critical, Text: fmt.Sprintf("There are more findings of kind %s than can be listed.", kind),
			Evidence: []finding.Figure{figure("more", count, "%s more, beyond the first %s", commas(count), commas(MaxOfOneKind))},
			Advice:   "So many faults have one cause. Look for it in what the listed ones share.",
		}
		if _, isCounted := countedKinds[kind]; isCounted {
			f.Seen = l.Now
		}
		l.add(kind, overflowID(kind), l.Now, f)
	}
}

// ports yields the ports that this collector reads, with their slots.
func (l *look) ports() iter.Seq2[int32, *snapshot.Port] {
	return func(yield func(int32, *snapshot.Port) bool) {
		for _, slot := range l.Ports.Listed {
			if !yield(slot, l.Ports.At(slot)) {
				return
			}
		}
	}
}

// index finds ports by their nodes. Only a fabric with faults needs it.
type index struct {
	of     *snapshot.Ports
	byNode map[mad.GUID][]int32
}

// portsOf yields the ports of a node, Foreign ones too.
func (l *look) portsOf(node mad.GUID) iter.Seq[*snapshot.Port] {
	index := &l.tracker.index
	if index.of != l.Ports {
		index.of, index.byNode = l.Ports, make(map[mad.GUID][]int32, len(index.byNode))
		for slot := range l.Ports.Len() {
			if p := l.Ports.At(slot); p != nil {
				index.byNode[p.Node.GUID] = append(index.byNode[p.Node.GUID], slot)
			}
		}
	}
	return func(yield func(*snapshot.Port) bool) {
		for _, slot := range index.byNode[node] {
			if !yield(l.Ports.At(slot)) {
				return
			}
		}
	}
}

func (l *look) portAt(place fabric.Place) *snapshot.Port {
	for p := range l.portsOf(place.Node) {
		if p.Number == place.Port {
			return p
		}
	}
	return nil
}

func (l *look) excludes(node *snapshot.Node) bool {
	return l.Config.ExcludeNodes.Match(node.Role, node.Name, node.GUID)
}

// end names a port, with its label from the baseline if its node has left the fabric.
func (l *look) end(node *snapshot.Node, number uint8) finding.End {
	end := finding.End{GUID: node.GUID, Port: number, Name: node.Name, Role: node.Role}
	for _, topology := range []*fabric.Topology{l.Baseline, l.topology} {
		if topology != nil && topology.Port(end.Place()) != nil {
			end.Label = topology.Port(end.Place()).Label()
		}
	}
	return end
}

// link is the ends of a cable, or one if the other is unknown. A switch comes first.
type link []finding.End

func (l *look) linkAt(p *snapshot.Port) link {
	near := l.end(p.Node, p.Number)
	if p.Peer == nil {
		return link{near}
	}
	far := l.end(p.Peer, p.PeerNumber)
	farIsFirst := fabric.ComparePlaces(far.Place(), near.Place()) < 0
	if p.IsSwitch() != (far.Role == fabric.Switch) {
		farIsFirst = !p.IsSwitch()
	}
	if farIsFirst {
		return link{far, near}
	}
	return link{near, far}
}

// String completes "The link ...".
func (ends link) String() string {
	if len(ends) == 1 {
		return fmt.Sprintf("at %v", ends[0])
	}
	return fmt.Sprintf("from %v to %v", ends[0], ends[1])
}

func linkID(kind finding.Kind, p *snapshot.Port) string {
	if p.Peer == nil {
		return finding.IDOf(kind, p.Place())
	}
	return finding.IDOf(kind, p.Place(), p.PeerPlace())
}

func isActive(p *snapshot.Port) bool { return p != nil && p.StateKnown && p.State == mad.StateActive }

func figure[T int | uint32 | uint64 | float64](name string, value T, format string, args ...any) finding.Figure {
	return finding.Figure{Name: name, Value: float64(value), Text: fmt.Sprintf(format, args...)}
}

// commas groups a count's digits in threes.
func commas[T int | uint64](count T) string {
	digits := strconv.FormatUint(uint64(count), 10)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}
