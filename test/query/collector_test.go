// Package query tests performance queries and their metrics from end to end:
// the real binary under the real pmcd, on a simulated fabric with planted faults.
package query

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/patest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
)

type collector struct {
	*pcptest.PMCD
	sim.Planted
	t       *testing.T
	subnet  *sim.Fabric
	socket  ibtest.Fabric
	address string // on TCP
}

// start returns once the collector has rates. Every link of its fabric is a
// tenth full, but for the planted ones.
func start(t *testing.T) *collector {
	c := startWith(t, func(c *collector) string { return "fabric via ibsim0:1\nsweep = 1s\nlisten = " + c.address })
	c.await("-o focusPorts")
	return c
}

func startWith(t *testing.T, config func(*collector) string) *collector {
	c := &collector{PMCD: pcptest.New(t), t: t, address: "127.0.0.1:" + pcptest.FreePort(t)}
	var err error
	c.subnet, err = sim.FatTree(60)
	require.NoError(t, err)
	c.subnet.SetLoad(0.1)
	c.Planted, err = c.subnet.Plant(1)
	require.NoError(t, err)
	for _, host := range []string{"node1", "node2", "node3"} {
		c.subnet.Port(host).SetPKeys(0xFFFF, 0x8012)
	}
	c.socket = ibtest.Serve(t, c.subnet)
	c.Configure(config(c))
	c.Start(pcptest.Simulated(t, c.socket))
	return c
}

// try runs pmdaib query, and returns all that it printed.
func (c *collector) try(args string) (string, error) {
	command := exec.CommandContext(c.t.Context(), ibtest.Binary(c.t), append([]string{"query"}, strings.Fields(args)...)...)
	command.Env = append(os.Environ(), c.Env()...)
	output, err := command.CombinedOutput()
	return string(output), err
}

func (c *collector) await(args string) {
	c.t.Helper()
	require.Eventually(c.t, func() bool {
		_, err := c.try(args)
		return err == nil
	}, testenv.Patience, testenv.Tick, args)
}

func (c *collector) query(format string, args ...any) string {
	c.t.Helper()
	output, err := c.try(fmt.Sprintf(format, args...))
	require.NoError(c.t, err, output)
	return output
}

// answer holds the parts of any JSON answer that these tests look at.
type answer struct {
	Image string
	Links []struct {
		Value     float64
		PeerValue float64 `json:"peer_value"`
		Name      string
		LID, Port int
		Remarks   string
	}
	Ports    []struct{ Name string }
	Counters []struct {
		Counter string
		Value   uint64
	}
	Traffic []struct {
		Total int `json:"total_mb_s"`
		Max   int `json:"max_mb_s"`
	}
	Scores []struct{ Max int }
}

func (c *collector) ask(format string, args ...any) (a answer) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(c.query("--json "+format, args...)), &a))
	return a
}

func (a answer) counter(name string) (value uint64) {
	for _, counter := range a.Counters {
		if counter.Counter == name {
			value = counter.Value
		}
	}
	return value
}

func (c *collector) opapaquery(format string, args ...any) string {
	c.t.Helper()
	output, succeeded := patest.Opapaquery(c.t, c.address, patest.Parameters(c.t, ""), fmt.Sprintf(format, args...))
	require.True(c.t, succeeded, output)
	return output
}
