package fabric_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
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

// report is the JSON of `pmdaib health`, as another program would declare it.
type report struct {
	Findings []reported
}

type reported struct {
	ID, Kind, Severity, Text, Advice string
	Muted                            bool
	Since                            time.Time
	Until                            *time.Time
	Ends                             []struct {
		GUID, Name string
		Port       int
	}
	Evidence []struct {
		Name  string
		Value float64
	}
}

// summary names each finding by its kind and its ends.
func (r report) summary() []string {
	lines := []string{}
	for _, f := range r.Findings {
		line := f.Kind
		for _, end := range f.Ends {
			line += fmt.Sprintf(" %s:%d", end.Name, end.Port)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

func parseReport(t *testing.T, result ibtest.Result) (r report) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &r), result.Stderr)
	return r
}

func (c collector) pmdaibCommand(program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(c.t.Context(), program, args...)
	command.Env = append(os.Environ(), c.Env()...)
	return command
}

func runCommand(t *testing.T, command *exec.Cmd) ibtest.Result {
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	require.NotNil(t, command.ProcessState, err)
	return ibtest.Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: command.ProcessState.ExitCode()}
}

func (c collector) pmdaib(args ...string) ibtest.Result {
	return runCommand(c.t, c.pmdaibCommand(ibtest.Binary(c.t), args...))
}

// awaitHealth waits until the command has this status and exactly these findings, in order of summary.
func (c collector) awaitHealth(args string, status int, want ...string) (got report) {
	c.t.Helper()
	var result ibtest.Result
	testenv.Until(func() bool {
		result, got = c.pmdaib(append([]string{"health", "--json"}, strings.Fields(args)...)...), report{}
		return json.Unmarshal([]byte(result.Stdout), &got) == nil && slices.Equal(got.summary(), want) && result.Status == status
	})
	require.Equal(c.t, append([]string{}, want...), got.summary(), result.Stderr)
	require.Equal(c.t, status, result.Status, result.Stdout)
	return got
}

func TestHealthFromFaultToHistory(t *testing.T) {
	f, c := startSmall(t, "hold = 1h")
	c.awaitHealth("", 0)
	assert.Regexp(t, `^HEALTHY: no findings in 19 links and 17 nodes, at .*\n\nNote: Optics.* not being watched.*\n$`, c.pmdaib("health").Stdout)
	assert.Contains(t, c.pmdaib("health", "--json").Stdout, `"findings": []`)

	const errors, down = "link_errors leaf2:2 node06:1", "link_down leaf3:1 node09:1"
	f.Port("node06:1").Add(mad.SymbolErrors, 50)
	found := c.awaitHealth("", 1, errors).Findings[0]
	assert.Equal(t, "warning", found.Severity)
	assert.Equal(t, f.Node("leaf2").GUID.String(), found.Ends[0].GUID)
	assert.EqualValues(t, 50, found.Evidence[0].Value)
	assert.Nil(t, found.Until)
	assert.NotEmpty(t, found.Advice)

	f.Port("node09:1").Pull()
	assert.Equal(t, "link_down", c.awaitHealth("", 2, down, errors).Findings[0].Kind, "the worst comes first")
	assert.Regexp(t, `^CRITICAL: 2 findings \(1 critical, 1 warning\) in .*\n\nCRITICAL link_down: The link from leaf3 port 1 to node09 port 1 is down.\n`, c.pmdaib("health").Stdout)
	c.awaitHealth("--nodes node[05-06]", 1, errors)
	c.awaitHealth("--nodes node02,node03", 0)

	f.Port("node09:1").Restore()
	c.awaitHealth("", 1, errors)
	c.Restart()
	assert.Equal(t, found.Since, c.awaitHealth("", 1, errors).Findings[0].Since)
	assert.NotNil(t, c.awaitHealth("--since 1h", 2, down, errors).Findings[0].Until)
	c.awaitHealth("--since 3h --until 2h", 3)

	for cause, args := range map[string]string{
		"the fabric has no node99": "--nodes node[02,99]", "want a time back": "--since yesterdayish", "unknown flag": "--nonsense",
		"needs --direct or --local": "--ibsim x", "needs a flag before it": "node02",
	} {
		result := c.pmdaib(append([]string{"health"}, strings.Fields(args)...)...)
		assert.Equal(t, 3, result.Status, args)
		assert.Contains(t, result.Stderr, cause)
	}
	c.Stop()
	result := c.pmdaib("health")
	assert.Equal(t, 3, result.Status)
	assert.Contains(t, result.Stderr, "no fabric collector answers")
}

