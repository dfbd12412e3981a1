package jobs

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"pmdaib/internal/analysis/ledger"
	"pmdaib/internal/fabric"
	"pmdaib/internal/job"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/serve/jobs"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/text/hostlist"
	"pmdaib/mad"
)

const (
	// settle is long enough for the totals of a job that has ended to be final.
	settle = 75 * time.Second
	// remembered is how long the scheduler lists a job after its end.
	remembered = 5 * time.Minute
	tolerance  = 0.02
)

// site is a fabric, its scheduler and a collector, on a clock that jumps whenever everything waits.
type site struct {
	*testing.T
	fabric *sim.Fabric
	*collector

	mu     sync.Mutex
	listed []*planted
	// hinder, if set, is called for each list, and may wait or fail.
	hinder func(context.Context) error
	asked  int
}

type collector struct {
	machine  *readtest.Machine
	watchers []*health.Watcher
	tracker  *jobs.Tracker
	logs     *observer.ObservedLogs
	stop     func()
}

// run gives a test a fabric of one generation: leaf1 to leaf3, each with four hosts and a link to each of two spines.
func run(t *testing.T, test func(*site)) {
	synctest.Test(t, func(t *testing.T) {
		f := modernTree()
		f.SetRoundTrip(200 * time.Microsecond)
		test(&site{T: t, fabric: f, collector: &collector{machine: readtest.NewMachine(t, f.Origin())}})
	})
}

func modernTree() *sim.Fabric {
	f := sim.Small()
	f.SetModel(sim.ModelNew)
	for _, port := range f.LinkedPorts() {
		port.SetOffer(mad.Offer{Widths: mad.WidthSet(mad.Width4x), Speeds: 1 << mad.HDR})
		port.SetLink(mad.Link{Width: mad.Width4x, Speed: mad.HDR})
	}
	return f
}

func (s *site) collect(lines ...string) { s.startCollector(s.collector, lines...) }

// startCollector gives it time for its first sweeps, and leaves the clock between two seconds.
func (s *site) startCollector(c *collector, lines ...string) {
	for i := range c.machine.Adapters {
		lines = append(lines, c.machine.FabricLine(i))
	}
	agent := c.machine.Start(lines...)
	var watchers []*health.Watcher
	for i, source := range agent.Collectors() {
		watchers = append(watchers, health.Watch(source, filepath.Join(c.machine.Dir, fmt.Sprint("findings", i)), zap.NewNop()))
	}
	core, logs := observer.New(zap.InfoLevel)
	tracker := jobs.Track(jobs.Options{List: s.list, Watchers: func() []*health.Watcher { return watchers }, Path: filepath.Join(c.machine.Dir, "jobs"), Log: zap.New(core)})
	c.watchers, c.tracker, c.logs = watchers, tracker, logs
	c.stop = sync.OnceFunc(func() {
		tracker.Close()
		for _, w := range watchers {
			w.Close()
		}
		agent.Stop()
	})
	s.Cleanup(c.stop)
	s.Cleanup(func() { assert.Empty(s, logs.FilterMessageSnippet("fault of the agent").All()) })
	time.Sleep(24*time.Second + 300*time.Millisecond)
}

func (s *site) list(ctx context.Context) (list []job.Job, _ error) {
	s.mu.Lock()
	s.asked++
	hinder := s.hinder
	s.mu.Unlock()
	if hinder != nil {
		if err := hinder(ctx); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.listed {
		if p.Running() || time.Since(p.End) < remembered {
			list = append(list, p.Job)
		}
	}
	return list, nil
}

func (s *site) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// planted is a job, and what its hosts truly sent and received.
type planted struct {
	job.Job
	site    *site
	ports   []*sim.Port
	flows   *sim.Flows
	in, out uint64
}

func (s *site) ports(nodes string) (ports []*sim.Port) {
	names, err := hostlist.Expand(nodes)
	require.NoError(s, err)
	for _, port := range s.fabric.Hosts() {
		if slices.Contains(names, fabric.HostName(port.Node.Name())) {
			ports = append(ports, port)
		}
	}
	return ports
}

// start starts a job in which each host sends a load to the next.
func (s *site) start(nodes string, load float64) *planted {
	return s.startWith(nodes, sim.Ring(load, s.ports(nodes)...))
}

func (s *site) startWith(nodes string, flows []sim.Flow) *planted {
	p := &planted{site: s, ports: s.ports(nodes)}
	p.in, p.out = p.totals()
	p.flows = s.fabric.StartFlows(flows...)
	s.locked(func() {
		number := uint32(4242)
		if len(s.listed) > 0 {
			number = s.listed[len(s.listed)-1].Number + 1
		}
		p.Job = job.Job{ID: fmt.Sprint(number), Number: number, User: "ada", Name: "train", Partition: "all", Nodes: nodes, Start: time.Now().Truncate(time.Second)}
		s.listed = append(s.listed, p)
	})
	return p
}

func (p *planted) totals() (in, out uint64) {
	for _, port := range p.ports {
		in, out = in+readtest.Truth(port, mad.RcvData), out+readtest.Truth(port, mad.XmitData)
	}
	return in, out
}

func (p *planted) end() {
	p.flows.Stop()
	in, out := p.totals()
	p.in, p.out = in-p.in, out-p.out
	p.site.locked(func() { p.End = time.Now().Truncate(time.Second) })
}

// forget ends the job, and takes it off the list at once.
func (p *planted) forget() {
	p.end()
	p.site.locked(func() { p.End = p.End.Add(-remembered) })
}

func (s *site) ask(question jobs.Question) *jobs.Answer {
	s.Helper()
	answer, err := s.tracker.Answer(s.Context(), question)
	require.NoError(s, err)
	return answer
}

func (s *site) record(p *planted) *job.Record {
	s.Helper()
	found := s.ask(jobs.Question{IDs: []string{p.ID}}).Jobs
	require.Len(s, found, 1)
	return found[0]
}

// expectTruth requires the final totals of a job to be whole and right.
func (s *site) expectTruth(p *planted) *job.Record {
	s.Helper()
	record := s.record(p)
	require.True(s, record.Final)
	require.NotZero(s, p.in)
	assert.InEpsilon(s, p.in, record.InBytes, tolerance, "into job %s", p.ID)
	assert.InEpsilon(s, p.out, record.OutBytes, tolerance, "out of job %s", p.ID)
	assert.InDelta(s, 1, record.Coverage(), 0.001)
	return record
}

func (s *site) entry(p *planted) *ledger.Entry {
	s.Helper()
	board, current := s.tracker.Board()
	require.True(s, current)
	i := slices.IndexFunc(board.Jobs, func(e *ledger.Entry) bool { return e.ID == p.ID })
	require.GreaterOrEqual(s, i, 0, "job %s is not on the board", p.ID)
	return board.Jobs[i]
}

func (s *site) health(p *planted) *health.Answer {
	s.Helper()
	answer, err := s.tracker.Health(s.Context(), s.watchers[0], jobs.HealthQuestion{Job: p.ID})
	require.NoError(s, err)
	return answer
}

func idsOf(records []*job.Record) (ids []string) {
	for _, record := range records {
		ids = append(ids, record.ID)
	}
	return ids
}
