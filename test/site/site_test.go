// Package site tests the files under pcp/ with the tools that read them. The
// agent runs on the simulator under the real pmcd.
package site

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/ibsim"
	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
)

const (
	collectorConfig = "fabric via ibsim0:1\nsweep = 1s\n"
	localPort       = "ibsim0:1"
	// hostileName leaves a file behind if a shell reads it, and starts a line if a log does.
	hostileName = "x';$(>hit) `>hit`|\"\\\nJan 1 forged"
)

// site is a machine with the agent, on which Install has linked the files under pcp/.
type site struct {
	*pcptest.PMCD
	t   testing.TB
	env []string
	// web is the address of the agent's own server.
	web string
	// removeAdapter takes the simulator away from the agent.
	removeAdapter func()
}

func healthyFabric() *sim.Fabric {
	f := sim.Small()
	// Older models would fill their traffic counters within the test.
	f.SetModel(sim.ModelNew)
	f.SetLoad(0.2)
	return f
}

func startSite(t testing.TB, f *sim.Fabric, config string, agentEnv ...string) *site {
	t.Helper()
	s := &site{PMCD: pcptest.New(t), t: t, web: "127.0.0.1:" + pcptest.FreePort(t)}
	s.env = append(s.LinkCompanions(), "XDG_RUNTIME_DIR="+s.Path("desktop"), "PMLOGGER_LOCAL=1", "QT_QPA_PLATFORM=offscreen")
	require.NoError(t, os.Mkdir(s.Path("desktop"), 0o700))

	socket := ibtest.SocketName()
	server, err := ibsim.Listen(socket, f)
	require.NoError(t, err)
	s.removeAdapter = sync.OnceFunc(func() { assert.NoError(t, server.Close()) })
	t.Cleanup(s.removeAdapter)
	s.Configure(config, s.webSetting())
	agent := pcptest.Simulated(t, ibtest.Socket(t, socket))
	agent.Env = append(agent.Env, agentEnv...)
	s.Start(agent)
	return s
}

func (s *site) webSetting() string { return "web = " + s.web }

// startCollector returns once two sweeps have given every port a utilisation.
func startCollector(t testing.TB, f *sim.Fabric, extraConfig string, agentEnv ...string) *site {
	t.Helper()
	s := startSite(t, f, collectorConfig+extraConfig, agentEnv...)
	const metric = "infiniband.fabric.port.utilisation"
	s.await("two sweeps", func() bool { return len(s.Info(metric)[metric]) > 0 })
	return s
}

func (s *site) command(tool string, args ...string) *exec.Cmd {
	s.t.Helper()
	cmd := s.Command(tool, args...)
	cmd.Env = append(cmd.Env, s.env...)
	return cmd
}

// run returns the output and error output of a program that must succeed.
func (s *site) run(tool string, args ...string) string {
	s.t.Helper()
	// After an error pmchart waits in a dialog, so every program runs under timeout.
	limited := append([]string{fmt.Sprint(testenv.Patience.Seconds()), testenv.Tool(s.t, tool)}, args...)
	output, err := s.command("timeout", limited...).CombinedOutput()
	require.NoError(s.t, err, "%s %q:\n%s", tool, args, output)
	return string(output)
}

// transcript is what a running program has printed so far.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *transcript) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *transcript) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// background runs a program until the test ends.
func (s *site) background(tool string, args ...string) *transcript {
	s.t.Helper()
	cmd, output := s.command(tool, args...), &transcript{}
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	require.NoError(s.t, cmd.Start())
	s.t.Cleanup(func() {
		_ = cmd.Wait() // the end of the test's context has killed it
		if text := output.String(); s.t.Failed() {
			s.t.Logf("%s's last output:\n%s", tool, text[max(0, len(text)-3000):])
		}
	})
	return output
}

func (s *site) await(what string, done func() bool) {
	s.t.Helper()
	require.True(s.t, testenv.Until(done), "gave up waiting for %s", what)
}

// awaitOpen waits until so many findings of a kind are open.
func (s *site) awaitOpen(kind string, count int) {
	s.t.Helper()
	const metric = "infiniband.finding.open"
	s.await(fmt.Sprint(count, " of ", kind), func() bool { return s.Info(metric)[metric][localPort+"/"+kind] == fmt.Sprint(count) })
}

// mute runs pmdaib mute, which only root may.
func (s *site) mute(args ...string) {
	s.t.Helper()
	testenv.NeedRoot(s.t)
	s.run(ibtest.Binary(s.t), append([]string{"mute"}, args...)...)
}

func (s *site) write(name, text string) string {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(s.Path(name), []byte(text), 0o644))
	return s.Path(name)
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// key returns the first word of a fabric port's instance name.
func key(p *sim.Port) string { return fabric.Place{Node: p.Node.GUID, Port: p.Number}.String() }

func keys(ports []*sim.Port) []string {
	var names []string
	for _, p := range ports {
		names = append(names, key(p))
	}
	return names
}
