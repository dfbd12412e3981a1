// Package ibtest runs the real InfiniBand tools in tests: ibsim, OpenSM and
// infiniband-diags. The tools reach real ibsim and our own simulator alike,
// through the libumad2sim shim. Everything started here ends with its test.
package ibtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/ibsim"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// patience bounds every wait. It is long because tests share their machine.
const patience = 3 * time.Minute

// Fabric is a way into a simulated fabric: a socket and the node to attach at.
type Fabric struct {
	// Name is the socket's name, as --ibsim and IBSIM_SOCKNAME take it.
	Name string
	// Host is the node's ID or description, as SIM_HOST takes it. Empty means
	// the simulator's default, which for real ibsim is the file's first node.
	Host string

	t testing.TB
	// freeSlot, if set, tells the simulator that a client was killed.
	freeSlot func(pid int)
}

// Result is what a program printed, and its exit status.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// SocketName returns a name that no other test uses.
func SocketName() string { return "test-" + rand.Text()[:12] }

// Socket returns the way into a simulator that already serves name.
func Socket(t testing.TB, name string) Fabric { return Fabric{Name: name, t: t} }

// Serve offers a fabric, such as a *sim.Fabric, on a socket of its own.
func Serve(t testing.TB, handler ibsim.Handler) Fabric {
	t.Helper()
	fabric := Socket(t, SocketName())
	server, err := ibsim.Listen(fabric.Name, handler)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return fabric
}

// At returns the same fabric, entered at another node.
func (f Fabric) At(host string) Fabric {
	f.Host = host
	return f
}

// For returns the same fabric, reporting to a subtest.
func (f Fabric) For(t testing.TB) Fabric {
	f.t = t
	return f
}

// Dial attaches to the fabric until the test ends.
func (f Fabric) Dial() *ibsim.Conn {
	f.t.Helper()
	conn, err := ibsim.Dial(f.Name, f.Host)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Client returns a client on the fabric until the test ends. It finds the SM
// by itself, and has the patience that a loaded machine needs.
func (f Fabric) Client() *mad.Client {
	f.t.Helper()
	conn := f.Dial()
	client := mad.NewClient(conn, mad.Options{
		Timeout: 10 * time.Second,
		Manager: func() (mad.LID, uint8) {
			info, _ := conn.PortInfo(0)
			return info.SMLID(), 0
		},
	})
	f.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Env returns the variables that put a program built on libibumad, such as the
// stock agent, on the fabric. The shim writes into the working directory.
func (f Fabric) Env() []string {
	f.t.Helper()
	shims, _ := filepath.Glob("/usr/lib/*/umad2sim/libumad2sim.so")
	if len(shims) == 0 {
		testenv.Missing(f.t, "libumad2sim.so")
	}
	env := []string{"LD_PRELOAD=" + shims[0], "IBSIM_SOCKNAME=" + f.Name}
	if f.Host != "" {
		env = append(env, "SIM_HOST="+f.Host)
	}
	return env
}

// Command prepares a real tool, such as perfquery, to run on the fabric.
func (f Fabric) Command(tool string, args ...string) *exec.Cmd {
	f.t.Helper()
	cmd := command(f.t, testenv.Tool(f.t, tool), args...)
	cmd.Env = append(os.Environ(), f.Env()...)
	cmd.Dir = f.t.TempDir()
	return cmd
}

// Try runs a real tool, which may fail. The shim's greeting is left out.
func (f Fabric) Try(tool string, args ...string) Result {
	f.t.Helper()
	result := run(f.t, f.Command(tool, args...))
	var kept strings.Builder
	for line := range strings.Lines(result.Stderr) {
		if !strings.Contains(line, "sim_connect: attached as client") {
			kept.WriteString(line)
		}
	}
	result.Stderr = kept.String()
	return result
}

// Run runs a real tool, which must succeed, and returns its standard output.
func (f Fabric) Run(tool string, args ...string) string {
	f.t.Helper()
	result := f.Try(tool, args...)
	require.Zero(f.t, result.Status, "%s %v:\n%s%s", tool, args, result.Stdout, result.Stderr)
	return result.Stdout
}

// PmdaibCommand prepares our own binary to run on the fabric.
func (f Fabric) PmdaibCommand(args ...string) *exec.Cmd {
	f.t.Helper()
	cmd := command(f.t, Binary(f.t), args...)
	cmd.Args = append(cmd.Args, "--ibsim", f.Name)
	cmd.Env = append(os.Environ(), "SIM_HOST="+f.Host)
	return cmd
}

// Pmdaib runs our own binary on the fabric. It may fail.
func (f Fabric) Pmdaib(args ...string) Result {
	f.t.Helper()
	return run(f.t, f.PmdaibCommand(args...))
}

// Fields reads the "Name:....value" lines that perfquery, smpquery and saquery
// print. Of a name that appears twice, the last value counts.
func Fields(output string) map[string]string {
	fields := make(map[string]string)
	for line := range strings.Lines(output) {
		if name, value, found := strings.Cut(strings.TrimSpace(line), "."); found {
			fields[strings.TrimSuffix(name, ":")] = strings.TrimLeft(value, ".")
		}
	}
	return fields
}

// command prepares a program that outlives neither its test nor this process.
func command(t testing.TB, path string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(t, cmd.Start())
	watchdog := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
	err := cmd.Wait()
	require.True(t, watchdog.Stop(), "%v hangs:\n%s", cmd.Args, &stderr)
	if exit := new(exec.ExitError); !errors.As(err, &exit) {
		require.NoError(t, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

// kill ends a program and waits for it.
func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}
