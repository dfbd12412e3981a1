package read_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// giveKeys gives each node the key that a function picks, and writes the subnet manager's file of them.
func (r *rig) giveKeys(file string, keyOf func(*sim.Node) mad.Key) {
	var text strings.Builder
	for _, node := range r.fabric.Nodes() {
		if file == "guid2mkey" {
			node.SetMKey(keyOf(node), true)
		} else {
			node.SetPMKey(keyOf(node))
		}
	}
	for _, p := range r.fabric.LinkedPorts() {
		fmt.Fprintf(&text, "%v 0x%016x\n\n", p.GUID, uint64(keyOf(p.Node)))
	}
	path := filepath.Join(r.machine.Dir, file)
	require.NoError(r, os.WriteFile(path+".tmp", []byte(text.String()), 0o600))
	require.NoError(r, os.Rename(path+".tmp", path))
}

const secret = 0x5ec7e70000

func ownKeys(generation uint64) func(*sim.Node) mad.Key {
	return func(n *sim.Node) mad.Key { return mad.Key(generation<<48 | secret | uint64(n.GUID)>>8&0xffff) }
}

func (r *rig) violations() (count int) {
	for _, node := range r.fabric.Nodes() {
		count += node.KeyViolations()
	}
	return count
}

var keySettings = []string{"guid2mkey = guid2mkey", "guid2pmkey = guid2pmkey"}

func TestEachPortGetsItsOwnKeysAndNoOther(t *testing.T) {
	run(t, small, func(r *rig) {
		r.giveKeys("guid2mkey", ownKeys(1))
		r.giveKeys("guid2pmkey", ownKeys(2))
		own, far, full := r.fabric.Origin(), r.fabric.Port("leaf2:1"), r.fabric.Port("node05")
		full.Node.SetModel(sim.ModelWideTraffic)
		full.Add(mad.SymbolErrors, 1<<16)
		r.settings = append(r.machine.PortLines(own, far), keySettings...)
		r.collect()
		r.requireWhole()
		sets, _ := full.Sets()
		assert.Positive(r, sets, "a clear needs the PM_Key too")

		r.fetch(snapshot.PerfData | snapshot.PortInfo | snapshot.PeerTraffic | snapshot.PeerName)
		for _, p := range []*sim.Port{own, far} {
			sample := r.last.Configured(p)
			assert.NotNil(r, sample.Info)
			require.NotNil(r, sample.Far)
			assert.Equal(r, p.Peer().Node.Name(), sample.Far.NodeName)
		}

		r.fabric.Port("leaf1:7").Pull()
		r.fabric.Port("node09").Node.SetSilence(sim.Silent)
		time.Sleep(10 * time.Minute)
		assert.True(r, r.port("leaf1:7").Failed())
		assert.Zero(r, r.violations())
	})
}

func TestNewKeysAreFollowed(t *testing.T) {
	run(t, small, func(r *rig) {
		r.settings = keySettings
		r.giveKeys("guid2mkey", ownKeys(1))
		for _, node := range r.fabric.Nodes() {
			node.SetPMKey(1)
		}
		r.collect()
		assert.Equal(r, 1, r.Work().ConfigProblems, "one file is missing")
		time.Sleep(time.Hour)
		assert.Empty(r, sent(r.oneOff(snapshot.PerfData)))
		assert.NotZero(r, r.Logs.FilterMessage("no counters from node").Len())
		before := r.violations()
		time.Sleep(time.Hour)
		assert.Less(r, r.violations()-before, 5*len(r.fabric.Nodes())*mad.QueriesPerNode*mad.DefaultTries, "each raises a trap")

		for generation := range uint64(3) {
			r.giveKeys("guid2mkey", ownKeys(10+generation))
			r.giveKeys("guid2pmkey", ownKeys(20+generation))
			time.Sleep(2 * noticed)
			r.requireWhole()
			assert.Zero(r, r.Work().ConfigProblems)
		}

		before = r.violations()
		require.NoError(r, os.WriteFile(filepath.Join(r.machine.Dir, "guid2pmkey"), fmt.Appendf(nil, "%#x\n", secret), 0o600))
		time.Sleep(time.Minute)
		r.requireWhole()
		assert.Equal(r, before, r.violations(), "the last keys stay")
		assert.Equal(r, 1, r.Work().ConfigProblems)
		assert.Equal(r, 2, r.Logs.FilterMessage("keys not read").Len())
		assert.NotContains(r, fmt.Sprint(r.Logs.All()), "5ec7e7")
	})
}

func TestFileWithOneKeyForAllAllowsDiscoveryBySMPs(t *testing.T) {
	run(t, small, func(r *rig) {
		r.giveKeys("guid2mkey", func(*sim.Node) mad.Key { return secret })
		r.collect(keySettings[0])
		r.requireWhole()
		assert.Equal(r, fabric.FromSMPs, r.snapshot().Discovery.Topology.Source)
		assert.Zero(r, r.violations())
	})
}

func TestKeysAreReadOnceTheirFolderIsClosed(t *testing.T) {
	run(t, small, func(r *rig) {
		r.giveKeys("guid2mkey", ownKeys(1))
		require.NoError(r, os.Chmod(filepath.Join(r.machine.Dir, "guid2mkey"), 0o644))
		require.NoError(r, os.Chmod(r.machine.Dir, 0o755))
		r.collect(keySettings[0])
		assert.Equal(r, 1, r.Work().ConfigProblems)
		require.NoError(r, os.Chmod(r.machine.Dir, 0o700))
		time.Sleep(2 * noticed)
		assert.Zero(r, r.Work().ConfigProblems)
		r.requireWhole()
	})
}

func TestNewLineInAFileOfKeysRestartsNoTrials(t *testing.T) {
	run(t, small, func(r *rig) {
		r.giveKeys("guid2mkey", ownKeys(1))
		r.giveKeys("guid2pmkey", ownKeys(2))
		r.fabric.Node("node05").SetPMKey(1)
		r.fabric.Node("node09").SetMKey(1, true)
		r.fabric.Origin().Node.SetPMKey(1)
		r.collect(keySettings...)
		violationsInAnHour := func(change func(int)) int {
			before := r.violations()
			for i := range 12 {
				change(i)
				time.Sleep(5 * time.Minute)
			}
			return r.violations() - before
		}
		first := violationsInAnHour(func(int) {})
		require.Positive(r, first)
		second := violationsInAnHour(func(i int) {
			for _, name := range []string{"guid2mkey", "guid2pmkey"} {
				text, err := os.ReadFile(filepath.Join(r.machine.Dir, name))
				require.NoError(r, err)
				r.write(name, fmt.Sprintf("%s%#x 0x1\n", text, i+1))
			}
		})
		assert.Equal(r, 13, r.Logs.FilterMessage("the ports have new keys").Len())
		assert.Less(r, second, first)
	})
}
