package query

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
)

func TestCableinfoOnInfiniBand(t *testing.T) {
	c := startWith(t, func(c *collector) string {
		c.subnet.Port("node7").SetCable(sim.Cable{Kind: sim.AOC, Vendor: "Acme\x1b[2J", Part: "P-1", Serial: "S 7", Metres: 30})
		c.subnet.Node("node8").SetVSKey(0x5EC2E7)
		return "fabric via ibsim0:1\nsweep = 1s\ndiagnostics = 5m"
	})
	type end struct {
		LID, Port            int
		Vendor, Part, Serial string
		LengthM              float64
		RxPowerMW            []float64
	}
	ask := func(args string) (ends []end) {
		_, output, _ := strings.Cut(c.query("-o cableinfo --json %s", args), "[") // Notes come first.
		require.NoError(t, json.Unmarshal([]byte("["+output), &ends))
		return ends
	}
	c.await("-o focusPorts")
	require.Eventually(t, func() bool {
		output, err := c.try("-o cableinfo -I")
		return err == nil && !strings.Contains(output, "not yet read")
	}, testenv.Patience, testenv.Tick)

	port := c.subnet.Port("node7")
	for _, way := range []string{"--ibsim " + c.socket.Name, "-I"} {
		assert.Equal(t, []end{{int(port.LID()), 1, "Acme?[2J", "P-1", "S 7", 30, []float64{1, 1, 1, 1}}}, ask(way+" -l node7"), way)
		assert.Contains(t, ask(fmt.Sprintf("%s -l %d", way, port.Peer().LID())),
			end{int(port.Peer().LID()), int(port.Peer().Number), "Acme?[2J", "P-1", "S 7", 30, []float64{1, 1, 1, 1}}, way)
		assert.Len(t, ask(way), len(c.subnet.LinkedPorts()), way)
		assert.Empty(t, ask(way+" -l 9999"), way)
		assert.Regexp(t, `(?s)No values for .*\nSerial +-\n.*\nError +no answer\n`, c.query("-o cableinfo -l node8 %s", way), way)
	}
}
