package port

import (
	"context"
	"time"
)

// Target is a port and what to read of it.
type Target struct {
	Port *Port
	Want Update
}

// Pace says how a refresh trades its own time against completeness.
type Pace struct {
	// Settle is the longest wait for nodes whose LIDs must first be confirmed.
	Settle time.Duration
	// SpotChecks is how many nodes have their GUID confirmed although nothing
	// looks wrong. Successive refreshes take turns through them all.
	SpotChecks int
	// Spread stretches the reading evenly over this time, so that each port's
	// turn comes at the same moment in every sweep.
	Spread time.Duration
	// Sweep keeps the readings for [Port.AsSwept].
	Sweep bool
	// SkipSlow leaves out the nodes that held up the last refresh by their own slowness.
	SkipSlow bool
}

// Outcome describes a refresh.
type Outcome struct {
	// Started is when the first counter query went out, and Flowed is when the
	// last prompt reply came in. Any time after that went on stragglers, while
	// the other readings aged.
	Started, Flowed time.Time
	// Complete is false if time ran out, or the LIDs would not hold still.
	Complete bool
}

const (
	// patience is the longest that a refresh waits for one reply from a node
	// that is normally quick.
	patience    = 200 * time.Millisecond
	maxPatience = 600 * time.Millisecond
	// verifyReserve is kept back from a deadline, to confirm surprising readings.
	verifyReserve = 100 * time.Millisecond
	maxAttempts   = 3
)

// Refresh reads the targets, and returns once each has answered or been given
// up. A node known to be silent costs it nothing. Refreshes may overlap. The
// mutex must not be held.
func (p *Poller) Refresh(ctx context.Context, targets []Target, pace Pace) Outcome {
	var outcome Outcome
	for range maxAttempts {
		if !p.prepare(ctx, targets, pace.Settle) {
			break
		}
		optional := p.readOptional(ctx, targets)
		var again bool
		if outcome, again = p.runRound(ctx, targets, pace, optional); !again || ctx.Err() != nil {
			break
		}
		pace.Spread = 0 // the appointed time has passed
	}
	return outcome
}

// prepare confirms the LIDs and cables that the targets depend on, as far as
// the time allows. It reports whether the poller is attached.
func (p *Poller) prepare(ctx context.Context, targets []Target, limit time.Duration) bool {
	// Each step can reveal the next: a node, then its neighbour, then that one's LID.
	const steps = 4
	var expired <-chan time.Time
	for range steps {
		p.mu.Lock()
		attached := p.uplink != nil
		waiting := attached && p.startPreparing(targets)
		idle := p.urgent.idle
		p.mu.Unlock()
		if !waiting || idle == nil {
			return attached
		}
		if expired == nil {
			expired = time.After(limit)
		}
		select {
		case <-idle:
		case <-expired:
			return true
		case <-ctx.Done():
			return true
		}
	}
	return true
}

// startPreparing reports whether any target is worth waiting for.
func (p *Poller) startPreparing(targets []Target) (waiting bool) {
	now := time.Now()
	need := func(node *Node) {
		if node.problem != nil || p.trusts(node) && node.counting || !p.reachable(node) {
			return
		}
		if waiting = true; !node.settling {
			p.startSettling(node)
		}
	}
	for _, target := range targets {
		port := target.Port
		need(port.Node)
		if target.Want.ofPeer() == 0 || !p.subnet.up && p.subnet.known {
			continue
		}
		p.startTracing(port, now)
		if peer := port.Peer(); peer != nil {
			need(peer.Node)
		} else if port.cable.tracing && port.cable.retry.delay == 0 {
			waiting = true
		}
	}
	return waiting
}

// runRound reads, verifies and commits. It reports whether what it found makes
// another round worthwhile.
func (p *Poller) runRound(ctx context.Context, targets []Target, pace Pace, optional []optionalReading) (outcome Outcome, again bool) {
	p.mu.Lock()
	if p.uplink == nil {
		p.mu.Unlock()
		return Outcome{}, false
	}
	r := p.plan(targets, pace)
	p.mu.Unlock()

	readCtx := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		readCtx, cancel = context.WithDeadline(ctx, deadline.Add(-verifyReserve))
		defer cancel()
	}
	finished := r.read(readCtx)
	verified := p.verify(ctx, r)

	p.mu.Lock()
	defer p.mu.Unlock()
	believed := verified && r.epoch == p.epoch
	if believed {
		again = p.commit(r)
		p.commitOptional(optional)
	}
	p.commitLocalInfo(r)
	outcome = Outcome{Started: r.started, Flowed: r.flowed, Complete: finished && believed}
	p.recycle(r, finished)
	return outcome, again || !believed
}
