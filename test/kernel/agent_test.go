package kernel

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/pcptest"
	"pmdaib/mad"
)

const agentPath = "/usr/bin/pmdaib"

// testAgent runs the agent under the real pmcd, starting with no device.
func testAgent(t *testing.T) {
	pmcd := pcptest.Start(t, pcptest.InfiniBand(t, nil, agentPath))
	awaitNoPorts := func() {
		require.Eventually(t, func() bool { return len(pmcd.Info("infiniband.port.state")["infiniband.port.state"]) == 0 }, patience, poll)
	}
	awaitNoPorts()
	earlier := map[string]uint64{}

	for life, exchanges := range []int{7, 3} {
		t.Run("life "+strconv.Itoa(life+1), func(t *testing.T) {
			plug(t)
			client := newClient(t)
			for range exchanges {
				_, err := client.Do(t.Context(), mad.PMAGet(1, mad.AttrPortCounters, 1))
				require.ErrorIs(t, err, mad.StatusUnsupportedAttribute)
			}
			// The kernel serves hw_counters from a cache, which may be older than the exchanges.
			require.Eventually(t, func() bool { return packetsReceived(t) > 0 }, patience, poll)
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				// The totals carry on where the device's counters start again.
				want, got := wantedMetrics(t, earlier), pmcd.Info("infiniband.hca", "infiniband.port")
				for name, values := range want {
					assert.Equal(c, values, got["infiniband."+name], name)
				}
			}, patience, poll)
			earlier = hwCounters(t)
		})
		awaitNoPorts()
	}
	assert.Equal(t, 1, strings.Count(pmcd.AgentLog(), "rxe0:1"), "one line says why it is read from sysfs:\n%s", pmcd.AgentLog())
}

// wantedMetrics works out the agent's values from sysfs and iproute2, and the counts of the device's earlier life.
func wantedMetrics(t *testing.T, earlier map[string]uint64) pcptest.Metrics {
	files := hwCounters(t)
	for file := range files {
		files[file] += earlier[file]
	}
	want := pcptest.Metrics{
		"port.hw.counter": {}, "port.in.bytes": {}, "port.total.errors.symbol": {}, "port.lid": {}, "hca.fw_ver": {},
		"hca.type": {"rxe0": "CA"},
	}
	for leaf, value := range map[string]string{
		"state": "Active", "phystate": "Link Up", "link_layer": "Ethernet", "netdev_name": "dummy0", "source": "sysfs",
		"linkwidth": "1", "active_mtu": "1024", "cm.tx_msgs.req": "0",
		"in.packets":           decimal(files["rcvd_pkts"]),
		"hw.duplicate_request": decimal(files["duplicate_request"]),
		"hw.packet_seq_err":    decimal(files["rcvd_seq_err"]),
	} {
		want["port."+leaf] = map[string]string{"rxe0:1": value}
	}
	for file, count := range files {
		want["port.hw.counter"]["rxe0:1/"+file] = decimal(count)
	}
	for resource, count := range rdmaResources(t) {
		want["hca.res."+resource] = map[string]string{"rxe0": decimal(count)}
	}
	return want
}
