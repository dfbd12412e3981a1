package port

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"pmdaib/mad"
)

// verify confirms the GUID behind each surprising reading. It reports false if
// time ran out first; a GUID that differs shows as a new epoch.
func (p *Poller) verify(ctx context.Context, r *round) bool {
	var kernel subnetView
	if r.localInfoAt.IsZero() && (!r.watchLocal || r.localErr != nil) {
		kernel = r.uplink.kernelView()
	}

	p.mu.Lock()
	if p.uplink != r.uplink {
		p.mu.Unlock()
		return false
	}
	p.seeLocalPort(r, kernel)
	p.seeSpotChecks(r)
	var suspects []*job
	if r.epoch == p.epoch {
		suspects = r.suspects()
	}
	contacts := make([]*contact, len(suspects))
	for i, job := range suspects {
		contacts[i] = p.contact(job.node, job.timeout)
	}
	p.mu.Unlock()

	eachConcurrently(len(suspects), func(i int) {
		job, c := suspects[i], contacts[i]
		job.rejected = c.lid != job.lid || !c.stillThere(ctx)
	})
	return len(suspects) == 0 || ctx.Err() == nil
}

// eachConcurrently runs f for 0 to count-1, with enough at a time to keep the fabric's limits filled.
func eachConcurrently(count int, f func(i int)) {
	if count == 0 {
		return
	}
	var group errgroup.Group
	group.SetLimit(mad.QueriesInFlight)
	for i := range count {
		group.Go(func() error {
			f(i)
			return nil
		})
	}
	_ = group.Wait() // nothing fails
}

func (p *Poller) seeLocalPort(r *round, kernel subnetView) {
	local := p.nodes[r.uplink.GUID]
	wasBanned := local != nil && local.smpBan.delay > 0 && !local.RefusesSMPs()
	switch {
	case !r.localInfoAt.IsZero():
		if p.localSMPBan = (backOff{}); wasBanned {
			local.smpBan = backOff{}
		}
		p.seeSubnet(viewOf(&r.localInfo))
	case kernel.known:
		if r.localErr != nil && wasBanned {
			local.smpBan.fail(time.Now(), firstSMPRetry, lastSMPRetry)
		} else if r.localErr != nil {
			p.localSMPBan.fail(time.Now(), firstRetry, lastSMPRetry)
		}
		p.seeSubnet(kernel)
	}
}

func (p *Poller) seeSpotChecks(r *round) {
	for _, check := range r.checks {
		job := &r.jobs[check.job]
		switch {
		case check.port != nil:
		case check.outcome == differs && job.node.lid == job.lid:
			p.moved(job.node)
		case check.outcome == timedOut:
			job.smpFailed = true
		case check.outcome == agrees:
			job.vouched = true
		}
	}
}

// maxSurges bounds the nodes that are asked who they are only because their
// traffic has risen, as it does all the time on a busy fabric.
const maxSurges = 16

// suspects returns the nodes with a surprising reading, and those whose traffic rose most.
func (r *round) suspects() []*job {
	var surprising []*job
	r.surging = r.surging[:0]
	for j := range r.jobs {
		job := &r.jobs[j]
		plausible, items := !job.refused, r.itemsOf(job)
		for i := 0; plausible && i < len(items); i++ {
			port := items[i].port
			plausible = port.Counters.plausible(&items[i].reading, job.sources, port.Link)
			job.surge = max(job.surge, float32(port.Counters.surge(&items[i].reading)))
		}
		switch {
		case !plausible:
			surprising = append(surprising, job)
		case job.surge > 0 && !job.vouched && !job.noSMPs && !job.node.local:
			r.surging = append(r.surging, job)
		}
	}
	slices.SortFunc(r.surging, func(a, b *job) int { return cmp.Compare(b.surge, a.surge) })
	return append(surprising, r.surging[:min(len(r.surging), maxSurges)]...)
}

