package read

import (
	"context"
	"maps"
	"slices"
	"time"

	"pmdaib/internal/config"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// startUp is how long after a collector's start a request waits for its first
// sweep, so that a small fabric has its ports in the very first reply.
const startUp = 3 * time.Second

// Session is one request's use of the monitor.
type Session struct {
	monitor *Monitor
}

// Serve lends the monitor to a request. Others wait meanwhile, so it is to end
// within [HoldLimit]. Nothing of the session may be kept afterwards.
func (m *Monitor) Serve(request func(Session)) {
	m.turn.Lock()
	defer m.turn.Unlock()
	m.rescanIfDue()
	m.locked(m.noteSources)
	request(Session{m})
}

// Host returns the devices, and the local or configured ports.
func (s Session) Host() *snapshot.Host { return &s.monitor.host }

// Agent returns the counts of the agent's work so far.
func (s Session) Agent() (agent snapshot.Agent) {
	m := s.monitor
	m.locked(func() { agent = m.work })
	for _, u := range m.uplinks {
		if u.uplink != nil {
			agent.Stats = addStats(agent.Stats, u.uplink.Stats())
		}
	}
	problems := map[string]bool{} // Every collector reads the same files.
	for _, c := range m.Collectors() {
		for _, problem := range c.Snapshot().Problems {
			problems[problem] = true
		}
	}
	agent.ConfigProblems = len(problems) + len(m.portKeys.Problems())
	return agent
}

// SetHiwat changes the value past which a narrow counter is cleared.
func (s Session) SetHiwat(counter mad.Counter, value uint32) {
	s.monitor.changeRules(func() { s.monitor.work.Hiwat[counter] = value })
}

// SetTimeout changes the longest wait for a reply about one of Host's ports.
func (s Session) SetTimeout(index int, timeout time.Duration) {
	p := s.monitor.ports[index]
	p.Timeout = timeout
	s.monitor.locked(func() { p.state.watch.timeout = timeout })
}

// AcceptLoss records that the link of one of Host's ports is not expected back.
func (s Session) AcceptLoss(index int) {
	p := s.monitor.ports[index]
	s.monitor.locked(func() { p.state.Expected = p.state.State > mad.StateDown })
	s.monitor.unsaved.Send()
	s.monitor.relist = s.monitor.relist || p.lost
}

// Fabrics returns the newest snapshot of each. Just after the start it waits for their first sweeps.
func (s Session) Fabrics(ctx context.Context) (fabrics []*snapshot.Fabric) {
	for _, c := range s.monitor.Collectors() {
		if until := c.created.Add(startUp); c.uplink != nil && time.Now().Before(until) {
			c.ready.Wait(ctx, until)
		}
		fabrics = append(fabrics, c.Snapshot())
	}
	return fabrics
}

// AcceptBaseline is [Collector.AcceptBaseline] for one of Fabrics.
func (s Session) AcceptBaseline(ctx context.Context, via config.Via) error {
	return s.monitor.uplinks[via].collector.AcceptBaseline(ctx)
}

// Departed forgets the clients of a connection.
func (m *Monitor) Departed(connection int32) {
	m.turn.Lock()
	defer m.turn.Unlock()
	for _, c := range m.Collectors() {
		maps.DeleteFunc(c.clients, func(client snapshot.Client, _ *ways) bool { return client.Connection == connection })
	}
}

// Read reads the ports, and with them any sysfs values that have been wanted.
// The counters come last, so that nothing slow can age them.
func (s Session) Read(ctx context.Context, request *snapshot.Request) {
	m, anyOnTheSpot := s.monitor, len(request.Ports) > 0
	if request.Adapters != nil {
		m.readAdapters(ctx, request.Adapters)
	}
	var fabrics []fabricRead
	for i := range request.Fabrics {
		fabrics = append(fabrics, m.uplinks[request.Fabrics[i].From.Via].collector.chooseWays(request.Client, &request.Fabrics[i]))
		anyOnTheSpot = anyOnTheSpot || len(fabrics[i].onTheSpot) > 0
	}
	m.source.Read()
	if anyOnTheSpot {
		m.locked(func() { m.readOnTheSpot(ctx, request, fabrics) })
	}
	for _, read := range fabrics {
		read.deliverRest()
	}
}

func (m *Monitor) readOnTheSpot(ctx context.Context, request *snapshot.Request, fabrics []fabricRead) {
	spot, needs := &spotRead{core: m.core, targets: make([]target, 0, len(request.Ports))}, request.Needs
	for _, read := range fabrics {
		read.addTargets(ctx, spot)
	}
	var unpolled, local []*hostPort
	for _, index := range request.Ports {
		switch p := m.ports[index]; {
		case p.lost:
		case !p.polled():
			unpolled = append(unpolled, p)
		case p.Local != nil: // sysfs has its name.
			spot.targets, local = append(spot.targets, target{p.state, needs.Update &^ snapshot.Name}), append(local, p)
		default:
			spot.targets = append(spot.targets, target{p.state, needs.Update})
		}
	}
	spot.since = m.now()
	m.readSysfs(unpolled, needs)
	filesTook := m.now() - spot.since
	spot.read(ctx)

	// The files are read again only if the wait for the fabric has aged them by more than that takes.
	if m.now()-spot.since < max(minSlow, 3*filesTook) || ctx.Err() != nil {
		unpolled = nil
	}
	// A local port that ignored the SMP, or is planarized, has its link from sysfs too.
	lacksInfo := func(p *hostPort) bool {
		return needs.Update&snapshot.PortInfo != 0 && p.Local != nil && p.state.watch.infoAt < spot.since
	}
	for _, p := range local {
		if lacksInfo(p) {
			wantStatus(&p.Local.Status)
		}
	}
	m.readSysfs(append(unpolled, slices.DeleteFunc(local, func(p *hostPort) bool { return !p.needsFiles(spot.since) })...), needs)
	m.noteSources()
	for i, index := range request.Ports {
		p, sample := m.ports[index], &request.Samples[i]
		hasSysfsLink := lacksInfo(p) && m.takeSysfsLink(p)
		spot.sample(p.state, sample)
		if needs.Update.OfPeer() != 0 {
			spot.sampleFar(p.state, sample)
		}
		sample.Instance, sample.StateKnown, sample.Best = p.Instance, p.lost || hasSysfsLink || sample.Info != nil, mad.Link{}
		if far := sample.Far; sample.Info != nil && far != nil && far.Info != nil {
			sample.Best = sample.Info.Offer().Best(far.Info.Offer())
		}
	}
	for _, read := range fabrics {
		read.deliverSpot(spot)
	}
}
