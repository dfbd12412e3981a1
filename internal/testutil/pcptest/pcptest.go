// Package pcptest runs an agent under the real pmcd, and PCP's real clients
// against it, for tests and benchmarks.
package pcptest

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/pcp/pmcd"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/pmda"
)

// clientTimeout keeps a hung client from taking the whole test run with it.
const clientTimeout = 2 * time.Minute

// Version returns the version of the PCP that the tests run.
func Version(t testing.TB) pmda.Version {
	t.Helper()
	pcp, err := pmda.LoadConfig()
	require.NoError(t, err)
	version, err := pcp.Version()
	require.NoError(t, err)
	return version
}

// PMCD is a private pmcd that ends with its test. It fails the test if the
// agent has crashed and been restarted. If the test fails, the logs of pmcd and
// the agent are shown.
type PMCD struct {
	*pmcd.Server
	t     testing.TB
	agent pmcd.Agent
	// firstPID is the agent as pmcd first started it, or 0 if there is none to watch.
	firstPID int
}

// Start starts a pmcd with an agent. It skips the test under -short.
func Start(t testing.TB, agent pmcd.Agent) *PMCD {
	t.Helper()
	p := New(t)
	p.Start(agent)
	return p
}

// New prepares a pmcd without starting it, so that a test can put files in its
// folders first. It skips the test under -short.
func New(t testing.TB) *PMCD {
	t.Helper()
	testenv.Slow(t)
	testenv.Tool(t, "pmcd")
	// t.TempDir is too long for a socket, and closed to clients run as other users.
	dir, err := os.MkdirTemp("", "pmcd")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o755))
	server, err := pmcd.New(dir)
	require.NoError(t, err)

	p := &PMCD{Server: server, t: t}
	t.Cleanup(func() {
		p.Stop()
		if t.Failed() {
			t.Logf("pmcd's log:\n%s\nThe agent's log:\n%s", p.Log(), p.AgentLog())
		}
	})
	return p
}

// Start starts pmcd with an agent, in place of any that is running. Folders
// and addresses stay as they are.
func (p *PMCD) Start(agent pmcd.Agent) {
	p.t.Helper()
	p.Stop()
	p.agent = agent
	require.NoError(p.t, p.Server.Start(p.t.Context(), agent))
	p.firstPID = p.AgentPID()
}

// Stop stops pmcd, if it is running. pmcd restarts an agent that dies, which
// would hide a crash from any test that waits for its values.
func (p *PMCD) Stop() {
	p.t.Helper()
	p.Server.Stop()
	if p.firstPID != 0 {
		assert.Equal(p.t, p.firstPID, p.AgentPID(), "pmcd has restarted the agent")
	}
	p.firstPID = 0
}

// Restart stops pmcd, if it is running, and starts it with the same agent.
func (p *PMCD) Restart() {
	p.t.Helper()
	p.Start(p.agent)
}

// Command returns a command for one of PCP's programs, aimed at this pmcd's
// Unix socket. It is killed when the test ends.
func (p *PMCD) Command(tool string, args ...string) *exec.Cmd {
	p.t.Helper()
	return p.command(p.t.Context(), tool, args)
}

func (p *PMCD) command(ctx context.Context, tool string, args []string) *exec.Cmd {
	p.t.Helper()
	cmd := p.Server.Command(ctx, testenv.Tool(p.t, tool), args...)
	cmd.Dir = p.Path("tmp")
	return cmd
}

// Try runs one of PCP's programs, and returns its output and error output.
func (p *PMCD) Try(tool string, args ...string) (string, error) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), clientTimeout)
	defer cancel()
	output, err := p.command(ctx, tool, args).CombinedOutput()
	return string(output), err
}

// Run is like Try, and fails the test if the program fails.
func (p *PMCD) Run(tool string, args ...string) string {
	p.t.Helper()
	output, err := p.Try(tool, args...)
	require.NoError(p.t, err, "%s %s:\n%s", tool, strings.Join(args, " "), output)
	return output
}

// Info returns what `pminfo -f` shows for metrics or subtrees.
func (p *PMCD) Info(names ...string) Metrics {
	p.t.Helper()
	return ParseInfo(p.Run("pminfo", append([]string{"-f"}, names...)...))
}

// Record has pmlogger take some samples of metrics or subtrees, and returns
// the name of the archive.
func (p *PMCD) Record(samples int, interval time.Duration, names ...string) string {
	p.t.Helper()
	dir := p.t.TempDir()
	config, archive := filepath.Join(dir, "config"), filepath.Join(dir, "archive")
	rule := fmt.Sprintf("log mandatory on %d msec {\n%s\n}\n", interval.Milliseconds(), strings.Join(names, "\n"))
	require.NoError(p.t, os.WriteFile(config, []byte(rule), 0o644))
	p.Run("pmlogger", "-c", config, "-s", fmt.Sprint(samples), "-l", "-", archive)
	return archive
}

// AgentPID returns the agent's process.
func (p *PMCD) AgentPID() int {
	p.t.Helper()
	pid, err := p.Server.AgentPID()
	require.NoError(p.t, err)
	return pid
}

// AgentRSS returns the agent's resident memory in bytes.
func (p *PMCD) AgentRSS() int64 {
	p.t.Helper()
	return p.AgentStatus("VmRSS") << 10
}

// AgentStatus returns a number from the agent's /proc/PID/status, such as
// VmHWM (in KiB) or Threads.
func (p *PMCD) AgentStatus(field string) int64 {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.AgentPID()))
	require.NoError(p.t, err)
	_, rest, _ := bytes.Cut(status, []byte("\n"+field+":"))
	var number int64
	_, err = fmt.Sscan(string(rest), &number)
	require.NoError(p.t, err, "%s in:\n%s", field, status)
	return number
}

// AgentLog returns the log that an agent writes by default,
// $PCP_LOG_DIR/pmcd/NAME.log, or "" if there is none.
func (p *PMCD) AgentLog() string {
	text, _ := os.ReadFile(p.Path("log/pmcd", p.agent.Name+".log"))
	return string(text)
}
