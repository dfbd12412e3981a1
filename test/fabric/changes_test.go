package fabric_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

var (
	down   = map[string]string{"port.state": "Down", "port.up": "0", "port.rate": none, "port.peer.name": none, "port.silent": "0"}
	active = map[string]string{"port.state": "Active", "port.up": "1", "port.silent": "0"}
)

func TestAPortHasItsOwnValues(t *testing.T) {
	f, c := startSmall(t, "clear = ports")
	p := f.Port("leaf2:7")
	p.Add(mad.SymbolErrors, 41)
	p.Add(mad.XmitWait, 1234)
	p.SetLoad(0.5)
	c.await(state{
		key(p): {
			"port.total.errors.symbol": "41", "port.out.wait": "1234", "port.rate": "100", "port.state": "Active", "port.degraded": "0",
			"port.lid": fmt.Sprint(int(p.LID())), "port.node_desc": "leaf2", "port.saturated": "0",
			"port.peer.name": "spine1", "port.peer.guid": f.Node("spine1").GUID.String(), "port.peer.port": "2",
		},
		whole: {"sm.name": "node01", "sm.lid": "1", "sm.guid": f.Origin().GUID.String(), "sm.changes": "0", "diff.total": "0"},
	})
	assert.True(t, testenv.Until(func() bool {
		percent, _ := strconv.ParseFloat(c.fetch("port.utilisation")[key(p.Peer())]["port.utilisation"], 64)
		return 49 < percent && percent < 51
	}))

	p.Add(mad.SymbolErrors, 1<<16)
	c.await(state{
		key(p): {"port.total.errors.symbol": none, "port.saturated": "1", "port.saturated_counters": mad.SymbolErrors.String()},
		whole:  {"saturated": "1"},
	})
	assert.Zero(t, f.Stats().Sets)

	c.reload()
	c.await(state{key(p): {"port.total.errors.symbol": "65535", "port.saturated": "0"}, whole: {"saturated": "0"}})
}

func TestAPulledCable(t *testing.T) {
	f, c := startSmall(t)
	numbers := c.numbers()
	trunk, host := f.Port("leaf3:7"), f.Port("node02:1")
	ends := []*sim.Port{trunk, trunk.Peer(), host, host.Peer()}
	each := func(values map[string]string) state {
		want := state{}
		for _, end := range ends {
			want[key(end)] = values
		}
		return want
	}
	trunk.Pull()
	host.Pull()
	for range 2 {
		c.await(each(down))
		c.await(state{
			whole:                    {"links": "17", "links_down": "2", "hosts": "11", "silent": "0", "diff.total": "3"},
			whole + "/cable_removed": {"diff.count": "2"},
			whole + "/node_removed":  {"diff.count": "1"},
			key(trunk):               {"port.total.errors.link": "1"},
			key(host):                {"port.out.bytes": none},
		})
		assert.Equal(t, numbers, c.numbers())
		c.Restart()
	}
	trunk.Restore()
	host.Restore()
	c.await(each(active))
	c.await(healthy)
	c.awaitCounters(smallPorts)
	assert.Equal(t, numbers, c.numbers())
}

func TestARenamedNode(t *testing.T) {
	f, c := startSmall(t, "rediscover = 1s")
	numbers, p := c.numbers(), f.Port("node07:1")
	p.Node.Rename("gpu7 mlx5_0")
	c.await(state{
		key(p):                         {"port.node_desc": "gpu7 mlx5_0"},
		key(p.Peer()):                  {"port.peer.name": "gpu7 mlx5_0"},
		whole + "/description_changed": {"diff.count": "1"},
	})
	assert.Contains(t, c.Run("pminfo", "-f", prefix+"port.up"), fmt.Sprintf(`[%d or "%s gpu7 mlx5_0"]`, numbers[key(p)], key(p)))
	assert.Contains(t, c.Run("pminfo", "-f", prefix+"diff.text"), `"node07", and now as "gpu7 mlx5_0"`)
	assert.Equal(t, numbers, c.numbers())
}

func TestANewSMWithNewLIDs(t *testing.T) {
	f, socket := small(t)
	f.SetLoad(0)
	want := state{}
	for i, p := range f.LinkedPorts() {
		p.Transfer(uint64(4096 * (i + 1)))
	}
	for _, p := range f.LinkedPorts() {
		want[key(p)] = map[string]string{"port.out.bytes": fmt.Sprint(p.Total(mad.XmitData) * mad.DataUnit)}
	}
	c := prepare(t).start(socket)
	c.await(state{whole: {"sm.name": "node01"}})
	numbers := c.numbers()

	sm := f.Port("node05:1")
	f.NewSM(sm)
	for range 10 {
		for instance, values := range c.fetch("port.out.bytes") {
			require.Equal(t, want[instance], values, instance)
		}
	}
	c.await(want)
	c.await(state{
		whole:   {"sm.name": "node05", "sm.guid": sm.GUID.String(), "sm.lid": fmt.Sprint(int(sm.LID())), "sm.changes": "1"},
		key(sm): {"port.lid": fmt.Sprint(int(sm.LID()))},
	})
	c.await(healthy)
	assert.Equal(t, numbers, c.numbers())
}

