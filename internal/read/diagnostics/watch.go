package diagnostics

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"pmdaib/internal/fabric"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// visitsAtOnce leaves three quarters of the places for queries to the sweeps, however slow the modules are.
	visitsAtOnce = mad.QueriesInFlight / 4
	// visitsTogether is the most that begin at one moment. A visit has one MAD in flight, so
	// alone it wakes the process for each reply, which costs far more than the reply itself.
	visitsTogether = visitsAtOnce / 2
	// firstPassGap hurries the first pass over a small fabric, so that there is something to see.
	firstPassGap = 20 * time.Millisecond
	// lookEvery is how often the links are looked at, and changesPerLook how many ports that have changed are then read.
	lookEvery      = time.Second
	changesPerLook = 16
	// publishEvery spares the collector a snapshot for each visit. What is read out of turn waits only for the next look.
	publishEvery = 10 * time.Second
)

// Fabric is what [Reader.Watch] needs of a collector.
type Fabric interface {
	Snapshot() *snapshot.Fabric
	// Aim fills in the way to a port's node, and reports false if that is out of reach.
	Aim(port *snapshot.Port, target *Target) bool
	Publish(snapshot.Diagnostics)
}

// step is one visit of a pass.
type step struct {
	node mad.GUID
	// slots is empty for a device of another share, of which only the firmware is read, by way of the port named here.
	slots  []int32
	byWay  *snapshot.Port
	health bool
	// when is its place in the pass, from 0 to 1.
	when float64
}

// stepKey is the same for the steps that stand for each other in different passes.
type stepKey struct {
	node mad.GUID
	slot int32
}

func (s *step) key() stepKey {
	if len(s.slots) == 0 {
		return stepKey{s.node, snapshot.NoSlot}
	}
	return stepKey{s.node, s.slots[0]}
}

// watch is one run of [Reader.Watch].
type watch struct {
	*Reader
	ctx      context.Context
	fabric   Fabric
	interval time.Duration
	visits   errgroup.Group
	// open holds the key of each step that is under way, so that a slow device does not pile them up.
	open sync.Map

	nextLook, nextPublication, eagerUntil time.Time
	published                             uint64
	seen                                  *snapshot.Ports
	changed                               []int32
}

// Watch reads a fabric until ctx ends. Each pass takes an interval, over which
// the visits are spread evenly. A port whose link has changed is read out of turn.
func (r *Reader) Watch(ctx context.Context, f Fabric, interval time.Duration) {
	w := &watch{Reader: r, ctx: ctx, fabric: f, interval: interval}
	w.visits.SetLimit(visitsAtOnce)
	for first := true; ctx.Err() == nil; {
		first = !w.pass(first)
	}
	_ = w.visits.Wait() // No visit fails.
	r.leaveTotals()
}

// pass reports false if the fabric is not to be read for now.
func (w *watch) pass(first bool) bool {
	from := w.fabric.Snapshot()
	var steps []step
	if readable(from) {
		steps = plan(from.Ports, from.Diagnosed(), slices.Collect(from.OthersDevices())...)
	}
	if len(steps) == 0 {
		w.seen, w.changed = nil, nil
		w.withdraw()
		w.nextPublication = time.Time{}
		w.idle(time.Now().Add(min(w.interval, lookEvery/4)))
		return false
	}
	w.forgetAllBut(steps)
	gap := w.interval / time.Duration(len(steps))
	// A group stands for a hundredth of the pass at most, so the visits to one switch stay far apart.
	together := min(1+len(steps)/100, visitsTogether)
	if first {
		gap, w.seen = min(gap, firstPassGap), from.Ports
	}
	due := time.Now()
	for group := range slices.Chunk(steps, together) {
		if w.ctx.Err() != nil || !readable(w.fabric.Snapshot()) {
			return false
		}
		for _, step := range group {
			w.start(step, first)
		}
		// Time that was lost to slow devices is not made up for in a burst.
		due = due.Add(gap * time.Duration(len(group)))
		if late := time.Now().Add(-lookEvery); due.Before(late) {
			due = late
		}
		w.idle(due)
	}
	return true
}

func readable(f *snapshot.Fabric) bool { return f.Reachable && f.Discovery.Topology != nil }

// plan divides some ports into visits, and adds one for each other device that
// has none of them. Those to one switch lie far apart.
func plan(ports *snapshot.Ports, slots []int32, others ...*fabric.Port) (steps []step) {
	byNode := map[mad.GUID][]int32{}
	for _, slot := range slots {
		port := ports.At(slot)
		// No cable leads to the aggregation node inside a switch.
		if port != nil && port.Peer != nil && port.Node.Role != fabric.Aggregation && port.Peer.Role != fabric.Aggregation {
			byNode[port.Node.GUID] = append(byNode[port.Node.GUID], slot)
		}
	}
	for i, node := range slices.Sorted(maps.Keys(byNode)) {
		parts := slices.Collect(slices.Chunk(byNode[node], portsPerVisit))
		for n, part := range parts {
			steps = append(steps, step{node: node, slots: part, health: n == 0, when: (float64(n) + float64(i)/float64(len(byNode))) / float64(len(parts))})
		}
	}
	for i, port := range others {
		if byNode[port.Node.GUID] == nil {
			way := &snapshot.Port{Node: &snapshot.Node{GUID: port.Node.GUID, Role: port.Node.Role()}, GUID: port.GUID, LID: port.LID, Foreign: true}
			steps = append(steps, step{node: port.Node.GUID, byWay: way, when: float64(i) / float64(len(others))})
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.when, b.when) })
	return steps
}

