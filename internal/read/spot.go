package read

import (
	"context"
	"slices"
	"time"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// A reading on the spot is made while a client waits. pmcd stamps a result when
// the agent replies, so the counters must be read last, and be read again if a
// straggler has let them age.
const (
	// HoldLimit is the longest that a request keeps pmcd, and so all its clients, waiting.
	HoldLimit = 950 * time.Millisecond
	// slowShare is the part of that time which slow nodes and optional counters may take.
	slowShare = 650 * time.Millisecond
	// maxCableChecks bounds the SA queries with which one fetch checks known cables.
	maxCableChecks = 32
)

// spotRead is one reading on the spot, through any number of pollers.
type spotRead struct {
	*core
	targets []target
	// patient waits for every node, where a fetch would go on without the slow ones.
	patient bool

	pollers []*poller
	nodes   int // of those pollers
	// since is when the reading began, and timedSince when the counters that age were asked for again, or 0.
	since, timedSince instant
	// busy is how long the fabric was being read, without the waits for stragglers.
	busy time.Duration
}

// read returns by the end of ctx.
func (s *spotRead) read(ctx context.Context) {
	for _, t := range s.targets {
		if p := t.port.node.poller; !slices.Contains(s.pollers, p) {
			s.pollers, s.nodes = append(s.pollers, p), s.nodes+len(p.nodes)
			p.measure()
		}
	}
	s.passEarly(ctx, patience, s.planPreparation())
	s.passEarly(ctx, never, s.planSlow())
	planned := s.now()
	first := s.pass(ctx, patience, s.planPrompt())
	switch {
	case first == nil:
	case slices.ContainsFunc(s.targets, func(t target) bool { return t.want.OfPeer() != 0 && t.port.watch.cable.movedAt > planned }):
		s.pass(ctx, patience, s.list(false, ^snapshot.OptionalData).jobs)
	case time.Since(first.began)-first.busy() > max(minSlow, first.busy()) && !s.patient:
		// Waiting has aged the readings by more than it takes to make them again. This time no straggler is waited for.
		s.timedSince = s.now()
		s.pass(ctx, first.busy(), s.list(false, snapshot.PerfData).jobs)
	}
}

// passEarly is a pass that leaves time for those that follow.
func (s *spotRead) passEarly(ctx context.Context, quiet time.Duration, jobs []job) {
	if deadline, limited := ctx.Deadline(); limited && len(jobs) > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(slowShare-HoldLimit))
		defer cancel()
	}
	s.pass(ctx, quiet, jobs)
}

// pass runs a round, until no prompt reply has come for so long. It returns nil without jobs.
func (s *spotRead) pass(ctx context.Context, quiet time.Duration, jobs []job) *flow {
	if len(jobs) == 0 {
		return nil
	}
	if s.patient {
		quiet = never
	}
	slices.SortStableFunc(jobs, func(a, b job) int { return visitOrder(a.node) - visitOrder(b.node) })
	r := &round{core: s.core, jobs: jobs, urgent: true}
	if s.timedSince != 0 {
		r.repeats = s.since
	}
	r.begin()
	if !r.wait(ctx, r.done, quiet) {
		r.abandon()
	}
	s.busy += r.flow.busy()
	return r.flow
}

// jobList gathers targets by node.
type jobList struct {
	jobs   []job
	byNode map[*node]int
}

func (l *jobList) add(t target) {
	n := t.port.node
	if t.want == 0 || t.want&n.overdue != 0 {
		return
	}
	j := l.jobOf(n)
	for i := range j.targets {
		if j.targets[i].port == t.port { // It is also another's neighbour.
			j.targets[i].want |= t.want
			return
		}
	}
	j.targets = append(j.targets, t)
}

func (l *jobList) jobOf(n *node) *job {
	i, listed := l.byNode[n]
	if !listed {
		i, l.byNode[n] = len(l.jobs), len(l.jobs)
		l.jobs = append(l.jobs, job{node: n})
	}
	return &l.jobs[i]
}

// planPreparation plans what takes many steps: the optional counters, and
// the search for the far ends of cables.
func (s *spotRead) planPreparation() []job {
	list := jobList{byNode: map[*node]int{}}
	for _, t := range s.targets {
		list.add(target{t.port, t.want & snapshot.OptionalData})
		if t.want.OfPeer() != 0 && !t.port.watch.cable.known && t.port.cableIsDue() {
			list.jobs = append(list.jobs, job{node: t.port.node, cable: t.port})
		}
	}
	return list.jobs
}

// list returns the jobs for some updates, of the slow nodes or of the others.
func (s *spotRead) list(slow bool, updates snapshot.Update) *jobList {
	list := jobList{byNode: map[*node]int{}}
	if nodes := min(len(s.targets), s.nodes) + 1; !slow {
		list = jobList{make([]job, 0, nodes), make(map[*node]int, nodes)}
	}
	add := func(port *port, want snapshot.Update) {
		port.node.judgeSpeed()
		if slow == (port.node.slow && !s.patient) {
			list.add(target{port, want & updates})
		}
	}
	for _, t := range s.targets {
		add(t.port, t.want.Own())
		if t.want.OfPeer() != 0 && t.port.watch.cable.known {
			add(t.port.watch.cable.peer, t.want.OfPeer())
		}
	}
	return &list
}

// planSlow leaves out a slow node whose queries cannot be answered in time.
func (s *spotRead) planSlow() (jobs []job) {
	for _, j := range s.list(true, ^snapshot.OptionalData).jobs {
		const beforeAndAfter = 2 // its capabilities or its sum, and its GUID
		roundTrips := beforeAndAfter + len(j.targets)/mad.QueriesPerNode
		if j.node.roundTrip()*time.Duration(roundTrips) < slowShare {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func (s *spotRead) planPrompt() []job {
	list, checks := s.list(false, ^snapshot.OptionalData), 0
	for _, p := range s.pollers {
		if p.local != nil && p.local.overdue == 0 && !p.local.slow && len(list.jobs) > 0 {
			list.jobOf(p.local) // A new SM shows there first.
		}
	}
	for _, t := range s.targets {
		if t.want.OfPeer() != 0 && checks < maxCableChecks && t.port.watch.cable.checkedAt < s.since && t.port.cableIsDue() {
			list.jobs = append(list.jobs, job{node: t.port.node, cable: t.port})
			checks++
		}
	}
	return list.jobs
}

// sample fills in what has been read of a port.
func (s *spotRead) sample(p *port, sample *snapshot.Sample) {
	*sample = snapshot.Sample{Optional: p.optional.snapshot()}
	p.describe(&sample.Port)
	p.totals.describe(s.since, 0, &sample.Counters)
	sample.Groups, sample.Tick = p.optional.readSince(s.since), p.node.tick()
	if n := p.node; n != nil {
		sample.Read &= p.totals.readSince(s.timedSince) | ^snapshot.Timed
		sample.NodeGUID, sample.NodeType, sample.NodeName, sample.Named = n.nodeGUID, n.nodeType, n.name, n.namedAt >= s.since
	}
	if w := p.watch; w != nil {
		sample.Selection, sample.Overrun, sample.WaitClears = w.selection, w.overrun, w.waitClears
		sample.Plane = w.plane
		if p.awaitsRecord() {
			sample.Known, sample.Read, sample.Groups, sample.FlapsKnown = 0, 0, 0, false
		}
		w.served = w.served || sample.Known != 0 || sample.Groups != 0 || sample.FlapsKnown
		if w.infoAt >= s.since {
			sample.Info = new(w.info)
		}
	}
}