func TestOnlyRootMutes(t *testing.T) {
	testenv.NeedRoot(t)
	f, socket := small(t)
	address := "127.0.0.1:" + pcptest.FreePort(t)
	c := prepare(t, "listen = "+address).start(socket)
	c.awaitHealth("", 0)
	f.Node("leaf3").PowerOff()
	c.awaitHealth("", 2, "switch_down leaf3:0")

	mute := []string{"mute", "leaf3", "--for", "2h", "--reason", "new \x1b[2Jfirmware"}
	assert.Contains(t, c.pmdaib(append(mute, "-a", address)...).Stderr, "only root, on the collector itself")
	// PCP's group can open the socket, and so can list the mutes.
	var socketFile syscall.Stat_t
	require.NoError(t, syscall.Stat(c.Path("run/pmdaib.socket"), &socketFile))
	asMember := func(args ...string) ibtest.Result {
		program := filepath.Join(c.Path("run"), "pmdaib")
		require.NoError(t, exec.Command("install", ibtest.Binary(t), program).Run())
		command := c.pmdaibCommand(program, args...)
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: socketFile.Gid}}
		return runCommand(t, command)
	}
	assert.Contains(t, asMember(mute...).Stderr, "only root, on the collector itself")
	c.awaitHealth("", 2, "switch_down leaf3:0")

	require.Zero(t, c.pmdaib(mute...).Status)
	assert.Zero(t, c.pmdaib("health").Status)
	c.KillAgent()
	c.Restart()
	assert.True(t, c.awaitHealth("", 0, "switch_down leaf3:0").Findings[0].Muted)
	assert.Regexp(t, `\n1 +leaf3 .* new \?\[2Jfirmware\n`, asMember("mute", "--list").Stdout)
	require.Zero(t, c.pmdaib("mute", "--end", "1").Status)
	assert.Equal(t, 2, c.pmdaib("health").Status)
}

func TestHealthAsksSeveralCollectors(t *testing.T) {
	f, socket := small(t)
	var (
		collectors []collector
		addresses  []string
	)
	for i, host := range []string{"node02", "node03"} {
		addresses = append(addresses, "127.0.0.1:"+pcptest.FreePort(t))
		collectors = append(collectors, prepare(t, fmt.Sprintf("share = %d/2", i+1), "listen = "+addresses[i]).start(socket.At(host)))
	}
	c, both := collectors[0], "-h "+strings.Join(addresses, ",")
	c.awaitHealth(both, 0)
	assert.Contains(t, c.pmdaib("health", "-h", strings.Join(addresses, ",")).Stdout, "19 links and 17 nodes")
	assert.Contains(t, c.pmdaib("health").Stdout, "lacks the part of the fabric that has share 2/2")
	c.awaitHealth("--nodes node09", 3)

	for _, port := range f.LinkedPorts() {
		port.Add(mad.SymbolErrors, 50)
	}
	require.Eventually(t, func() bool {
		found := parseReport(t, c.pmdaib(strings.Fields("health --json "+both)...)).Findings
		return len(found) == 19 && !slices.ContainsFunc(found, func(f reported) bool { return len(f.Evidence) != 2 })
	}, testenv.Patience, testenv.Tick, "each cable once, with the errors of both ends")

	collectors[1].Stop()
	result := c.pmdaib(strings.Fields("health " + both)...)
	assert.Equal(t, 3, result.Status)
	assert.Contains(t, result.Stdout, "The collector on "+addresses[1]+" gives no answer.")
}

