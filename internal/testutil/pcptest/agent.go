package pcptest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/pcp/pmcd"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

// InfiniBand describes an agent for domain 91 with the repository's pmns file.
func InfiniBand(t testing.TB, env []string, command ...string) pmcd.Agent {
	t.Helper()
	return infiniBand(t, testenv.Root(), env, command)
}

// Simulated describes pmdaib, attached to a simulator.
func Simulated(t testing.TB, fabric ibtest.Fabric, flags ...string) pmcd.Agent {
	t.Helper()
	command := slices.Concat([]string{ibtest.Binary(t), "--ibsim", fabric.Name}, flags)
	return InfiniBand(t, []string{"SIM_HOST=" + fabric.Host}, command...)
}

func infiniBand(t testing.TB, dir string, env, command []string) pmcd.Agent {
	t.Helper()
	pmns, err := os.ReadFile(filepath.Join(dir, "pmns"))
	require.NoError(t, err)
	return pmcd.Agent{Name: "infiniband", Domain: 91, Symbol: "IB", PMNS: string(pmns), Command: command, Env: env}
}

// StartSimulated starts a pmcd with pmdaib on a simulator. With no lines of
// config, the agent has no config file.
func StartSimulated(t testing.TB, fabric ibtest.Fabric, config ...string) *PMCD {
	t.Helper()
	p := New(t)
	p.Configure(config...)
	p.Start(Simulated(t, fabric))
	return p
}

// ConfigPath returns where pmdaib looks for its config by default.
func (p *PMCD) ConfigPath() string { return p.Path("var/pmdas/infiniband/config") }

// Configure makes the config's folder and, if there are any lines, writes the config.
func (p *PMCD) Configure(lines ...string) {
	p.t.Helper()
	require.NoError(p.t, os.MkdirAll(filepath.Dir(p.ConfigPath()), 0o755))
	if len(lines) > 0 {
		require.NoError(p.t, os.WriteFile(p.ConfigPath(), []byte(strings.Join(lines, "\n")+"\n"), 0o644))
	}
}

// Reload is Configure followed by SIGHUP. It does not wait for the outcome.
func (p *PMCD) Reload(lines ...string) {
	p.t.Helper()
	p.Configure(lines...)
	require.NoError(p.t, syscall.Kill(p.AgentPID(), syscall.SIGHUP))
}

// AwaitLog waits for the agent's log to hold a text.
func (p *PMCD) AwaitLog(text string) {
	p.t.Helper()
	require.True(p.t, testenv.Until(func() bool { return strings.Contains(p.AgentLog(), text) }), "the log lacks %q", text)
}

// KillAgent sends the agent SIGKILL, after which pmcd is free to restart it.
func (p *PMCD) KillAgent() {
	p.t.Helper()
	require.NoError(p.t, syscall.Kill(p.firstPID, syscall.SIGKILL))
	p.firstPID = 0
}
