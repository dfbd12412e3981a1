package collector

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/fabric"
)

// ErrIncomplete refuses to make a baseline of a fabric that was not seen whole.
var ErrIncomplete = errors.New("the last discovery is incomplete, or some port is not yet active")

// baseline is the cabling that the fabric is compared with.
type baseline struct {
	loaded   bool
	topology *fabric.Topology // nil if there is none, or it cannot be read
	// vacant says that there is none, so the first complete discovery becomes it.
	vacant      bool
	unsaved     bool
	differences []fabric.Difference
	compared    bool
}

// Differences returns how the fabric differs from its baseline, and false if it
// has none. The lock must be held. The slice never changes.
func (c *Collector) Differences() ([]fabric.Difference, bool) {
	return c.baseline.differences, c.baseline.compared
}

// The two baselines that a collector stores: its first complete discovery, and
// the state that an operator accepted last.
const (
	firstBaseline    = "first"
	acceptedBaseline = "accepted"
)

func (c *Collector) baselinePath(which string) string {
	via := c.options.Via
	return filepath.Join(c.options.StateDir, fmt.Sprintf("infiniband.baseline.%s.%d.%s", via.Device, via.Port, which))
}

func wholeAndActive(topology *fabric.Topology) bool {
	return topology != nil && topology.Complete() && len(unfinishedNodes(topology)) == 0
}

// AcceptBaseline makes the present state the baseline. A file that the config
// names is left as it is, and counts again once it is the newer of the two.
func (c *Collector) AcceptBaseline() error {
	c.Lock()
	topology, inTouch := c.topology, c.InTouch()
	c.Unlock()
	if !inTouch || !wholeAndActive(topology) {
		return ErrIncomplete
	}
	if err := c.saveBaseline(topology, acceptedBaseline); err != nil {
		return err
	}
	c.Lock()
	c.baseline = baseline{loaded: true, topology: topology}
	for _, p := range c.ports {
		if !p.Cabled { // its link is no longer expected, and so no longer down
			p.Peer, p.PeerPort, p.peerKey = nil, 0, ""
		}
	}
	c.Unlock()
	c.compare()
	c.log.Info("the present state is the new baseline")
	return nil
}

func (c *Collector) saveBaseline(topology *fabric.Topology, which string) error {
	if err := os.MkdirAll(c.options.StateDir, 0o775); err != nil {
		return err
	}
	return topology.Save(c.baselinePath(which))
}

// prepareBaseline returns the baseline, after loading it or making it if need be.
func (c *Collector) prepareBaseline(current *fabric.Topology) *fabric.Topology {
	c.Lock()
	before, cfg := c.baseline, c.config
	c.Unlock()

	next := before
	if !next.loaded {
		topology, err := c.loadBaseline(current, cfg.Baselines, len(cfg.Fabrics) == 1)
		if err != nil {
			c.log.Error("baseline not used", zap.Error(err))
		}
		if next.loaded, next.vacant = true, err == nil && topology == nil && !next.unsaved; topology != nil || next.vacant {
			next.topology, next.unsaved = topology, false
		}
	}
	if next.vacant && wholeAndActive(current) {
		next.topology, next.vacant, next.unsaved = current, false, true
	}
	if next.unsaved {
		err := c.saveBaseline(next.topology, firstBaseline)
		if next.unsaved = err != nil; next.unsaved && !before.unsaved {
			c.log.Error("the baseline will not outlast a restart", zap.Error(err))
		}
	}

	c.Lock()
	defer c.Unlock()
	if c.baseline.topology == before.topology { // else one was accepted meanwhile
		next.loaded = cfg == c.config
		c.baseline = next
	}
	return c.baseline.topology
}

// loadBaseline returns the newer of this fabric's named file and its accepted
// state, or else its first discovery, or nil.
func (c *Collector) loadBaseline(current *fabric.Topology, named []string, onlyFabric bool) (*fabric.Topology, error) {
	var (
		best     *fabric.Topology
		bestTime time.Time
		most     int
		problems []error
	)
	for _, path := range named {
		topology, err := fabric.Load(path)
		if err != nil {
			problems = append(problems, err)
		} else if shared := sharedSwitches(topology, current); shared > most || onlyFabric && best == nil {
			best, bestTime, most = topology, modified(path), shared
		}
	}
	if best != nil && !modified(c.baselinePath(acceptedBaseline)).After(bestTime) {
		return best, nil
	}
	if best == nil && len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	for _, which := range []string{acceptedBaseline, firstBaseline} {
		if stored, err := fabric.Load(c.baselinePath(which)); !errors.Is(err, fs.ErrNotExist) {
			return stored, err
		}
	}
	return nil, nil
}

func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// sharedSwitches tells which fabric a file is about. Adapters may be in several.
func sharedSwitches(a, b *fabric.Topology) int {
	shared := 0
	for _, node := range a.Nodes {
		if node.IsSwitch() && b.Node(node.GUID) != nil {
			shared++
		}
	}
	return shared
}

// compare works out the differences, without holding the lock meanwhile.
func (c *Collector) compare() {
	c.Lock()
	expected, current, names := c.baseline.topology, c.topology, c.names
	c.Unlock()
	var differences []fabric.Difference
	if expected != nil {
		differences = fabric.Diff(expected, current, fabric.AllChecks, names)
	}
	c.Lock()
	defer c.Unlock()
	if expected == c.baseline.topology && current == c.topology {
		c.baseline.differences, c.baseline.compared = differences, expected != nil
	}
}
