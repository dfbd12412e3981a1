package fabric_test

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestPmloggerArchivesTheFabric(t *testing.T) {
	f, c := startSmall(t)
	p := f.Port("leaf1:7")
	p.SetTraffic(5e9)
	archive := c.Record(6, time.Second, "infiniband.fabric")
	c.Run("pmlogcheck", archive)

	replay := c.Run("pmval", "-z", "-a", archive, "-t", "2", "-S", "1", "-f", "0", "-w", "20", "-i", key(p), prefix+"port.out.bytes")
	rates := regexp.MustCompile(`(?m)^\d\d:\S+ +(\d+) *$`).FindAllStringSubmatch(replay, -1)
	require.NotEmpty(t, rates, replay)
	for _, match := range rates {
		rate, err := strconv.ParseFloat(match[1], 64)
		require.NoError(t, err)
		assert.InEpsilon(t, 5e9, rate, 0.1, replay) // the machine may be loaded
	}
	assert.Regexp(t, `(?m) 19 *$`, c.Run("pmval", "-z", "-U", archive, prefix+"links"))
}

func TestLaneCountersComeOnRequest(t *testing.T) {
	f, c := startSmall(t)
	c.awaitCounters(smallPorts)
	assert.Zero(t, f.Stats().Count(mad.ClassPMA, mad.ExtendedSpeeds.Attribute))
	c.await(state{key(f.Port("leaf1:7")): {"port.fec.uncorrectable": "0"}, key(f.Port("leaf3:1")): {"port.fec.uncorrectable": none}})
}

func (c collector) scrape(names string) (page string) {
	address := c.StartProxy()
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		response, err := http.Get(fmt.Sprintf("http://%s/metrics?names=%s", address, names))
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		page = string(body)
		require.Equal(t, smallPorts, strings.Count(page, "\ninfiniband_fabric_port_out_bytes{"))
	}, testenv.Patience, testenv.Tick)
	return page
}

func TestAnyNodeDescriptionPassesThroughPmproxy(t *testing.T) {
	f, socket := small(t)
	labels := map[string]string{
		`a"} 1` + "\n" + `forged{x="`: `a?} 1 forged{x=?`,
		`back\slash\`:                 `back?slash?`,
		"\x1b[2J\xff\u202e\u00e9":     `?[2J???`,
		`<b>&{,}=#$(id)%s%n`:          `<b>&{,}=#$(id)%s%n`,
		strings.Repeat(`"`, 64):       strings.Repeat("?", 64),
	}
	wanted, next := map[string]string{}, 2
	for description, label := range labels {
		p := f.Port(fmt.Sprintf("leaf%d:%d", 1+next/4, 1+next%4)).Peer()
		p.Node.Rename(description)
		wanted[p.Node.GUID.String()] = label
		next++
	}
	f.Node("leaf1").Rename(strings.Repeat(`\`, 64))
	f.Node("node12").Rename("")
	c := prepare(t).start(socket)
	c.await(healthy)
	page := c.scrape("infiniband.fabric")

	for guid, label := range wanted {
		line := regexp.MustCompile(`(?m)^infiniband_fabric_port_up\{.*\bguid="` + guid + `".*\} 1$`).FindString(page)
		for _, part := range []string{`node_name="` + label + `"`, `node_type="ca"`, `port="1"`, `peer="0x`, `peer_name="`} {
			assert.Contains(t, line, part)
		}
	}
	for line := range strings.Lines(page) {
		require.Regexp(t, `^(#.*|infiniband_\w+\{(\w+="[^"\\]*",?)*\} \S+|)\n$`, line)
	}
	promtool := exec.CommandContext(t.Context(), testenv.Tool(t, "promtool"), "check", "metrics")
	promtool.Stdin = strings.NewReader(page)
	output, _ := promtool.CombinedOutput() // it also fails for PCP's way of naming counters
	assert.NotContains(t, string(output), "error while linting")
}
