package port

import (
	"slices"
	"time"

	"pmdaib/mad"
)

// maxCableChecks bounds the SA queries of one round.
const maxCableChecks = 32

// round is one pass over some ports. Its readings are held back until all are
// in, because one surprise can show that the plausible ones are wrong too.
//
// It is planned and committed with the mutex held. In between, callbacks touch
// only the round.
type round struct {
	uplink  *Uplink
	batch   *mad.Batch
	onReply mad.Callback
	epoch   uint32
	spread  time.Duration
	sweep   bool

	jobs      []job
	items     []item
	queries   []query
	checks    []check
	ungrouped []itemRef
	surging   []*job

	watchLocal       bool
	localInfo        mad.PortInfo
	localInfoAt      time.Time
	localFDR10       fdr10
	localErr         error
	localMayRunFDR10 bool

	nextJob, outstanding int
	pausing, checked     bool
	started, flowed      time.Time
}

// job is a round's work on one node.
type job struct {
	node        *Node
	guid        mad.GUID
	lid         mad.LID
	sources     sources
	timeout     time.Duration
	isSwitch    bool
	noSMPs      bool
	mayRunFDR10 bool

	firstItem, itemCount int32
	next, end            int32 // in round.queries
	afterSum             int32 // the queries from here on wait for the sum
	open                 int8

	sum       sumState
	extra     *jobExtra
	answered  bool // by its PMA
	timeouts  int8
	smpFailed bool
	surge     float32
	refused   bool // a query that its capabilities promise
	vouched   bool // by a spot check
	slow      bool
	rejected  bool // its readings are not to be believed
}

// jobExtra holds the results that a plain counter sweep has no use for.
type jobExtra struct {
	base        mad.PortInfo
	hasBase     bool
	description string
	describedAt time.Time
}

// item is a round's work on one port.
type item struct {
	port    *Port
	number  uint8
	want    Update
	reading reading
	info    *itemInfo
	dropped bool
}

type itemInfo struct {
	info  mad.PortInfo
	at    time.Time
	fdr10 fdr10
}

// fdr10 is what only the vendor's PortInfo tells.
type fdr10 struct {
	enabled, active bool
}

func fdr10In(reply *mad.Reply) fdr10 {
	return fdr10{mad.VendorSpeedEnabled.Get(reply.Data)&1 != 0, mad.RunsFDR10(reply.Data)}
}

type itemRef struct {
	port *Port
	want Update
}

// jobRef is valid while round is the poller's latest.
type jobRef struct {
	round uint64
	index int32
}

type queryKind uint8

const (
	askWide queryKind = iota
	askNarrow
	askSum
	askPortInfo
	askBaseInfo
	askDescription
)

type query struct {
	job, item int32
	kind      queryKind
}

// check is a question about who is where, asked as the last readings go out.
type check struct {
	request mad.Request
	job     int32 // the node that the answer is about
	port    *Port // the near end of a cable; nil in a spot check
	peer    *Port
	number  uint8 // of the peer
	outcome checkOutcome
}

type checkOutcome uint8

const (
	unanswered checkOutcome = iota
	agrees
	differs
	timedOut
)

// plan lays out a round. It reuses an earlier one's memory, so that a steady
// sweep allocates next to nothing.
func (p *Poller) plan(targets []Target, pace Pace) *round {
	r := p.takeRound(len(targets))
	r.ungrouped, r.queries = slices.Grow(r.ungrouped, len(targets)), slices.Grow(r.queries, 2*len(targets))
	r.epoch, r.spread, r.sweep = p.epoch, pace.Spread, pace.Sweep
	p.rounds++
	now := time.Now()

	if local := p.nodes[p.uplink.GUID]; local == nil || !local.RefusesSMPs() {
		r.watchLocal = !p.localSMPBan.waiting(now)
		r.localMayRunFDR10 = local != nil && local.info.MayRunFDR10()
	}
	for _, target := range targets {
		port, want := target.Port, target.Want.own()
		if want&(Lanes|Details) != 0 {
			want |= Traffic // which vouches for them, as they have no plausible range
		}
		p.include(r, port, want, pace)
		if peer := port.Peer(); peer != nil && p.subnet.up && p.include(r, peer, target.Want.ofPeer(), pace) && len(r.checks) < maxCableChecks {
			if request, due := p.cableCheck(port, now); due {
				r.checks = append(r.checks, check{request: request, job: peer.Node.job.index, port: port, peer: peer, number: peer.Number})
			}
		}
	}
	r.groupItems()
	for j := range r.jobs {
		r.planQueries(int32(j), now)
	}
	p.planSpotChecks(r, pace.SpotChecks)
	return r
}