// start begins a visit, or reports false if the last one like it has not ended.
func (w *watch) start(s step, eager bool) bool {
	if _, isOpen := w.open.LoadOrStore(s.key(), true); isOpen {
		return false
	}
	if eager {
		w.eagerUntil = time.Now().Add(publishEvery)
	}
	w.visits.Go(func() error {
		defer w.open.Delete(s.key())
		w.visit(s)
		return nil
	})
	return true
}

func (w *watch) visit(s step) {
	now := w.fabric.Snapshot()
	target := &Target{Parts: Everything}
	if !s.health {
		target.Parts &^= Health
	}
	if readable(now) {
		target.Node = now.Discovery.Topology.Node(s.node)
	}
	if !now.Config.Share.Owns(s.node) { // No finding needs them.
		target.Parts &^= Margins
	}
	reached := s.byWay != nil && target.Node != nil && w.fabric.Aim(s.byWay, target)
	for _, slot := range s.slots {
		if port := now.Ports.At(slot); port != nil && port.Node.GUID == s.node && target.Node != nil {
			target.Ports = append(target.Ports, Port{port.Number, port.Link})
			// The ports of a switch share one LID, and those of an adapter do not.
			reached = reached || (len(target.Ports) == 1 || !port.IsSwitch()) && w.fabric.Aim(port, target)
		}
	}
	if reached {
		w.Visit(w.ctx, target)
	} else {
		w.lose(w.deviceOf(s.node))
	}
}

// idle looks after changes and publication until a time, or until the fabric is lost.
func (w *watch) idle(until time.Time) {
	for w.ctx.Err() == nil {
		now := time.Now()
		if !now.Before(w.nextLook) {
			w.nextLook = now.Add(min(lookEvery, w.interval/4))
			w.followChanges()
			w.publish(now)
		}
		if !now.Before(until) || w.seen != nil && !readable(w.fabric.Snapshot()) {
			return
		}
		pace.Sleep(w.ctx, min(until.Sub(now), w.nextLook.Sub(now)))
	}
}

// followChanges keeps the reason for a fall, or the serial number of a cable, from being that of the one before.
func (w *watch) followChanges() {
	f := w.fabric.Snapshot()
	ports := f.Ports
	if w.seen != nil && w.seen != ports {
		for _, slot := range f.Diagnosed() {
			// It is this collector's own end of a cable that shows a brief loss.
			if p := ports.At(slot); hasChanged(w.seen.At(slot), p) || p.Foreign && hasChanged(w.seen.At(p.PeerSlot), ports.At(p.PeerSlot)) {
				w.changed = append(w.changed, slot)
			}
		}
		slices.Sort(w.changed)
		w.seen, w.changed = ports, slices.Compact(w.changed)
	}
	count := min(len(w.changed), changesPerLook)
	steps := plan(ports, w.changed[:count])
	w.changed = w.changed[count:]
	for _, step := range steps {
		step.health = w.isUnread(step.node)
		if !w.start(step, true) {
			w.changed = append(w.changed, step.slots...)
		}
	}
}

func hasChanged(then, now *snapshot.Port) bool {
	return then == nil || then.Flaps != now.Flaps || then.State != now.State || then.Link != now.Link || then.Silent != now.Silent ||
		then.Cabled != now.Cabled || then.Present != now.Present || then.Place() != now.Place()
}

func (w *watch) publish(now time.Time) {
	w.mu.Lock()
	changes := w.changes
	w.mu.Unlock()
	if changes != w.published && (now.Before(w.eagerUntil) || !now.Before(w.nextPublication)) {
		w.published, w.nextPublication = changes, now.Add(min(publishEvery, w.interval/10))
		w.fabric.Publish(w.Snapshot())
	}
}

// isUnread reports whether a device has no readings to carry over.
func (r *Reader) isUnread(node mad.GUID) bool {
	d := r.deviceOf(node)
	r.mu.Lock()
	defer r.mu.Unlock()
	return d.latest == nil || d.latest.Access != snapshot.Readable
}

// lose takes away the readings of a device that is out of reach. One that has none has still had its turn.
func (r *Reader) lose(d *device) {
	r.mu.Lock()
	last := d.latest
	r.mu.Unlock()
	if last == nil || last.Access >= snapshot.NoRegisters {
		r.store(d, snapshot.Device{At: time.Now(), Access: snapshot.Unanswered}, Everything)
	}
}

// withdraw takes away all readings.
func (r *Reader) withdraw() {
	for node := range r.Snapshot() {
		r.lose(r.deviceOf(node))
	}
}

// forgetAllBut drops the devices that have left the fabric for good. One that only [Reader.Peek] has read stays.
func (r *Reader) forgetAllBut(steps []step) {
	listed := make(map[mad.GUID]bool, len(steps))
	for _, step := range steps {
		listed[step.node] = true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.devices, func(node mad.GUID, d *device) bool { return !listed[node] && d.latest != nil })
}
