package pmda

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/pcp/pdu"
)

// Client identifies a series of fetches, for as long as its slot is occupied.
type Client struct {
	Slot    int32 // pmcd's number for the connection; reused after [Handler.Departed]
	Context int32 // the client's own number for one of its contexts
}

// FetchRequest says who wants which values.
type FetchRequest struct {
	Client  Client
	PMIDs   []PMID // may hold repeats, and metrics that do not exist
	Profile Profile
}

// Result collects the values of a fetch, straight into the reply:
//
//	for _, id := range request.PMIDs {
//		result.Begin(id)
//		result.Uint64(instance, value)
//	}
//
// Leave an instance out to say that it has no value. A value whose type is not
// that of the metric's Desc fails the metric with ErrType.
type Result struct {
	reply   *reply
	handler Handler
	pending []PMID // requested, and not yet begun

	start     int              // of the current value set in reply.head, or 0
	accepts   speed.MetricType // noType when values are to be ignored
	tailStart int              // where the current set's blocks start
}

const (
	noType speed.MetricType = -1

	resultHeaderSize = pdu.HeaderSize + 12 // time and number of sets
	emptySetSize     = 8                   // PMID and count
	setHeaderSize    = 12                  // PMID, count and format
	wideBlockSize    = 12                  // header and value
	pairSize         = 8                   // instance, and value or offset
)

func (c *Conn) answerFetch(request pdu.PDU) error {
	d := pdu.NewDecoder(request.Body)
	c.fetch.Client = Client{Slot: request.From, Context: d.Int32()}
	d.Bytes(8) // a time that nothing uses
	c.fetch.PMIDs = c.fetch.PMIDs[:0]
	count := d.Count(4)
	for range count {
		c.fetch.PMIDs = append(c.fetch.PMIDs, PMID(d.Uint32()))
	}
	if err := d.Err(); err != nil {
		return err
	}
	if c.fetch.Profile.unusable {
		return ErrProfile
	}
	// The time must be zero: pmcd stamps the result itself, and reads this field as flags of changed state.
	c.reply.begin(pdu.Result, 0, 0, uint32(count))
	// The result gets a copy of the list, which the handler is free to sort.
	c.requested = append(c.requested[:0], c.fetch.PMIDs...)
	c.result = Result{reply: &c.reply, handler: c.handler, pending: c.requested, accepts: noType}
	if err := c.handler.Fetch(&c.fetch, &c.result); err != nil {
		return err
	}
	c.result.finish()
	return nil
}

// Begin starts the values of a metric. Metrics must be begun in the order of
// the request: those passed over get no values, and the values of one that is
// not among the rest are ignored. A metric without a Desc fails by itself.
func (r *Result) Begin(id PMID) {
	r.endSet()
	for i, pending := range r.pending {
		if pending == id {
			for range i {
				r.beginSet()
				r.endSet()
			}
			r.beginSet()
			return
		}
	}
}

// Reserve makes room for so many more 64-bit values. It only spares a large
// reply the copying, and the memory, of growing step by step.
func (r *Result) Reserve(values int) {
	r.reply.head, r.reply.tail = slices.Grow(r.reply.head, values*pairSize+len(r.pending)*setHeaderSize), slices.Grow(r.reply.tail, values*wideBlockSize)
}

// Fail gives the client an error in place of the current metric's values.
func (r *Result) Fail(err error) {
	if r.start == 0 {
		return
	}
	r.reply.head = r.reply.head[:r.start+emptySetSize]
	r.reply.head.Set(r.start+4, uint32(codeFor(err)))
	r.reply.tail = r.reply.tail[:r.tailStart]
	r.start, r.accepts = 0, noType
}

// Int32 adds a value to the current metric.
func (r *Result) Int32(instance, value int32) { r.pair(speed.Int32Type, instance, uint32(value)) }

// Uint32 adds a value to the current metric.
func (r *Result) Uint32(instance int32, value uint32) { r.pair(speed.Uint32Type, instance, value) }

// Int64 adds a value to the current metric.
func (r *Result) Int64(instance int32, value int64) { r.wide(speed.Int64Type, instance, uint64(value)) }

// Uint64 adds a value to the current metric.
func (r *Result) Uint64(instance int32, value uint64) { r.wide(speed.Uint64Type, instance, value) }

// Double adds a value to the current metric.
func (r *Result) Double(instance int32, value float64) {
	r.wide(speed.DoubleType, instance, math.Float64bits(value))
}

// Float adds a value to the current metric.
func (r *Result) Float(instance int32, value float32) {
	if r.pointToTail(speed.FloatType, instance) {
		r.reply.tail.Words(pdu.BlockHeader(speed.FloatType, 4), math.Float32bits(value))
	}
}

// String adds a value to the current metric. One of 16 MiB fails the metric.
func (r *Result) String(instance int32, value string) {
	size := len(value) + 1
	if 4+size > pdu.MaxBlock {
		r.Fail(ErrTooBig)
	} else if r.pointToTail(speed.StringType, instance) {
		r.reply.tail.Words(pdu.BlockHeader(speed.StringType, size))
		r.reply.tail.Padded(value, 1)
	}
}

func (r *Result) wide(t speed.MetricType, instance int32, bits uint64) {
	if r.pointToTail(t, instance) {
		block := r.reply.tail.Extend(wideBlockSize)
		binary.BigEndian.PutUint32(block, pdu.BlockHeader(t, 8))
		binary.BigEndian.PutUint64(block[4:], bits)
	}
}

// pointToTail adds the pair for a block about to be added. Its offset counts
// from the tail's start until finish knows where that is.
func (r *Result) pointToTail(t speed.MetricType, instance int32) bool {
	return r.pair(t, instance, uint32(len(r.reply.tail)/4))
}

func (r *Result) pair(t speed.MetricType, instance int32, word uint32) bool {
	if t != r.accepts {
		r.Fail(ErrType)
		return false
	}
	binary.BigEndian.PutUint64(r.reply.head.Extend(pairSize), uint64(instance)<<32|uint64(word))
	return true
}

func (r *Result) beginSet() {
	id := r.pending[0]
	r.pending = r.pending[1:]
	desc, err := r.handler.Desc(id)
	r.start, r.tailStart, r.accepts = len(r.reply.head), len(r.reply.tail), desc.Type
	r.reply.head.Words(uint32(id), 0, pdu.Format(desc.Type))
	if err != nil {
		r.Fail(err)
	}
}

func (r *Result) endSet() {
	if r.start == 0 {
		return
	}
	head := &r.reply.head
	if count := (len(*head) - r.start - setHeaderSize) / pairSize; count > 0 {
		head.Set(r.start+4, uint32(count))
	} else {
		*head = (*head)[:r.start+emptySetSize]
	}
	r.start, r.accepts = 0, noType
}

// finish adds the sets that are still owed, and makes block offsets absolute.
func (r *Result) finish() {
	for r.endSet(); len(r.pending) > 0; r.endSet() {
		r.beginSet()
	}
	head := r.reply.head
	tailOffset := uint32(len(head) / 4)
	for at := resultHeaderSize; at < len(head); {
		count := int(int32(head.Get(at + 4)))
		if count <= 0 {
			at += emptySetSize
			continue
		}
		end := at + setHeaderSize + count*pairSize
		if head.Get(at+8) == pdu.InBlock {
			for word := at + setHeaderSize + 4; word < end; word += pairSize {
				head.Set(word, head.Get(word)+tailOffset)
			}
		}
		at = end
	}
}
