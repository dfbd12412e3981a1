// Package install tests the installers and packages against the system's real
// pmcd, dpkg and rpm. Each test runs again in namespaces of its own, on
// overlays of the system's folders, so the machine itself is not changed.
package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

const (
	scratchVariable = "PMDAIB_SANDBOX" // set only inside the sandbox
	agentDir        = "/var/lib/pcp/pmdas/infiniband"
	pmcdConf        = "/etc/pcp/pmcd/pmcd.conf"
)

func distDir() string { return filepath.Join(testenv.Root(), "build", "test", "dist") }

// buildPackages makes versions 1.0 and 1.1 of this tree's packages.
var buildPackages = sync.OnceValue(func() error {
	command := exec.Command("sh", "-ec", `rm -rf "$1"
		make -B dist VERSION=1.0 ARCHES="$2" DIST="$1"
		packaging/package.sh build/bundle "build/$2/pmdaib" 1.1 "$2" "$1"
		rm pmdaib`, "sh", distDir(), runtime.GOARCH)
	command.Dir = testenv.Root()
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
})

// machine is the throw-away system, as root's shell sees it.
type machine struct {
	*testing.T
	dir string // the working folder, outside the checkout
}

// sandboxed runs a test's body on a throw-away system.
func sandboxed(t *testing.T, body func(machine)) {
	if scratch := os.Getenv(scratchVariable); scratch != "" {
		m := machine{T: t, dir: scratch}
		defer func() {
			if t.Failed() {
				logs, _ := m.try("tail -n 30 /var/log/pcp/pmcd/pmcd.log /var/log/pcp/pmcd/infiniband.log " + pmcdConf)
				t.Log(logs)
			}
		}()
		body(m)
		return
	}

	testenv.Slow(t)
	testenv.NeedRoot(t)
	for _, tool := range []string{"pmcd", "dpkg", "ip"} {
		testenv.Tool(t, tool)
	}
	t.Parallel()
	require.NoError(t, buildPackages())

	self, err := os.Executable()
	require.NoError(t, err)
	scratch := t.TempDir()
	command := exec.CommandContext(t.Context(), "unshare", "--mount", "--net", "--pid", "--kill-child", "--mount-proc",
		"./sandbox.sh", scratch, self, "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), scratchVariable+"="+scratch, "LC_ALL=C", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	if !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Skipf("%s", output)
	}
}

// try runs a shell command with no input, and returns all that it printed.
func (m machine) try(script string) (string, error) {
	// The output goes to a file, since daemons that the command starts would hold a pipe open.
	output, err := os.CreateTemp(m.dir, "output")
	require.NoError(m, err)
	defer output.Close()
	command := exec.Command("sh", "-ec", script)
	command.Dir, command.Stdout, command.Stderr = m.dir, output, output
	runErr := command.Run()
	text, err := os.ReadFile(output.Name())
	require.NoError(m, err)
	return string(text), runErr
}

// run is try for a command that must succeed.
func (m machine) run(format string, args ...any) string {
	m.Helper()
	script := fmt.Sprintf(format, args...)
	output, err := m.try(script)
	require.NoError(m, err, "%s\n%s", script, output)
	return output
}

// await repeats a command until it prints want.
func (m machine) await(script, want string) {
	m.Helper()
	require.EventuallyWithT(m, func(c *assert.CollectT) {
		output, _ := m.try(script)
		assert.Contains(c, output, want)
	}, time.Minute, 200*time.Millisecond)
}

// startPmcd starts the system's pmcd, and waits out the start script's
// background work, which would otherwise race with an installer.
func (m machine) startPmcd() {
	m.Helper()
	m.run("/etc/init.d/pmcd start")
	m.await("ps -eo args | grep -c '[i]nit.d/pmcd'", "0\n")
}

// agentPID returns the process that pmcd is talking to.
func (m machine) agentPID() string {
	m.Helper()
	require.Contains(m, m.run("pminfo -f pmcd.agent.status"), `"infiniband"] value 0`)
	pids := strings.Fields(m.run("ps -C pmdaib -o pid=,stat= | awk '$2 !~ /Z/ { print $1 }'"))
	require.Len(m, pids, 1)
	return pids[0]
}

// artifact returns the one file that matches a pattern.
func (m machine) artifact(dir, pattern string) string {
	m.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	require.NoError(m, err)
	if len(paths) == 0 && dir != distDir() {
		testenv.Missing(m, pattern)
	}
	require.Len(m, paths, 1, pattern)
	return paths[0]
}

func (m machine) deb(version string) string { return m.artifact(distDir(), "pmdaib_"+version+"*.deb") }
func (m machine) rpm(version string) string { return m.artifact(distDir(), "pmdaib-"+version+"*.rpm") }

func (m machine) stockDeb() string {
	return m.artifact(filepath.Join(testenv.Root(), "build"), "pcp-pmda-infiniband_*.deb")
}

// unpackTarball returns the tarball's folder.
func (m machine) unpackTarball() string {
	m.run("tar -xf '%s'", m.artifact(distDir(), "pmdaib-1.0-*.tar.gz"))
	return m.artifact(m.dir, "pmdaib-1.0-*")
}

// snapshot lists the files in every place that an installer may write.
func (m machine) snapshot() string {
	return m.run(`find /etc/pcp /var/lib/pcp/config /var/lib/pcp/pmdas /usr/local/bin /usr/local/share /usr/bin \
		-path /var/lib/pcp/config/pmda -prune -o ! -type d -print | sort; grep -o '^[^#]*' %s | sort`, pmcdConf)
}
