package port

import (
	"context"
	"errors"
	"slices"
	"time"

	"pmdaib/mad"
)

// reservedAttribute is one that no performance agent implements. The mlx5 driver
// answers it, like every attribute it lacks, with PortCounters and status 0.
const reservedAttribute mad.Attribute = 0x00EF

// optionalSupport is what a node has shown of the attributes that no capability
// bit announces. A refusal stands, but silence only postpones the next query.
type optionalSupport struct {
	probed, answersAnything bool
	attributes              [3]struct {
		refused bool
		retry   backOff
	}
}

// Indexes of optionalSupport.attributes.
const (
	laneAttribute = iota
	rcvDetailAttribute
	discardDetailAttribute
)

// optionalJob reads the optional counters of one node, port by port.
type optionalJob struct {
	*contact
	support  optionalSupport
	rsFEC    bool
	wants    []Update
	extended []bool // whether each port has PortInfoExtended
	readings []optionalReading
}

// readOptional reads lanes and details ahead of the main round, so that their
// many small steps do not age the traffic counters.
func (p *Poller) readOptional(ctx context.Context, targets []Target) []optionalReading {
	var links []Target
	wanted := false
	for _, target := range targets {
		wanted = wanted || target.Want&(Lanes|Details) != 0
		if target.Want&Lanes != 0 && target.Port.role != Discovered {
			links = append(links, Target{target.Port, PortInfo})
		}
	}
	if !wanted {
		return nil
	}
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	if len(links) > 0 {
		p.runRound(ctx, links, Pace{}, nil)
	}
	jobs := p.planOptional(targets)
	eachConcurrently(len(jobs), func(i int) { jobs[i].run(ctx) })

	groups := make([][]optionalReading, len(jobs))
	for i, job := range jobs {
		groups[i] = job.readings
	}
	return slices.Concat(groups...)
}

func (p *Poller) planOptional(targets []Target) []*optionalJob {
	p.mu.Lock()
	defer p.mu.Unlock()
	var jobs []*optionalJob
	byNode := map[*Node]*optionalJob{}
	for _, target := range targets {
		port, node, want := target.Port, target.Port.Node, target.Want&(Lanes|Details)
		if port.Link.Speed < mad.FDR { // slower links have no such counters
			want &^= Lanes
		}
		if want == 0 || p.uplink == nil || !p.trusts(node) || !node.counting || !p.reachable(node) || node.optional.answersAnything {
			continue
		}
		job := byNode[node]
		if job == nil {
			job = &optionalJob{contact: p.contact(node, min(port.Timeout, patience)), support: node.optional, rsFEC: node.capabilities.Has(mad.PMARSFEC)}
			byNode[node], jobs = job, append(jobs, job)
		}
		if port.optional == nil {
			port.optional = &Optional{}
		}
		capabilities := node.portCaps
		if port.info != nil {
			capabilities = port.info.Base.Capabilities()
		}
		job.wants = append(job.wants, want)
		job.extended = append(job.extended, capabilities.Has(mad.PortHasInfoExtended))
		job.readings = append(job.readings, optionalReading{port: port, epoch: p.epoch, layout: port.optional.layout, lanes: port.Link.Width.Lanes()})
	}
	return jobs
}

func (j *optionalJob) run(ctx context.Context) {
	for i := range j.readings {
		r := &j.readings[i]
		if j.wants[i]&Lanes != 0 {
			j.readLanes(ctx, r, j.extended[i])
		}
		if j.wants[i]&Details != 0 {
			j.readDetails(ctx, r, rcvDetailAttribute, mad.RcvErrorDetails, RcvErrorDetails)
			j.readDetails(ctx, r, discardDetailAttribute, mad.XmitDiscardDetails, XmitDiscardDetails)
		}
	}
	believable := j.support.probed || !slices.ContainsFunc(j.readings, func(r optionalReading) bool { return r.have != 0 }) || j.probe(ctx)

	fell := false
	j.locked(func() {
		if j.epoch == j.poller.epoch {
			j.node.optional = j.support
		}
		for i := range j.readings {
			r := &j.readings[i]
			r.port.optional.layout = r.layout
			fell = fell || r.port.optional.fallsTo(r)
		}
	})
	if !believable || fell && !j.stillThere(ctx) {
		j.readings = nil
	}
}

// probe reports whether the node's answers to optional attributes can be believed.
func (j *optionalJob) probe(ctx context.Context) bool {
	_, err := j.ask(ctx, mad.PMAGet(j.lid, reservedAttribute, j.readings[0].port.Number))
	var refusal mad.Status
	// Silence passes too: the driver in question would have answered.
	honest := errors.As(err, &refusal) && refusal != mad.StatusBusy || errors.Is(err, mad.ErrTimeout)
	j.support.probed, j.support.answersAnything = honest || err == nil, err == nil
	return honest
}

// get reads an optional attribute, unless the node is known to lack it.
func (j *optionalJob) get(ctx context.Context, attribute int, layout *mad.Layout, number uint8) *mad.Reply {
	support, now := &j.support.attributes[attribute], time.Now()
	if support.refused || support.retry.waiting(now) {
		return nil
	}
	reply, err := j.ask(ctx, layout.Get(j.lid, number))
	var refusal mad.Status
	switch {
	case err == nil:
		support.retry = backOff{}
	case errors.As(err, &refusal):
		support.refused = refusal.Unsupported()
	case errors.Is(err, mad.ErrTimeout):
		support.retry.fail(now, lastRetry, lastSMPRetry)
	}
	return reply
}

func (j *optionalJob) readLanes(ctx context.Context, r *optionalReading, hasInfoExtended bool) {
	reply := j.get(ctx, laneAttribute, mad.ExtendedSpeeds, r.port.Number)
	if reply == nil {
		return
	}
	switch {
	case r.layout != nil:
	case !j.rsFEC || !hasInfoExtended:
		r.layout = mad.ExtendedSpeeds
	case !j.noSMPs:
		info, err := j.ask(ctx, mad.SMPGet(j.lid, mad.AttrPortInfoExtended, uint32(r.port.Number)))
		j.noSMPs = errors.Is(err, mad.ErrTimeout) // for the rest of this job
		if err == nil {
			if r.layout = mad.ExtendedSpeeds; mad.RunsRSFEC(info.Data) {
				r.layout = mad.ExtendedSpeedsRSFEC
			}
		}
	}
	r.takeLanes(reply)
}

func (j *optionalJob) readDetails(ctx context.Context, r *optionalReading, attribute int, layout *mad.Layout, first Extra) {
	reply := j.get(ctx, attribute, layout, r.port.Number)
	if reply == nil {
		return
	}
	r.take(reply.Data, layout.Fields, first)
	if r.detailsAt.sent == 0 {
		r.detailsAt.sent = instantOf(reply.Sent)
	}
	r.detailsAt.received = instantOf(reply.Received)
}