// include adds a port to the round if its node can be asked.
func (p *Poller) include(r *round, port *Port, want Update, pace Pace) bool {
	node := port.Node
	if !node.counting {
		want &^= PerfData
	}
	if node.local && port.Number == p.uplink.Number {
		want &^= PortInfo // every round reads it
	}
	if want&(PerfData|PortInfo|Name) == 0 || !p.trusts(node) || !p.reachable(node) || pace.SkipSlow && node.slow {
		return false
	}
	if node.job.round != p.rounds {
		node.job = jobRef{p.rounds, int32(len(r.jobs))}
		r.jobs = append(r.jobs, job{
			node: node, guid: node.GUID, lid: node.lid, sources: node.sources,
			isSwitch: node.isSwitch(), noSMPs: node.RefusesSMPs(), mayRunFDR10: node.info.MayRunFDR10(),
		})
	}
	job := &r.jobs[node.job.index]
	job.itemCount++
	job.timeout = max(job.timeout, node.patience(port.Timeout))
	r.ungrouped = append(r.ungrouped, itemRef{port, want})
	return true
}

// groupItems puts each node's ports side by side.
func (r *round) groupItems() {
	var first int32
	for j := range r.jobs {
		job := &r.jobs[j]
		job.firstItem, first, job.itemCount = first, first+job.itemCount, 0
	}
	r.items = slices.Grow(r.items, len(r.ungrouped))[:len(r.ungrouped)]
	for _, ref := range r.ungrouped {
		job := &r.jobs[ref.port.Node.job.index]
		r.items[job.firstItem+job.itemCount] = item{port: ref.port, number: ref.port.Number, want: ref.want}
		job.itemCount++
	}
}

func (r *round) itemsOf(job *job) []item { return r.items[job.firstItem:][:job.itemCount] }

func (r *round) planQueries(j int32, now time.Time) {
	job := &r.jobs[j]
	items := r.itemsOf(job)
	add := func(kind queryKind, i int) { r.queries = append(r.queries, query{j, job.firstItem + int32(i), kind}) }
	addNarrow := func() {
		for i := range items {
			if narrow, _ := job.sources.needs(items[i].want); narrow {
				add(askNarrow, i)
			}
		}
	}

	job.next = int32(len(r.queries))
	if job.sum = planSum(job, items, now); job.sum.used {
		add(askSum, 0)
	} else {
		addNarrow()
	}
	var wanted Update
	for i := range items {
		item := &items[i]
		wanted |= item.want
		if _, wide := job.sources.needs(item.want); wide {
			add(askWide, i)
		}
		if item.want&PortInfo != 0 {
			item.info = &itemInfo{}
			add(askPortInfo, i)
		}
	}
	if wanted&(PortInfo|Name) != 0 {
		job.extra = &jobExtra{}
	}
	if wanted&PortInfo != 0 && job.isSwitch {
		add(askBaseInfo, 0)
	}
	if wanted&Name != 0 {
		add(askDescription, 0)
	}
	if job.afterSum = int32(len(r.queries)); job.sum.used {
		addNarrow()
	}
	job.end = int32(len(r.queries))
}

func (p *Poller) planSpotChecks(r *round, count int) {
	for range min(count, len(r.jobs)) {
		p.spotCursor = (p.spotCursor + 1) % len(r.jobs)
		if job := &r.jobs[p.spotCursor]; !job.node.local && !job.noSMPs {
			r.checks = append(r.checks, check{request: mad.SMPGet(job.lid, mad.AttrNodeInfo, 0), job: int32(p.spotCursor)})
		}
	}
}

// takeRound returns a spare round of about the right size, so that a
// small refresh leaves a sweep's memory for the sweep.
func (p *Poller) takeRound(size int) *round {
	best := -1
	for i, r := range p.spare {
		if fits := cap(r.items) >= size/2 && cap(r.items) <= 8*size+64; fits && r.uplink == p.uplink {
			best = i
		}
	}
	if best < 0 {
		r := &round{uplink: p.uplink, batch: p.uplink.Client.NewBatch()}
		r.onReply = r.handle
		return r
	}
	r := p.spare[best]
	p.spare = slices.Delete(p.spare, best, best+1)
	return r
}

// recycle keeps a round's memory, unless its batch was abandoned.
func (p *Poller) recycle(r *round, finished bool) {
	const maxSpare = 3
	if !finished {
		return
	}
	*r = round{
		uplink: r.uplink, batch: r.batch, onReply: r.onReply,
		jobs: r.jobs[:0], items: r.items[:0], queries: r.queries[:0], checks: r.checks[:0], ungrouped: r.ungrouped[:0], surging: r.surging[:0],
	}
	if p.spare = append(p.spare, r); len(p.spare) > maxSpare {
		p.spare = slices.Delete(p.spare, 0, 1)
	}
}
