package read

import (
	"context"
	"slices"
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// maxVisits is how many nodes a round visits at a time. It is enough to keep
	// the client's window full while some of them wait for other things.
	maxVisits = 2 * mad.QueriesInFlight
	// tinyRound is the most nodes of a round in which each is asked for its GUID
	// along with its counters, which costs an SMP and saves a round trip.
	tinyRound = 4
	// minSlow is the round trip up to which no node counts as slow, and the pause
	// up to which a round does not count as stalled. It is 1% of a second.
	minSlow = 10 * time.Millisecond
	// patience is how long a round waits for stragglers once all others have answered.
	patience = 200 * time.Millisecond
)

// job is one visit of a round, or else the following of one cable.
type job struct {
	node *node
	// targets is nil in a sweep, which takes the node's ports as it finds them.
	targets []target
	cable   *port
	// underWay is set from the job's beginning to its end. awaited says that the adapters wait for that.
	underWay, awaited bool
}

func (j *job) wants() (all snapshot.Update) {
	for _, t := range j.targets {
		all |= t.want
	}
	return all
}

// round visits many nodes at once. Whoever starts it may stop waiting at any
// time. The visits under way then run on, and end by their own timeouts.
type round struct {
	*core
	jobs []job
	flow *flow
	// sweepWants is 0 for a fetch. The queries of an urgent round go ahead of others.
	sweepWants snapshot.Update
	urgent     bool
	// repeats is when the fetch began whose aged readings this round makes again, or 0.
	repeats instant

	tiny, large                    bool
	next, unfinished, switchesLeft int
	// done is closed when every job has finished, and switches when the awaited ones have.
	done, switches chan struct{}
	pastSwitches   bool
}

func (r *round) forClient() bool { return r != nil && r.sweepWants == 0 }

// begin needs the jobs in visitOrder, or in firstOrder. The adapters wait for the switches before them. Those bring
// the news of links, which hung adapters would hold up, and their readings vouch for the adapters'.
func (r *round) begin() *round {
	r.done, r.switches, r.unfinished = make(chan struct{}), make(chan struct{}), len(r.jobs)
	r.tiny, r.large = r.forClient() && len(r.jobs) <= tinyRound, len(r.jobs) > mad.QueriesInFlight/mad.QueriesPerNode
	typical, ahead := time.Duration(0), !r.tiny
	for i := range r.jobs {
		j := &r.jobs[i]
		typical, ahead = max(typical, j.node.poller.typical), ahead && visitOrder(j.node) != afterSwitches
		if ahead && j.node.isSwitch() && !j.node.slow && j.cable == nil {
			j.awaited = true
			r.switchesLeft++
		}
	}
	r.flow = newFlow(typical)
	if len(r.jobs) == 0 {
		close(r.done)
	}
	for range min(len(r.jobs), maxVisits) {
		r.start(r.visitAll)
	}
	return r
}

// wait returns true once done is closed. It returns false at the end of ctx, or
// once no prompt reply has come for so long, which may be never.
func (r *round) wait(ctx context.Context, done <-chan struct{}, quiet time.Duration) bool {
	r.mu.Unlock()
	defer r.mu.Lock()
	quiet = max(quiet, r.flow.stall)
	for left := quiet; left > 0; left = quiet - r.flow.quiet() {
		select {
		case <-done:
			return true
		case <-ctx.Done():
			return false
		case <-time.After(left):
		}
	}
	return false
}

const afterSwitches = 2

func visitOrder(n *node) int {
	switch {
	case n.local:
		return 0
	case n.isSwitch():
		return 1
	default:
		return afterSwitches
	}
}

// firstOrder spreads the switches that have no adapter among the adapters. In a first sweep each
// adapter waits its turn for an SMP, which leaves room for those switches' counter queries.
func firstOrder(nodes []*node) []*node {
	toAdapter := func(p *port) bool { return p.far != nil && !p.far.IsSwitch() }
	var order, inner, adapters []*node
	for _, n := range nodes {
		switch {
		case visitOrder(n) == afterSwitches:
			adapters = append(adapters, n)
		case slices.ContainsFunc(n.ports, toAdapter):
			order = append(order, n)
		default:
			inner = append(inner, n)
		}
	}
	done := 0
	for i, n := range inner {
		until := i * len(adapters) / len(inner)
		order, done = append(append(order, adapters[done:until]...), n), until
	}
	return append(order, adapters[done:]...)
}

func (r *round) visitAll() {
	v := r.takeVisit()
	defer r.giveBack(v)
	for r.next < len(r.jobs) && r.ctx.Err() == nil {
		j := &r.jobs[r.next]
		n := j.node
		if visitOrder(n) == afterSwitches && r.switchesLeft > 0 && !r.pastSwitches {
			r.wait(r.ctx, r.switches, 0)
			r.pastSwitches = true
			continue
		}
		r.next++
		j.underWay = true
		switch {
		case !n.reachable() || n.state == silent && !n.local:
		case j.cable != nil:
			v.begin(n, nil, r).followCable(j.cable)
		case n.state == silent: // Even then it shows the state of its link.
			_, _ = v.begin(n, nil, r).localLID() // It fails only if the core is closing.
		case r.forClient():
			v.begin(n, j.targets, r).run()
		case !n.sweeping: // Else the last sweep's visit is still under way.
			v.swept = r.appendSwept(v.swept[:0], n)
			v.begin(n, v.swept, r).sweep()
		}
		r.finish(j)
	}
}

// sweep waits for the look at a link, so that the round need not ask what lies behind a dead one.
func (v *visit) sweep() {
	if n := v.node; len(v.items) > 0 || n.local {
		n.sweeping = true
		v.run()
		v.followUp()
		n.sweeping = false
	}
}

// appendSwept lists what a sweep reads of a node.
func (r *round) appendSwept(targets []target, n *node) []target {
	for _, port := range n.ports {
		if port.borrowed() {
			targets = append(targets, target{port, snapshot.Errors})
		}
		if !port.swept() {
			continue
		}
		want := r.sweepWants
		if len(port.optional.snapshot().FullLaneCounters()) > 0 {
			want |= snapshot.Lanes // It counts as saturated until it is seen to be cleared.
		}
		targets = append(targets, target{port, want})
	}
	return targets
}

func (r *round) finish(j *job) {
	j.underWay = false
	j.node.overdue &^= j.wants()
	if j.awaited {
		r.switchesLeft--
		if r.switchesLeft == 0 {
			close(r.switches)
		}
	}
	r.unfinished--
	if r.unfinished == 0 {
		close(r.done)
	}
}

// abandon begins no more visits, and has later fetches pass by the nodes
// whose visits are still under way.
func (r *round) abandon() {
	r.next = len(r.jobs)
	for i := range r.jobs {
		if j := &r.jobs[i]; j.underWay {
			j.node.overdue |= j.wants()
		}
	}
}
