package agent_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// medianRate returns the middle of three rates that pmval works out, since a
// loaded machine may delay one of pmcd's timestamps.
func (a agent) medianRate(metric, instance string) float64 {
	a.t.Helper()
	var rates []float64
	output := a.Run("pmval", "-t", "1", "-s", "3", "-f", "0", "-w", "20", "-i", strconv.Quote(instance), "infiniband."+metric)
	for line := range strings.Lines(output) {
		if rate, err := strconv.ParseFloat(strings.TrimSpace(line), 64); err == nil {
			rates = append(rates, rate)
		}
	}
	require.NotEmpty(a.t, rates, output)
	slices.Sort(rates)
	return rates[len(rates)/2]
}

func TestPmvalShowsTheTrueRate(t *testing.T) {
	t.Parallel()
	f, fabric := small(t)
	f.Port("node01:1").SetTraffic(20e9)
	a := startAgent(t, fabric)
	a.number("port.out.bytes", local)
	assert.InEpsilon(t, 20e9, a.medianRate("port.out.bytes", local), 0.02)
}

func TestPmstoreChecksRanges(t *testing.T) {
	testenv.NeedRoot(t)
	f, fabric := small(t)
	a := startAgent(t, fabric, lines(f, "node01:1", "node05:1")...)
	store := func(instance, metric, value string) (string, error) {
		return a.Try("pmstore", "-i", instance, "--", "infiniband."+metric, value)
	}
	for _, test := range []struct {
		instance, metric, was string
		bad, good             []string
	}{
		{"node05:1", "control.query_timeout", "1000", []string{"0", "-5", "30001"}, []string{"1", "30000", "250"}},
		{"ERR_SYM", "control.hiwat", "32768", []string{"0", "65536"}, []string{"65535", "100"}},
		{"ERR_LOCALINTEG", "control.hiwat", "8", []string{"16"}, []string{"15"}},
	} {
		for _, value := range test.bad {
			output, _ := store(test.instance, test.metric, value)
			assert.Contains(t, output, "Bad input to pmstore", value)
			a.expect(test.instance, map[string]string{test.metric: test.was})
		}
		for _, value := range test.good {
			output, err := store(test.instance, test.metric, value)
			require.NoError(t, err, output)
			a.expect(test.instance, map[string]string{test.metric: value})
		}
	}
	a.expect("node01:1", map[string]string{"control.query_timeout": "1000"})

	// 200 fits some counters and not others, and so changes none.
	output, _ := a.Try("pmstore", "infiniband.control.hiwat", "200")
	assert.Contains(t, output, "Bad input to pmstore")
	a.expect("ERR_SYM", map[string]string{"control.hiwat": "100"})
	a.number("port.lid", "node05:1") // pmstore needs a value, which a timeout of 1 ms may have cost for a while
	output, _ = store("node05:1", "port.lid", "3")
	assert.Contains(t, output, "No permission")

	port := f.Port("node05")
	port.Add(mad.SymbolErrors, 101)
	a.expect("node05:1", map[string]string{"port.total.errors.symbol": "101"})
	require.Eventually(t, func() bool { return port.Narrow(mad.SymbolErrors) == 0 }, testenv.Patience, testenv.Tick, "the new mark applies")
}

func TestPmstoreIsForRootAlone(t *testing.T) {
	_, fabric := small(t)
	a := startAgent(t, fabric)
	args := []string{"-i", "ERR_SYM", "infiniband.control.hiwat", "1"}

	output, _ := a.Try("pmstore", append([]string{"-h", a.Address()}, args...)...)
	assert.Contains(t, output, "No permission", "TCP does not say who calls")

	const nobody = 65534
	command := a.Command("pmstore", args...)
	if os.Getuid() == 0 {
		command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	text, _ := command.CombinedOutput()
	assert.Contains(t, string(text), "No permission")
	a.expect("ERR_SYM", map[string]string{"control.hiwat": "32768"})
}

func TestLabelsGiveDevicePortAndGUID(t *testing.T) {
	f, fabric := small(t)
	a := startAgent(t, fabric, lines(f, "leaf2:3")...)
	port := fmt.Sprintf(`"guid":"%s"`, f.Port("leaf2:3").GUID)
	a.expect("leaf2:3", map[string]string{"port.rate": "56"})
	for metric, labels := range map[string][]string{
		"port.in.bytes":         {`"agent":"infiniband"`, `"simulated":"yes"`, `"device":"ibsim0"`, `"port":3`, port},
		"port.lane.correctable": {`"leaf2:3/lane3"`, `"lane":3`, `"port":3`, port},
		"hca.numports":          {`"device":"ibsim0"`, fmt.Sprintf(`"guid":"%s"`, f.Node("node01").GUID)},
	} {
		output := a.Run("pminfo", "-l", "infiniband."+metric)
		for _, label := range labels {
			assert.Contains(t, output, label)
		}
	}
}

func TestPminfoShowsHelpForEveryMetric(t *testing.T) {
	_, fabric := small(t)
	a := startAgent(t, fabric)
	output := a.Run("pminfo", "-tT", "infiniband")
	assert.NotContains(t, output, "not available")
	assert.Equal(t, strings.Count(a.Run("pminfo", "infiniband"), "\n"), strings.Count(output, "\nHelp:\n"))
}

func TestGUIDsAreTextFromPCP703(t *testing.T) {
	_, fabric := small(t)
	a := newAgent(t)
	for version, want := range map[string][2]string{
		"7.0.2": {"783964675507712", "783964675507713"},
		"7.0.3": {"0002:c903:0000:0600", "0002:c903:0000:0601"},
	} {
		a.run([]string{"PCP_VERSION=" + version}, "--ibsim", fabric.Name)
		a.expect("ibsim0", map[string]string{"hca.node_guid": want[0]})
		a.expect(local, map[string]string{"port.guid": want[1]})
	}
}

func TestTimingsComeThroughTheMMVAgent(t *testing.T) {
	_, fabric := small(t)
	a := startAgent(t, fabric)
	a.number("port.in.bytes", local)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		output, _ := a.Try("pminfo", "-f", "mmv.pmdaib")
		timings := pcptest.ParseInfo(output)
		assert.Regexp(c, `^[1-9]`, timings["mmv.pmdaib.fetch_time"]["max"])
		assert.Equal(c, "0", timings["mmv.pmdaib.sweep_time"]["max"])
	}, testenv.Patience, testenv.Tick)
	a.Stop()
	assert.FileExists(t, a.Path("tmp/mmv/pmdaib"), "they outlive the agent")
}

func TestTrialRunWritesNoTimings(t *testing.T) {
	_, fabric := small(t)
	a := newAgent(t)
	a.run([]string{"PCP_TMP_DIR=" + t.TempDir()}, "--ibsim", fabric.Name)
	a.number("port.in.bytes", local)
	assert.NoFileExists(t, a.Path("tmp/mmv/pmdaib"))

	a.start(fabric)
	a.number("port.in.bytes", local)
	assert.FileExists(t, a.Path("tmp/mmv/pmdaib"))
}
