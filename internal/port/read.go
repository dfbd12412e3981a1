package port

import (
	"context"
	"errors"
	"time"

	"pmdaib/mad"
)

const (
	// maxOutstanding is how many requests a round hands to the client at once.
	// It is well above what is in flight, since those to silent nodes linger.
	maxOutstanding = 768
	// prompt is the round trip beyond which a reply has kept others waiting.
	prompt = 10 * time.Millisecond
	// minPause keeps a spread-out sweep from waking up for every node.
	minPause = 2 * time.Millisecond
)

// read exchanges the round's MADs, and reports whether it got through them all.
func (r *round) read(ctx context.Context) bool {
	r.started = time.Now()
	r.feed(false)
	return r.batch.Wait(ctx) == nil
}

// feed starts as many nodes as there is room for, and as are due.
func (r *round) feed(inCallback bool) {
	for r.nextJob < len(r.jobs) && r.outstanding < maxOutstanding {
		job := &r.jobs[r.nextJob]
		if wait := r.untilDue(job); wait > 0 && (inCallback || r.outstanding > 0) {
			if inCallback && !r.pausing {
				r.pausing = true
				r.batch.After(max(wait, minPause), r.resume)
			}
			return
		}
		r.nextJob++
		r.advance(job)
	}
	if r.nextJob == len(r.jobs) {
		r.sendChecks()
	}
}

func (r *round) resume() {
	r.pausing = false
	r.feed(true)
}

func (r *round) untilDue(job *job) time.Duration {
	if r.spread == 0 {
		return 0
	}
	return time.Duration(float64(r.spread)*float64(job.firstItem)/float64(len(r.items))) - time.Since(r.started)
}

// advance sends a node its next queries. They are handed over a few at a time,
// so that the rest can be spared if it turns out to be silent.
func (r *round) advance(job *job) {
	for job.open < mad.QueriesPerNode && job.next < job.end && (job.next < job.afterSum || job.sum.answered) {
		request := r.requestFor(job, r.queries[job.next])
		request.Tag = int(job.next)
		job.next++
		if !job.smpFailed || request.Class == mad.ClassPMA {
			r.send(job, request, r.onReply)
		}
	}
}

func (r *round) send(job *job, request mad.Request, done mad.Callback) {
	job.open++
	r.outstanding++
	r.ask(request, job.timeout, done)
}

func (r *round) ask(request mad.Request, timeout time.Duration, done mad.Callback) {
	request.Timeout, request.Urgent = timeout, true
	r.batch.Go(request, done)
}

func (r *round) requestFor(job *job, q query) mad.Request {
	number := r.items[q.item].number
	switch q.kind {
	case askWide:
		return mad.PortCountersExtended.Get(job.lid, number)
	case askNarrow:
		return mad.PortCounters.Get(job.lid, number)
	case askSum:
		return mad.PortCounters.Get(job.lid, mad.AllPorts)
	case askDescription:
		if job.noSMPs {
			return mad.NodeByLID(job.lid)
		}
		return mad.SMPGet(job.lid, mad.AttrNodeDescription, 0)
	case askBaseInfo:
		number = 0
	}
	if job.noSMPs {
		return mad.PortInfoRecordOf(job.lid, number)
	}
	return mad.SMPGet(job.lid, mad.AttrPortInfo, uint32(number))
}

func (r *round) handle(reply *mad.Reply, err error) {
	q := r.queries[reply.Tag]
	job := &r.jobs[q.job]
	if err == nil {
		r.noteTiming(job, reply)
		r.take(job, q, reply)
	} else {
		job.noteFailure(reply.Class, err)
	}
	if q.kind == askSum {
		r.sumAnswered(job, reply, err)
	}
	r.done(job)
}

func (r *round) done(job *job) {
	job.open--
	r.outstanding--
	r.advance(job)
	r.feed(true)
}