// commit believes a verified round. It reports whether a cable has moved, so
// that another round would find more.
func (p *Poller) commit(r *round) (again bool) {
	again = p.commitCableChecks(r)
	rules := p.policy.rules.Load()
	for j := range r.jobs {
		job := &r.jobs[j]
		node, items := job.node, r.itemsOf(job)
		if !job.rejected && node.lid == job.lid {
			for i := range items {
				again = p.commitItem(job, &items[i], rules, r.sweep) || again
			}
			commitSum(job, items)
			if job.extra != nil && !job.extra.describedAt.IsZero() {
				node.description, node.describedAt = job.extra.description, job.extra.describedAt
			}
		}
		node.slow = job.slow
		switch {
		case job.silent():
			node.identified = false
			p.fail(node, mad.ErrTimeout)
		case job.smpFailed && !job.noSMPs:
			node.identified = false // settling finds out whether it refuses SMPs
		case job.answered:
			node.retry = backOff{}
		}
	}
	return again
}

func (p *Poller) commitCableChecks(r *round) (moved bool) {
	for _, check := range r.checks {
		if check.port == nil {
			continue
		}
		switch check.outcome {
		case agrees:
			check.port.cable.checked = time.Now()
		case differs:
			moved = true
			check.port.cable.doubt()
			items := r.itemsOf(&r.jobs[check.job])
			for i := range items {
				items[i].dropped = items[i].dropped || items[i].port == check.peer
			}
		case timedOut:
			if check.request.Class == mad.ClassSA {
				p.saBan.fail(time.Now(), cableCheckAge, lastRetry)
			} else {
				r.jobs[check.job].smpFailed = true
			}
		}
	}
	return moved
}

// commitItem reports whether it showed that a known cable may have moved.
func (p *Poller) commitItem(job *job, item *item, rules *Rules, sweep bool) (cableInDoubt bool) {
	port := item.port
	if item.dropped {
		return false
	}
	hadPeer := port.Peer() != nil
	if found := item.info; found != nil && !found.at.IsZero() {
		if !job.isSwitch {
			port.setInfo(found, &found.info)
		} else if job.extra.hasBase {
			port.setInfo(found, &job.extra.base)
		}
	}
	if at := max(item.reading.narrowAt.received, item.reading.wideAt.received); at != 0 {
		if !sweep {
			port.keepSwept()
		}
		if p.commitReading(port, &item.reading, job.sources, 0); sweep {
			port.setSwept(&item.reading)
		}
		port.afterReading(at.time())
		if p.wantsClear(port, rules, at.time()) {
			p.Wake()
		}
	}
	return hadPeer && port.Peer() == nil
}

// commitReading adds a reading to the totals. A fall outside ours is somebody else's clear.
func (p *Poller) commitReading(port *Port, r *reading, from sources, ours mad.CounterSet) {
	fell := port.Counters.commit(r, from)
	if fell&^ours != 0 {
		port.Counters.Clears++
		if port.role != neighbour {
			p.policy.ClearsSeen.Add(1)
		}
	}
	if fell != 0 {
		port.fellAt = max(r.narrowAt.received, r.wideAt.received)
	}
}

// commitLocalInfo keeps the local port's state whatever became of the round,
// since it was read without a LID.
func (p *Poller) commitLocalInfo(r *round) {
	node := p.nodes[r.uplink.GUID]
	if node == nil || r.localInfoAt.IsZero() {
		return
	}
	for _, port := range node.ports {
		if port.Number == r.uplink.Number && port.role != Discovered && !r.uplink.Planarized {
			port.setInfo(&itemInfo{info: r.localInfo, at: r.localInfoAt, fdr10: r.localFDR10}, &r.localInfo)
		}
	}
	if errors.Is(node.problem, mad.ErrNoSM) && r.localInfo.LID().Assigned() {
		p.Retry(node)
	}
}

func (p *Port) setInfo(found *itemInfo, base *mad.PortInfo) {
	if p.info == nil {
		p.info = &Info{}
	}
	if found.at.Before(p.info.at) {
		return
	}
	*p.info = Info{Port: found.info, Base: *base, at: found.at, offersFDR10: found.fdr10.enabled}
	link := found.info.Link(base.Capabilities())
	if found.fdr10.active && link.Speed == mad.QDR {
		link.Speed = mad.FDR10
	}
	p.SetLink(found.info.LinkUp(), link, found.at)
}
