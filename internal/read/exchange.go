package read

import (
	"cmp"
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// query is one request of an exchange. item is nil if it is about the whole node.
type query struct {
	attribute *attribute
	item      *item
}

// exchanger is the part of a visit that sends a list of queries to its node.
type exchanger struct {
	// queries may grow during the exchange, as one answer leads to the next question.
	queries    []query
	next, open int
	// answered says that the node's performance agent has replied in this exchange.
	answered bool
	timeouts int

	client  *mad.Client // that batch belongs to
	batch   *mad.Batch
	onReply mad.Callback
}

func (v *visit) plan(a *attribute, it *item) { v.queries = append(v.queries, query{a, it}) }

// silent tells a node that has stopped answering from one lost query.
func (v *visit) silent() bool { return v.timeouts > 1 || v.timeouts == 1 && !v.answered }

// exchange sends the planned queries and hands each answer to its attribute.
// It fails only if the core is closing.
func (v *visit) exchange() error {
	if v.client != v.uplink.Client {
		v.client, v.batch, v.onReply = v.uplink.Client, v.uplink.NewBatch(), v.handle
	}
	v.next, v.open, v.answered, v.timeouts = 0, 0, false, 0
	var err error
	v.unlocked(func() {
		v.advance()
		err = v.batch.Wait(v.ctx)
	})
	return err
}

// advance hands the client a few queries at a time, so that the rest can be
// spared if the node turns out to be silent. In a large round a node gets only
// one until it has answered, so that each dead node ties up just one place.
// In the background the FEC blocks can wait, and leave the node's other places to fetches.
func (v *visit) advance() {
	for v.next < len(v.queries) && !v.silent() {
		oneAtATime := v.wanted&snapshot.OnlyBlocks != 0
		if v.round != nil {
			oneAtATime = !v.answered && v.round.large
		}
		if v.open >= mad.QueriesPerNode || v.open > 0 && oneAtATime {
			return
		}
		q := v.queries[v.next]
		request := v.prepare(q.attribute.request(v, q.item))
		request.Tag = v.next
		v.next++
		if v.spared(q.attribute, request.Class) {
			continue
		}
		v.open++
		v.batch.Go(request, v.onReply)
	}
}

// spared reports whether an earlier failure has shown a query to be in vain.
func (v *visit) spared(a *attribute, class mad.Class) bool {
	return class != mad.ClassPMA && v.smpFailure != nil || !v.support.allows(a.optional)
}

func (v *visit) prepare(request mad.Request) mad.Request {
	// A visit's few SMPs go ahead of those of a discovery. A slow node would tie up the places that are kept for that.
	request.Timeout, request.Urgent = v.timeout, !v.slow && (v.round != nil && v.round.urgent || request.Class.IsSMP())
	request.To = v.node.guid
	if request.Class == mad.ClassPMA {
		request.SL = v.level
	}
	return request
}

func (v *visit) handle(reply *mad.Reply, err error) {
	q := v.queries[reply.Tag]
	v.open--
	if err == nil {
		v.noteReply(reply)
		q.attribute.take(v, q.item, reply)
	} else {
		v.noteFailure(q, reply.Class, err)
	}
	v.advance()
}

func (v *visit) noteReply(reply *mad.Reply) {
	roundTrip := reply.Received.Sub(reply.Sent)
	switch {
	case reply.Class == mad.ClassPMA:
		v.answered, v.shortestQuery = true, shorter(v.shortestQuery, roundTrip)
	case reply.Class.IsSMP():
		v.shortestSMP = shorter(v.shortestSMP, roundTrip)
	}
	if at := v.windowOf(reply); reply.Class != mad.ClassDirectedSMP {
		v.lastByLID = window{max(v.lastByLID.sent, at.sent), max(v.lastByLID.received, at.received)}
	}
	if v.round != nil {
		v.round.flow.note(reply.Received, roundTrip)
	}
}

// shorter takes 0 for no round trip yet, and so never returns it.
func shorter(soFar, roundTrip time.Duration) time.Duration {
	return max(min(cmp.Or(soFar, roundTrip), roundTrip), time.Nanosecond)
}

func (v *visit) noteFailure(q query, class mad.Class, err error) {
	switch refused := mad.IsRefusal(err); {
	case q.attribute.optional != notOptional:
		v.noteOptionalFailure(q.attribute.optional, err)
	case class != mad.ClassPMA && !refused:
		v.smpFailure = err
	case class != mad.ClassPMA: // The node has no such port.
	case refused:
		v.answered, v.refused = true, v.refused || q.attribute.otherwise == nil
	default:
		v.timeouts++
	}
	if q.attribute.otherwise != nil {
		q.attribute.otherwise(v)
	}
}

// ask exchanges one request.
func (v *visit) ask(request mad.Request) (*mad.Reply, error) {
	reply, err := v.do(v.uplink, v.prepare(request))
	if err == nil {
		v.noteReply(reply)
	}
	return reply, err
}
