package fabric_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestStallShareOfEachChip(t *testing.T) {
	f, c := startSmall(t, "sweep = 1s")
	quantum, switchIB, old := f.Port("leaf1:2"), f.Port("leaf2:1"), f.Port("leaf3:1")
	for _, name := range []string{"leaf1:2", "leaf2:1", "leaf3:1", "node01:1"} {
		f.Port(name).SetStall(0.1)
	}
	c.await(state{
		key(quantum): {"port.out.tick": "3.2e-10"}, key(switchIB): {"port.out.tick": "1.024e-08"},
		key(old): {"port.out.tick": none, "port.out.stall": none},
	})
	aTenth := func(text string) bool {
		percent, _ := strconv.ParseFloat(text, 64)
		return percent > 9.5 && percent < 10.5
	}
	assert.Eventually(t, func() bool {
		got := c.fetch("port.out.stall")
		return aTenth(got[key(quantum)]["port.out.stall"]) && aTenth(got[key(switchIB)]["port.out.stall"])
	}, time.Minute, 200*time.Millisecond)

	local := c.Info("infiniband.port.out.tick", "infiniband.port.switch.tick")
	assert.Equal(t, "3.2e-10", local["infiniband.port.out.tick"][whole])
	assert.Equal(t, "3.2e-10", local["infiniband.port.switch.tick"][whole])
	assert.Eventually(t, func() bool {
		words := strings.Fields(c.Run("pmval", "-t", "1", "-s", "2", "-f", "2", "-i", "'"+whole+"'", "infiniband.port.recent.stall"))
		return aTenth(words[len(words)-1])
	}, time.Minute, 200*time.Millisecond)
}

func TestAnXmitWaitThatFillsGivesABoundAndNoShare(t *testing.T) {
	for policy, boundsLater := range map[string]int{"auto": 1, "none": 0} {
		t.Run("clear = "+policy, func(t *testing.T) {
			f, socket := small(t)
			f.Origin().Node.SetModel(sim.ModelWideTraffic)
			c := prepare(t, "clear = "+policy).start(socket)
			c.await(healthy)
			client := c.Connect()
			metrics, err := client.Lookup("infiniband.port.recent.stall", "infiniband.port.recent.stall_bound")
			require.NoError(t, err)
			fetch := func() pcptest.Sample {
				sample, err := client.Fetch(metrics)
				require.NoError(t, err)
				return sample
			}
			require.True(t, testenv.Until(func() bool { return fetch().Count(0) > 0 }))
			ports := fetch().Count(0)

			f.Origin().Add(mad.XmitWait, 1<<33)
			time.Sleep(2 * time.Second) // The counter holds 1.4 s of waiting.
			sample := fetch()
			assert.Equal(t, ports-1, sample.Count(0))
			assert.True(t, slices.ContainsFunc(slices.Collect(sample.Values(1)), func(v pcptest.Value) bool { return v.Float > 20 }))
			assert.True(t, testenv.Until(func() bool { return fetch().Count(1) == ports-1+boundsLater }))
			if boundsLater > 0 {
				const name = "infiniband.port.out.wait_overrun"
				assert.True(t, testenv.Until(func() bool {
					seconds, _ := strconv.ParseFloat(c.Info(name)[name][whole], 64)
					return seconds > 0
				}))
			}
		})
	}
}

func TestSomebodyElsesClearOfXmitWaitGivesNoShare(t *testing.T) {
	f, socket := small(t)
	f.Origin().Add(mad.XmitWait, 1000)
	c := prepare(t).start(socket)
	c.await(healthy)
	client := c.Connect()
	metrics, err := client.Lookup("infiniband.port.recent.stall", "infiniband.port.recent.stall_bound")
	require.NoError(t, err)
	counts := func() [2]int {
		sample, err := client.Fetch(metrics)
		require.NoError(t, err)
		return [2]int{sample.Count(0), sample.Count(1)}
	}
	require.True(t, testenv.Until(func() bool { return counts()[0] > 0 }))
	ports := counts()[0]
	f.Origin().ClearFields(mad.PortCounters, mad.PortCounters.Fields[mad.XmitWait].Select)
	assert.Equal(t, [2]int{ports, ports}, counts(), "the 64-bit counter has lost nothing")
	f.Origin().ClearFields(mad.PortCountersExtended, mad.PortCountersExtended.Fields[mad.XmitWait].Select)
	assert.Equal(t, [2]int{ports - 1, ports - 1}, counts())
	assert.Equal(t, [2]int{ports, ports}, counts())
}

// typedPort is what a port of ibsim is made to count, in shares of the time.
type typedPort struct {
	node        string
	number      int
	load, stall float64
}

func TestCongestionFromCountersTypedIntoIbsim(t *testing.T) {
	testenv.Slow(t)
	const leaf1, leaf2, node1, node2 = "S-0002c9030000a100", "S-0002c9030000a200", "H-0002c90300001100", "H-0002c90300001200"
	// At SDR the 32-bit XmitWait outlasts the test. These chips count 8 bytes a tick.
	const bytesPerSecond, bytesPerTick = 1e9, 8
	for want, ports := range map[string][]typedPort{
		"congestion leaf2:1 node3:1": {{node2, 1, 0.3, 0.7}, {leaf1, 7, 0.3, 0.7}, {leaf2, 1, 0.3, 0.7}, {leaf2, 2, 0.5, 0}},
		"congestion leaf1:8 leaf2:8": {{node1, 1, 0.5, 0.5}, {node2, 1, 0.5, 0.5}, {leaf1, 8, 1, 0}, {leaf1, 7, 0.2, 0}},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(ibtest.SmallTopology())
			require.NoError(t, err)
			topology := filepath.Join(t.TempDir(), "sdr.topo")
			require.NoError(t, os.WriteFile(topology, []byte(strings.NewReplacer("4xHDR", "4xSDR", "devid=0x101b", "devid=0x1021").Replace(string(text))), 0o600))
			ibsim := ibtest.StartIbsim(t, topology)
			ibsim.OpenSM()
			c := prepare(t, "sweep = 2s").start(ibsim.Fabric)
			c.awaitHealth("", 0)

			var got report
			for start, asked := time.Now(), time.Now(); len(got.Findings) == 0 && time.Since(start) < 40*time.Second; time.Sleep(20 * time.Millisecond) {
				for _, p := range ports {
					bytes := time.Since(start).Seconds() * bytesPerSecond
					ibsim.SetCounter(p.node, p.number, "PortCountersExtended.PortXmitData", 1e6+uint64(p.load*bytes/4))
					ibsim.SetCounter(p.node, p.number, "PortCounters.PortXmitWait", uint64(p.stall*bytes/bytesPerTick))
				}
				if time.Since(asked) > 3*time.Second {
					got, asked = parseReport(t, c.pmdaib("health", "--json")), time.Now()
				}
			}
			assert.Equal(t, []string{want}, got.summary())
		})
	}
}