func (r *round) noteTiming(job *job, reply *mad.Reply) {
	switch {
	case reply.Class != mad.ClassPMA:
	case reply.Received.Sub(reply.Sent) > prompt:
		job.answered, job.slow = true, true
	case reply.Retried:
		job.answered = true
	default:
		job.answered, r.flowed = true, reply.Received
	}
}

func (j *job) noteFailure(class mad.Class, err error) {
	var refusal mad.Status
	switch {
	case errors.As(err, &refusal) && refusal != mad.StatusBusy: // of one port, by a live node
		if class == mad.ClassPMA {
			j.answered, j.refused = true, true
		}
	case class != mad.ClassPMA:
		j.smpFailed = true
	default:
		if j.timeouts++; j.silent() {
			j.next = j.end
		}
	}
}

// silent tells a node that has stopped answering from one lost query.
func (j *job) silent() bool { return j.timeouts > 1 || j.timeouts == 1 && !j.answered }

func (r *round) take(job *job, q query, reply *mad.Reply) {
	item := &r.items[q.item]
	switch q.kind {
	case askWide:
		item.reading.takeWide(reply)
	case askNarrow:
		item.reading.takeNarrow(reply)
	case askPortInfo:
		*item.info = itemInfo{info: portInfoIn(reply), at: reply.Received}
		if job.mayRunFDR10 && !job.noSMPs && looksLikeQDR(&item.info.info) {
			request := mad.SMPGet(job.lid, mad.AttrVendorPortInfo, uint32(item.number))
			r.send(job, request, func(reply *mad.Reply, _ error) { // a refusal has no data, and means no FDR10
				item.info.fdr10 = fdr10In(reply)
				r.done(job)
			})
		}
	case askBaseInfo:
		job.extra.base, job.extra.hasBase = portInfoIn(reply), true
	case askDescription:
		text := reply.Data
		if reply.Class == mad.ClassSA {
			text = text[mad.NodeRecordDescriptionOffset:]
		}
		job.extra.description, job.extra.describedAt = mad.Description(text), reply.Received
	}
}

func portInfoIn(reply *mad.Reply) mad.PortInfo {
	if reply.Class == mad.ClassSA {
		return mad.PortInfo(reply.Data[mad.RecordInfoOffset:])
	}
	return mad.PortInfo(reply.Data)
}

// looksLikeQDR reports whether only the vendor can say if a link is FDR10.
func looksLikeQDR(info *mad.PortInfo) bool {
	return info.Link(mad.PortHasExtSpeeds).Speed == mad.QDR
}

// sendChecks asks who is where. Coming last, it sees what changed during the round.
func (r *round) sendChecks() {
	if r.checked {
		return
	}
	r.checked = true
	if r.watchLocal {
		r.ask(r.uplink.localPortInfo(), patience, r.takeLocalInfo)
	}
	for i := range r.checks {
		check := &r.checks[i]
		check.request.Tag = i
		r.ask(check.request, r.jobs[check.job].timeout, r.takeCheck)
	}
}

func (r *round) takeLocalInfo(reply *mad.Reply, err error) {
	if r.localErr = err; err != nil {
		return
	}
	r.localInfo, r.localInfoAt = mad.PortInfo(reply.Data), reply.Received
	if r.localMayRunFDR10 && looksLikeQDR(&r.localInfo) {
		request := mad.DirectedGet("", mad.AttrVendorPortInfo, uint32(r.uplink.FirstHop))
		r.ask(request, patience, func(reply *mad.Reply, _ error) { r.localFDR10 = fdr10In(reply) })
	}
}

func (r *round) takeCheck(reply *mad.Reply, err error) {
	check := &r.checks[reply.Tag]
	job := &r.jobs[check.job]
	switch {
	case errors.Is(err, mad.StatusNoRecords):
		check.outcome = differs
	case err != nil:
		check.outcome = timedOut
	case check.port != nil && showsPeer(reply, job.guid, job.lid, check.number),
		check.port == nil && (*mad.NodeInfo)(reply.Data).PortGUID() == job.guid:
		check.outcome = agrees
	default:
		check.outcome = differs
	}
}
