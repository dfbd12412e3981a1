package findings

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/job"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/serve/jobs"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/internal/text/hostlist"
	"pmdaib/mad"
)

// TestSoakWithEverythingOn has one collector read diagnostics and lanes, follow jobs and keep its
// stores, through round after round of faults. With PMDAIB_SOAK it does so for a simulated month.
func TestSoakWithEverythingOn(t *testing.T) {
	testenv.Slow(t)
	shifts := 2
	if os.Getenv("PMDAIB_SOAK") != "" {
		shifts = int(30 * day / shift)
	}
	run(t, "", fatTree(30), func(s *site) {
		// A hung node is asked for its lanes first, and may be in the middle of a diagnostic visit. Each takes one more timeout.
		p := &planter{site: s, within: promptly + 2*mad.DefaultTimeout, random: rand.New(rand.NewPCG(3, 0))}
		m := &month{planter: p, faults: map[string]int{}}
		s.fabric.SetOpticalNoise(1)
		m.live(1)
		m.live(shifts - 1)
		require.Greater(s, m.wholeJobs, m.lastJob/2, "too few jobs had whole totals for the checks to mean much")
		s.Logf("%d findings, of which planted: %v; %d jobs, %d with whole totals, the worst %.2f%% off", m.findings, m.faults, m.lastJob, m.wholeJobs, 100*m.worstJob)
	})
}

// shift is the time from one round of the slow faults to the next.
const shift = 8 * time.Hour

type month struct {
	*planter
	faults   map[string]int
	findings int

	tracker            *jobs.Tracker
	lastJob, wholeJobs int
	worstJob           float64
	mu                 sync.Mutex
	listed             []job.Job
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// live starts the collector, or starts it again, and runs it for some shifts.
func (m *month) live(shifts int) {
	m.collect("diagnostics = 5m", "fabric_lanes = on")
	c, began := m.collectors[0], time.Now()
	m.tracker = jobs.Track(jobs.Options{
		List: m.list, Watchers: func() []*health.Watcher { return []*health.Watcher{c.Watcher} },
		Path: filepath.Join(c.machine.Dir, "jobs"), Log: zap.NewNop(),
	})
	defer m.tracker.Close()
	time.Sleep(reading)
	m.expect()
	var firstHeap uint64
	for range shifts {
		c.Logs.TakeAll()
		c.findingsLog.TakeAll()
		m.workShift()
		heap := liveHeap()
		firstHeap = cmp.Or(firstHeap, heap)
		require.Less(m, heap, 2*firstHeap)
	}
	m.findings += m.opened()
	require.Len(m, m.ask(health.Question{Since: began}).Findings, m.opened(), "the history has each finding once")
}

func (m *month) workShift() {
	began, before := time.Now(), m.opened()
	for _, episode := range []func(){m.overheat, m.dimLane, m.congest} {
		episode()
		time.Sleep(3 * reading)
		m.expect()
	}
	require.Equal(m, before+3, m.opened())
	for time.Since(began) < shift {
		m.withJob(func() { m.round(m.faults) })
	}
}

func (m *month) hosts() []*sim.Port {
	return slices.DeleteFunc(m.fabric.Hosts(), func(p *sim.Port) bool { return p == m.fabric.Origin() })
}

func (m *month) overheat() {
	hot := pick(m.random, m.hosts()).Peer().Node
	hot.SetTemperature(sim.ChipLimit + 1)
	time.Sleep(reading)
	m.expect(nodeID(finding.SwitchHealth, hot))
	hot.SetTemperature(50)
}

// dimLane ends with a new cable, whose record must start clean.
func (m *month) dimLane() {
	port := pick(m.random, m.hosts())
	replace := func() { port.SetCable(sim.Cable{Kind: sim.AOC, Serial: fmt.Sprint("S", m.random.Uint32())}) }
	replace()
	time.Sleep(settled)
	port.DimLane(m.random.IntN(4), 4, 0)
	time.Sleep(3 * reading)
	m.expect(linkID(finding.Optics, port))
	replace()
}

func (m *month) congest() {
	leaf := pick(m.random, m.hosts()).Peer().Node
	hosts := slices.DeleteFunc(m.hosts(), func(p *sim.Port) bool { return p.Peer().Node != leaf })
	m.random.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	m.fabric.SetLoad(0)
	flows := m.fabric.StartFlows(sim.Incast(hosts[0], hosts[1:4]...)...)
	time.Sleep(5 * sweep)
	m.expect(linkID(finding.Congestion, hosts[0]))
	flows.Stop()
	m.fabric.SetVariedLoad(0.4, m.random.Uint64())
}

func (m *month) list(context.Context) ([]job.Job, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.listed, nil
}

func (m *month) setListed(j job.Job) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listed = []job.Job{j}
}

// withJob runs a job on four hosts, whatever work does to them, and holds its totals to the truth.
func (m *month) withJob(work func()) {
	hosts := m.hosts()
	first := m.random.IntN(len(hosts) - 4)
	hosts = hosts[first : first+4]
	sent := func() (bytes float64) {
		for _, host := range hosts {
			bytes += float64(readtest.Truth(host, mad.XmitData))
		}
		return bytes
	}
	var names []string
	for _, host := range hosts {
		names = append(names, fabric.HostName(host.Node.Name()))
		host.SetLoad(0.05 + m.random.Float64()/2)
	}
	m.lastJob++
	j := job.Job{ID: fmt.Sprint(m.lastJob), Number: uint32(m.lastJob), Nodes: hostlist.Fold(names), Start: time.Now().Truncate(time.Second)}
	before := sent()
	m.setListed(j)
	work()
	truth := sent() - before
	j.End = time.Now().Truncate(time.Second)
	m.setListed(j)
	time.Sleep(2 * time.Minute)

	answer, err := m.tracker.Answer(m.Context(), jobs.Question{IDs: []string{j.ID}})
	require.NoError(m, err)
	require.Len(m, answer.Jobs, 1)
	record := answer.Jobs[0]
	require.True(m, record.Final)
	off := float64(record.OutBytes)/truth - 1
	require.Less(m, off, 0.02, "job %s on %s", j.ID, j.Nodes)
	if record.Coverage() > 0.999 {
		require.Greater(m, off, -0.02, "job %s on %s", j.ID, j.Nodes)
		m.wholeJobs, m.worstJob = m.wholeJobs+1, max(m.worstJob, off, -off)
	}
}
