package read_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/read"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/mad"
)

// failedPorts returns the names of the local ports that have failed, and how many are listed.
func (r *rig) failedPorts() (names []string, listed int) {
	time.Sleep(2 * time.Second)
	r.fetch(snapshot.PortInfo | snapshot.PerfData)
	for name, sample := range r.last.Host {
		if sample.StateKnown && sample.Failed() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, len(r.last.Host)
}

func (r *rig) requireFailed(listed int, names ...string) {
	r.Helper()
	got, count := r.failedPorts()
	require.Equal(r, names, got)
	require.Equal(r, listed, count)
}

func TestAdapterThatDropsOutHasFailed(t *testing.T) {
	for name, config := range map[string]func(*rig) []string{
		"by default": func(*rig) []string { return nil },
		"when named": func(r *rig) []string {
			return []string{"sim0:1 " + r.fabric.Origin().GUID.String() + " 1 via sim0:1", "mlx5_0:1 0x5 1 via mlx5_0:1"}
		},
	} {
		runAs(t, name, sim.Small, func(r *rig) {
			plug := func() hosttest.Tree {
				tree := r.mixedHost()
				tree.Write("mlx5_0", hosttest.Files{"ports/1/gids/0": "fe80:0000:0000:0000:0000:0000:0000:0005"})
				return tree
			}
			tree := plug()
			r.settings = config(r)
			r.start()
			time.Sleep(time.Second) // No client has asked before they go.
			tree.Remove("sim0")
			tree.Remove("mlx5_0")
			r.requireFailed(2, "mlx5_0:1", "sim0:1")
			lost := r.last.Host["sim0:1"]
			assert.Equal(r, mad.StateDown, lost.State)
			assert.Zero(r, lost.Valid())

			r.start()
			r.requireFailed(2, "mlx5_0:1", "sim0:1")

			r.Serve(func(s read.Session) {
				s.AcceptLoss(slices.IndexFunc(s.Host().Ports, func(p *snapshot.HostPort) bool { return p.Name == "mlx5_0:1" }))
			})
			stillListed := max(1, len(r.settings))
			r.requireFailed(stillListed, "sim0:1")
			r.start()
			r.requireFailed(stillListed, "sim0:1")

			tree.Add("sim0", "mlx5_core", hosttest.Files{"ports/1/gids/0": "fe80:0000:0000:0000:" + r.fabric.Origin().GUID.Colons()})
			r.requireFailed(stillListed)
			assert.True(r, r.last.Host["sim0:1"].Valid().Has(mad.RcvPkts))
		})
	}
}

func TestDeviceThatGoesOnPurposeHasNotFailed(t *testing.T) {
	const gid = "fe80:0000:0000:0000:0000:0000:0000:0005"
	roce := hosttest.Files{"ports/1/link_layer": "Ethernet"}
	// onBus adds a RoCE device at a PCI address.
	onBus := func(r *rig, tree hosttest.Tree, name, bus string) {
		tree.Write("../../devices/"+bus, hosttest.Files{"vendor": "0x15b3"})
		tree.Write(name, hosttest.Files{"node_type": "1: CA"})
		require.NoError(r, os.Symlink("../../../devices/"+bus, tree.Path(name+"/device")))
		tree.Add(name, "mlx5_core", roce)
	}
	type step func(*rig, hosttest.Tree)
	add := func(name, driver string, files hosttest.Files) step {
		return func(_ *rig, tree hosttest.Tree) { tree.Add(name, driver, files) }
	}
	at := func(name, bus string) step { return func(r *rig, tree hosttest.Tree) { onBus(r, tree, name, bus) } }
	nothing := func(*rig, hosttest.Tree) {}
	for name, c := range map[string]struct {
		before, after step
		listed        int
		failed        []string
	}{
		"virtual function":       {add("old", "mlx5_core", hosttest.Files{"device/physfn/class": "1"}), nothing, 0, nil},
		"one in a guest":         {add("old", "mlx5_core", hosttest.Files{"device/device": "0x101e", "ports/1/link_layer": "Ethernet"}), nothing, 0, nil},
		"subfunction":            {add("old", "mlx5_core.sf", hosttest.Files{"device/sfnum": "1"}), nothing, 0, nil},
		"software":               {add("old", "siw", roce), nothing, 0, nil},
		"never up":               {add("old", "mlx5_core", hosttest.Files{"ports/1/state": "1: DOWN"}), nothing, 0, nil},
		"renamed":                {add("old", "mlx5_core", hosttest.Files{"ports/1/gids/0": gid}), add("new", "mlx5_core", hosttest.Files{"ports/1/gids/0": gid}), 1, nil},
		"renamed, with no GUID":  {at("old", "0000:3b:00.1"), at("new", "0000:3b:00.1"), 1, nil},
		"bonded":                 {at("old", "0000:3b:00.1"), at("mlx5_bond_0", "0000:3b:00.0"), 1, nil},
		"left out":               {add("old", "mlx5_core", nil), func(r *rig, _ hosttest.Tree) { r.start("exclude_devices = old") }, 0, nil},
		"its sibling is no bond": {at("old", "0000:3b:00.1"), at("mlx5_0", "0000:3b:00.0"), 2, []string{"old:1"}},
		"the bond is elsewhere":  {at("old", "0000:3b:00.1"), at("mlx5_bond_0", "0000:5e:00.0"), 2, []string{"old:1"}},
	} {
		runAs(t, name, sim.Small, func(r *rig) {
			tree := hosttest.NewTree(r.T)
			r.machine.Sysfs = tree.Root
			c.before(r, tree)
			r.start()
			r.requireFailed(1)
			tree.Remove("old")
			c.after(r, tree)
			r.requireFailed(c.listed, c.failed...)
		})
	}
}

// boot restarts the agent on a host whose cards are named in the order given. Each is a PCI bus and a port GUID.
func (r *rig) boot(cards ...[2]int) hosttest.Tree {
	if r.Agent != nil {
		r.Stop()
	}
	tree := hosttest.NewTree(r.T)
	for i, card := range cards {
		name, bus := fmt.Sprint("mlx5_", i), fmt.Sprintf("0000:%02d:00.0", card[0])
		tree.Write("../../devices/"+bus, hosttest.Files{"vendor": "0x15b3"})
		tree.Write(name, hosttest.Files{"node_type": "1: CA"})
		require.NoError(r, os.Symlink("../../../devices/"+bus, tree.Path(name+"/device")))
		tree.Add(name, "mlx5_core", hosttest.Files{"ports/1/gids/0": fmt.Sprintf("fe80:0000:0000:0000:0000:0000:0000:%04x", card[1])})
	}
	r.machine.Sysfs = tree.Root
	r.start()
	return tree
}

func TestDeadAdapterStaysFailedWhenAnotherTakesItsName(t *testing.T) {
	a, b, c := [2]int{10, 0xa}, [2]int{20, 0xb}, [2]int{30, 0xc}
	runAs(t, "until it is back", sim.Small, func(r *rig) {
		r.boot(a, b, c).Remove("mlx5_0")
		r.requireFailed(3, "mlx5_0:1")
		for range 2 {
			r.boot(b, c)
			r.requireFailed(3, "0000:10:00.0:1")
		}
		r.boot(b)
		r.requireFailed(3, "0000:10:00.0:1", "mlx5_1:1")
		r.boot(a, b, c)
		r.requireFailed(3)
	})
	runAs(t, "and its bus", sim.Small, func(r *rig) {
		r.boot(a, b, c)
		r.boot([2]int{10, 0xb}, [2]int{20, 0xc})
		r.requireFailed(3, "0000:10:00.0:1")
	})
	runAs(t, "until it is replaced", sim.Small, func(r *rig) {
		r.boot(a, b)
		r.boot(b)
		r.requireFailed(2, "0000:10:00.0:1")
		tree := r.boot([2]int{10, 0xd}, b)
		r.requireFailed(2)
		tree.Remove("mlx5_0")
		r.requireFailed(2, "mlx5_0:1")
	})
}

func TestNameOfALostPortCanBeGivenToAnother(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		r.settings = []string{"hca 0xa 1 via mlx5_0:1"}
		tree := r.boot([2]int{10, 0xa}, [2]int{20, 0xb})
		tree.Write("mlx5_1", hosttest.Files{"ports/1/counters/port_xmit_data": "1"})
		tree.Remove("mlx5_0")
		r.requireFailed(1, "hca")
		r.settings = []string{"hca 0xb 1 via mlx5_1:1"}
		r.start()
		r.requireFailed(1)
		assert.True(r, r.last.Host["hca"].Valid().Has(mad.XmitData))
	})
}