func TestASilentSwitch(t *testing.T) {
	f, c := startSmall(t)
	numbers := c.numbers()
	f.Node("leaf3").SetSilence(sim.Silent)
	c.await(state{
		whole:                   {"silent": "1", "links_down": "0", "discovery.gaps": "2"},
		whole + "/node_removed": {"diff.count": "0"},
		key(f.Port("leaf3:7")):  {"port.silent": "1", "port.state": none, "port.out.bytes": none},
		key(f.Port("spine1:3")): active,
	})
	assert.Contains(t, c.awaitCounters(smallPorts-6), key(f.Port("node09:1")), "a host behind it is still read")
	assert.Regexp(t, `leaf3.* is unreachable`, c.Run("pminfo", "-f", prefix+"diff.text"))
	assert.Equal(t, numbers, c.numbers())

	f.Node("leaf3").SetSilence(sim.Answers)
	c.await(healthy)
	c.awaitCounters(smallPorts)
	assert.Equal(t, numbers, c.numbers())
}

func TestRepeatedFaultsDoNotFloodTheLog(t *testing.T) {
	f, c := startSmall(t, "sweep = 100ms", "rediscover = 200ms")
	for round := range 15 {
		silence := sim.Silence(round % 2 * int(sim.Silent))
		for _, name := range []string{"leaf3", "node05", "node06", "node07"} {
			f.Node(name).SetSilence(silence)
		}
		f.NewSM(f.Port(fmt.Sprintf("node0%d:1", 2+round%3)))
		time.Sleep(500 * time.Millisecond)
	}
	c.await(healthy)
	counts := map[string]int{}
	for line := range strings.Lines(c.AgentLog()) {
		counts[strings.Split(line, "\t")[2]]++
	}
	assert.Contains(t, counts, "no counters from node")
	for message, count := range counts {
		assert.LessOrEqual(t, count, 10, message)
		assert.NotRegexp(t, `\d`, message, "a name or a number in the message itself would make each one differ")
	}
}

func TestOnRealIbsimWithOpenSM(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const leaf1, leaf2, node3 = "0x0002c9030000a100", "0x0002c9030000a200", "0x0002c90300001300"
	ibsim := ibtest.StartIbsim(t, ibtest.SmallTopology())
	sm := ibsim.OpenSM()
	ibsim.SetCounter("H-0002c90300001300", 1, "PortCounters.SymbolErrorCounter", 33)
	ibsim.SetCounter("S-0002c9030000a200", 1, "PortCounters.SymbolErrorCounter", 44)
	counted := state{
		whole:        {"nodes": "6", "links": "6", "links_down": "0", "silent": "0"},
		node3 + ":1": {"port.total.errors.symbol": "33", "port.state": "Active"},
		leaf2 + ":1": {"port.total.errors.symbol": "44", "port.peer.name": "node3"},
		leaf1 + ":1": {"port.total.errors.symbol": "0"},
	}
	c := prepare(t).start(ibsim.Fabric)
	c.await(counted)
	c.await(state{whole: {"diff.total": "0", "sm.name": "node1"}, node3 + ":1": {"port.lid": "13"}})
	numbers := c.numbers()

	// ibsim counts no LinkDowned, and both switches go on answering.
	ibsim.Console(`Unlink "S-0002c9030000a100"[8]`)
	sm.Sweep()
	c.await(state{whole: {"links": "5", "links_down": "1", "diff.total": "1"}, leaf1 + ":8": down, leaf2 + ":8": down})
	ibsim.Console(`ReLink "S-0002c9030000a100"[8]`)
	sm.Sweep()
	c.await(state{whole: {"diff.total": "0"}, leaf1 + ":8": active, leaf2 + ":8": active})

	sm.RestartWithNewLIDs()
	lid := ibtest.Fields(ibsim.Run("smpquery", "-D", "portinfo", "0,1,7,1"))["Lid"]
	require.NotEqual(t, "13", lid)
	c.await(state{node3 + ":1": {"port.lid": lid}, whole + "/lid_changed": {"diff.count": "6"}})
	c.await(counted)
	assert.Equal(t, numbers, c.numbers())
}
