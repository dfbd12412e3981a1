package findings

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/readtest"
)

const (
	sweep = 10 * time.Second
	// promptly is how soon a fault must be a finding.
	promptly = sweep + 2*time.Second
	hold     = 2 * time.Minute
)

// collector is an agent and the watcher of its findings.
type collector struct {
	*readtest.Agent
	*health.Watcher
	machine *readtest.Machine
	// findingsLog is the watcher's.
	findingsLog *observer.ObservedLogs
}

// site is a fabric and its collectors, on a clock that jumps whenever everything waits.
type site struct {
	*testing.T
	fabric     *sim.Fabric
	collectors []*collector
	// forgetful spares a long test the writing of a history.
	forgetful bool
}

func run(t *testing.T, name string, build func() *sim.Fabric, test func(*site)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			f := build()
			f.SetRoundTrip(200 * time.Microsecond)
			f.SetVariedLoad(0.4, 1)
			test(&site{T: t, fabric: f})
		})
	})
}

func fatTree(nodes int) func() *sim.Fabric {
	return func() *sim.Fabric { return must(sim.FatTree(nodes)) }
}

func mesh(nodes int, seed uint64) func() *sim.Fabric {
	return func() *sim.Fabric { return must(sim.Irregular(nodes, seed)) }
}

func must(f *sim.Fabric, err error) *sim.Fabric {
	if err != nil {
		panic(err)
	}
	return f
}

// collect starts the one collector, or starts it again, and gives it time for its first sweeps.
func (s *site) collect(lines ...string) {
	if len(s.collectors) == 0 {
		s.collectors = []*collector{{machine: readtest.NewMachine(s, s.fabric.Origin())}}
	}
	s.start(s.collectors[0], lines...)
	time.Sleep(5 * time.Second)
}

// share starts a collector at each port.
func (s *site) share(at ...*sim.Port) {
	for i, port := range at {
		s.collectors = append(s.collectors, &collector{machine: readtest.NewMachine(s, port)})
		s.start(s.collectors[i], fmt.Sprintf("share = %d/%d", i+1, len(at)))
	}
	time.Sleep(5 * time.Second)
}

func (s *site) start(c *collector, lines ...string) {
	c.stop()
	if !strings.Contains(strings.Join(lines, "\n"), "hold =") {
		lines = append(lines, fmt.Sprint("hold = ", hold))
	}
	c.Agent = c.machine.Start(append(lines, c.machine.FabricLine(0))...)
	path := filepath.Join(c.machine.Dir, "findings")
	if s.forgetful {
		path = ""
	}
	core, logs := observer.New(zap.InfoLevel)
	c.Watcher, c.findingsLog = health.Watch(c.Collectors()[0], path, zap.New(core)), logs
	s.Cleanup(c.Close)
	s.Cleanup(func() {
		if s.Failed() {
			for _, entry := range logs.All()[max(0, logs.Len()-50):] {
				s.Log(entry.Time.Format("15:04:05.000"), entry.Message, entry.ContextMap())
			}
		}
	})
}

func (c *collector) stop() {
	if c.Agent != nil {
		c.Close()
		c.Stop()
	}
}

// open returns the open findings of all collectors.
func (s *site) open() (open []*finding.Finding) {
	for _, c := range s.collectors {
		open = append(open, c.Board().Open...)
	}
	return open
}

// opened returns how many findings there have been.
func (s *site) opened() (count int) {
	for _, c := range s.collectors {
		for _, opened := range c.Board().Opened {
			count += int(opened)
		}
	}
	return count
}

func idsOf(findings []*finding.Finding) []string {
	ids := []string{}
	for _, f := range findings {
		ids = append(ids, f.ID)
	}
	slices.Sort(ids)
	return ids
}

func describe(findings []*finding.Finding) (text string) {
	for _, f := range findings {
		text += fmt.Sprintf("\n%s %s: %s %v", f.Since.Format("15:04:05.000"), f.ID, f.Text, f.Evidence)
	}
	return text
}

// expect requires exactly these findings to be open, and returns them.
func (s *site) expect(ids ...string) []*finding.Finding {
	s.Helper()
	open := s.open()
	require.ElementsMatch(s, ids, idsOf(open), "at %s:%s", time.Now().Format("15:04:05.000"), describe(open))
	return open
}

func (s *site) ask(question health.Question) *health.Answer {
	s.Helper()
	answer, err := s.collectors[0].Answer(question)
	require.NoError(s, err)
	return answer
}

// linkID must be called while the cable is in.
func linkID(kind finding.Kind, p *sim.Port) string {
	return finding.IDOf(kind, readtest.PlaceOf(p), readtest.PlaceOf(p.Peer()))
}

func nodeID(kind finding.Kind, node *sim.Node) string {
	return finding.IDOf(kind, fabric.Place{Node: node.GUID})
}

func bounce(p *sim.Port, times int) {
	for range times {
		p.Pull()
		p.Restore()
	}
}
