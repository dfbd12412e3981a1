package query

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/testenv"
)

func instanceOf(port *sim.Port) string {
	return fmt.Sprintf("%s:%d %s", port.Node.GUID, port.Number, port.Node.Name())
}

func TestMetricsNameThePlantedFaults(t *testing.T) {
	c := start(t)
	const prefix, all, first = "infiniband.fabric.", "ibsim0:1/All", "ibsim0:1/1"
	metrics := c.Info(prefix+"group", prefix+"top", prefix+"port.score")
	figure := func(name, instance string) float64 {
		number, err := strconv.ParseFloat(metrics[prefix+name][instance], 64)
		require.NoError(t, err, name)
		return number
	}
	ports := len(c.subnet.LinkedPorts())

	for focus, port := range map[string]*sim.Port{"utilhigh": c.Hot, "pktrate": c.Hot, "integrity": c.Bad, "congestion": c.Congested} {
		assert.Equal(t, instanceOf(port)+" -> "+instanceOf(port.Peer()), metrics[prefix+"top."+focus+".link"][first], focus)
	}
	assert.Len(t, metrics[prefix+"top.integrity.link"], 1, "healthy links are not named")
	assert.Len(t, metrics[prefix+"top.integrity.value"], 10)
	assert.InDelta(t, 97, figure("top.utilhigh.value", first), 12)
	assert.InDelta(t, 10, figure("top.utillow.value", first), 3)
	assert.InEpsilon(t, 0.97*25e9/sim.PacketSize, figure("top.pktrate.value", first), 0.15)

	assert.EqualValues(t, ports, figure("group.internal.ports", all))
	assert.InEpsilon(t, 2.5e9*float64(ports), figure("group.internal.byte_rate", all), 0.25)
	assert.InDelta(t, 97, figure("group.utilisation.max", all), 12)
	assert.EqualValues(t, 1, figure("group.utilisation.ports", all+"/90-100")+figure("group.utilisation.ports", all+"/80-90"))
	assert.EqualValues(t, 2, figure("group.integrity.over", all), "both ends have lost lanes")
	assert.EqualValues(t, ports-1, figure("group.congestion.ports", all+"/0-25"))
	assert.Zero(t, figure("group.congestion.untimed", all))
	assert.NotContains(t, metrics[prefix+"group.out.byte_rate"], all, "no port leads out of All")

	assert.Len(t, metrics[prefix+"port.score.integrity"], ports)
	assert.EqualValues(t, 300, figure("port.score.integrity", instanceOf(c.Bad.Peer())))
	assert.Greater(t, figure("port.score.congestion", instanceOf(c.Congested)), 6500.0)

	summary := 0
	for _, values := range c.Info(prefix+"group", prefix+"top") {
		summary += len(values)
	}
	assert.InDelta(t, 300, summary, 100)
	archive := c.Record(2, 100*time.Millisecond, prefix+"group", prefix+"top")
	assert.Contains(t, c.Run("pminfo", "-a", archive, "-f", prefix+"top.congestion.link"), instanceOf(c.Congested))
}

func TestScoresGoWithTheirReadingsAndNumbersStay(t *testing.T) {
	c := start(t)
	const score, groupPorts = "infiniband.fabric.port.score.routing", "infiniband.fabric.group.external.ports"
	silent := c.subnet.Port("node9")
	require.Contains(t, c.Info(score)[score], instanceOf(silent))
	silent.Node.SetSilence(sim.Silent)
	require.Eventually(t, func() bool {
		scores := c.Info(score)[score]
		return len(scores) > 0 && scores[instanceOf(silent)] == ""
	}, testenv.Patience, testenv.Tick)
	assert.Equal(t, "node9", c.ask("-o focusPorts -c norespport").Links[0].Name)

	numberOf := func(group string) string {
		return regexp.MustCompile(`\d+ or "ibsim0:1/` + group + `"`).FindString(c.Run("pminfo", "-f", groupPorts))
	}
	c.Reload("fabric via ibsim0:1\nsweep = 1s\ngroup b = name:leaf1\n")
	require.Eventually(t, func() bool { return numberOf("b") != "" }, testenv.Patience, testenv.Tick)
	before := numberOf("b")
	c.Reload("fabric via ibsim0:1\nsweep = 1s\ngroup a = name:leaf2\ngroup b = name:leaf1\n")
	c.Restart()
	require.Eventually(t, func() bool { return numberOf("a") != "" }, testenv.Patience, testenv.Tick)
	assert.Equal(t, before, numberOf("b"))
}
