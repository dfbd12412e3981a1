package kernel

import (
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	deviceDir = "/sys/class/infiniband/rxe0"
	umadPath  = "/dev/infiniband/umad0"

	patience = 30 * time.Second
	poll     = 20 * time.Millisecond
)

// ownGID is the link-local address of dummy0. Replies to an IPv4 GID get lost.
var ownGID = netip.MustParseAddr("fe80::ff:fe00:1").As16()

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	output, err := exec.Command(name, args...).CombinedOutput()
	require.NoError(t, err, "%s %v: %s", name, args, output)
	return string(output)
}

func readFile(t require.TestingT, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.TrimSpace(string(content))
}

// plug creates rxe0, which lasts until unplug or the end of the test.
func plug(t *testing.T) {
	run(t, "rdma", "link", "add", "rxe0", "type", "rxe", "netdev", "dummy0")
	t.Cleanup(func() {
		if _, err := os.Stat(deviceDir); err == nil {
			unplug(t)
		}
	})
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Equal(c, "4: ACTIVE", readFile(c, deviceDir+"/ports/1/state"))
		assert.Equal(c, netip.AddrFrom16(ownGID).StringExpanded(), readFile(c, deviceDir+"/ports/1/gids/0"))
	}, patience, poll)
}

func unplug(t *testing.T) { run(t, "rdma", "link", "delete", "rxe0") }

// rdmaResources returns what iproute2 counts, from "0: rxe0: pd 1 cq 1 ...".
func rdmaResources(t *testing.T) map[string]uint64 {
	words := strings.Fields(run(t, "rdma", "resource", "show", "rxe0"))[2:]
	counts := map[string]uint64{}
	for i := 0; i < len(words); i += 2 {
		count, err := strconv.ParseUint(words[i+1], 10, 64)
		require.NoError(t, err)
		counts[words[i]] = count
	}
	require.NotZero(t, counts["qp"])
	return counts
}

// hwCounters returns the files of the port's hw_counters.
func hwCounters(t *testing.T) map[string]uint64 {
	const dir = deviceDir + "/ports/1/hw_counters/"
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	counts := map[string]uint64{}
	for _, entry := range entries {
		counts[entry.Name()], err = strconv.ParseUint(readFile(t, dir+entry.Name()), 10, 64)
		require.NoError(t, err)
	}
	delete(counts, "lifespan")
	return counts
}