func TestDirectNeedsNoCollector(t *testing.T) {
	f, socket := small(t)
	direct := func(args ...string) ibtest.Result {
		return socket.Pmdaib(append([]string{"health", "--direct"}, args...)...)
	}
	baseline := filepath.Join(t.TempDir(), "baseline")
	require.NoError(t, os.WriteFile(baseline, []byte(socket.Pmdaib("discover").Stdout), 0o644))
	healthy := direct()
	require.Zero(t, healthy.Status)
	assert.Contains(t, healthy.Stdout, "cannot show congestion")
	assert.Contains(t, healthy.Stdout, "Without --baseline")
	ofPorts := direct("--baseline", baseline, "--nodes", "leaf1:[1-2]").Stdout
	assert.Contains(t, ofPorts, "no findings in the links at 2 ports")
	assert.NotContains(t, ofPorts, "Without --baseline")

	f.Node("node06").Rename("node06 \x1b]0;owned\a")
	f.Port("leaf2:2").Add(mad.SymbolErrors, 40_000)
	f.Port("leaf1:2").SetLink(mad.Link{Width: mad.Width1x, Speed: mad.HDR})
	f.Port("leaf3:1").Pull()
	f.Node("node11").SetSilence(sim.Silent)
	result := direct("--json")
	assert.Equal(t, 1, result.Status)
	assert.Equal(t, []string{"link_degraded leaf1:2 node02:1", "link_down leaf3:1", "link_errors leaf2:2 node06 ?]0;owned?:1", "node_silent leaf3:3"}, parseReport(t, result).summary())
	assert.Contains(t, socket.Try("ibqueryerrors").Stdout, "SymbolErrorCounter == 40000")

	assert.Contains(t, parseReport(t, direct("--json", "--nodes", "node02,node10")).summary(), "link_down leaf3:1", "it may have been an uplink")

	result = direct("--json", "--baseline", baseline, "--nodes", "node[09-11]")
	assert.Equal(t, 2, result.Status)
	assert.Equal(t, []string{"link_down leaf3:1 node09:1", "node_silent node11:1 leaf3:3"}, parseReport(t, result).summary())
	assert.Zero(t, f.Stats().Sets)

	f.Origin().Pull()
	result = direct()
	assert.Equal(t, 3, result.Status, result.Stdout)
}

func TestDirectSeesWhatFECHides(t *testing.T) {
	f, socket := small(t)
	for _, p := range f.LinkedPorts() {
		p.SetFEC(sim.RSFEC)
		p.AddField(mad.ExtendedSpeedsRSFEC, mad.RSCorrectableBlocks, 1<<40)
	}
	require.Zero(t, socket.Pmdaib("health", "--direct").Status, "corrected blocks fill their counter on any link")
	f.Port("leaf1:2").AddField(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, 500)
	assert.Equal(t, []string{"link_errors leaf1:2 node02:1"}, parseReport(t, socket.Pmdaib("health", "--direct", "--json")).summary())
}

// ibsim cannot narrow a running link, count a flap or hang a node.
func TestFindingsOnRealIbsimWithOpenSM(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const leaf1, leaf2, node2, node3, node4 = "S-0002c9030000a100", "S-0002c9030000a200", "H-0002c90300001200", "H-0002c90300001300", "H-0002c90300001400"
	ibsim := ibtest.StartIbsim(t, ibtest.SmallTopology())
	sm := ibsim.OpenSM()
	ibsim.SetCounter(node2, 1, "PortCounters.SymbolErrorCounter", 40_000)
	assert.Equal(t, []string{"link_errors leaf1:2 node2:1"}, parseReport(t, ibsim.Pmdaib("health", "--direct", "--json")).summary())
	c := prepare(t, "hold = 3s").start(ibsim.Fabric)
	c.awaitHealth("--since 1m", 1, "link_errors leaf1:2 node2:1")
	c.awaitHealth("", 0)
	change := func(commands ...string) {
		for _, command := range commands {
			ibsim.Console("%s", command)
		}
		sm.Sweep()
	}

	change(`Unlink "` + leaf1 + `"[8]`)
	c.awaitHealth("", 2, "link_down leaf1:8 leaf2:8")
	change(`ReLink "`+leaf1+`"[8]`, `Unlink "`+node3+`"`)
	c.awaitHealth("", 2, "link_down leaf2:1 node3:1")
	change(`ReLink "` + node3 + `"`)
	c.awaitHealth("", 0)
	change(`Unlink "` + leaf2 + `"`)
	c.awaitHealth("", 2, "switch_down leaf2:0")
	change(`ReLink "` + leaf2 + `"`)
	c.awaitHealth("", 0)

	c.reload("hold = 1h")
	ibsim.SetCounter(node4, 1, "PortCounters.PortRcvErrors", 20)
	ibsim.SetCounter(leaf1, 7, "PortCounters.PortXmitDiscards", 20)
	ibsim.SetCounter(leaf2, 1, "PortCounters.LinkDownedCounter", 3)
	ibsim.SetCounter(node3, 1, "PortCounters.LinkDownedCounter", 3)
	counted := []string{"discards leaf1:7 leaf2:7", "link_errors leaf2:2 node4:1", "link_flapping leaf2:1 node3:1"}
	c.awaitHealth("", 2, counted...)
	sm.Stop()
	c.awaitHealth("", 2, append(counted, "subnet_manager node1:0")...)
}
