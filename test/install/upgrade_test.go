package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

func firstReleaseDir() string { return filepath.Join(testenv.Root(), "build", "test", "first") }

// packageFirstRelease runs outside the sandbox, which cannot download modules.
func packageFirstRelease(t *testing.T) {
	testenv.Slow(t)
	if exec.Command("git", "cat-file", "-e", testenv.FirstRelease).Run() != nil {
		t.Skip("this copy of the source has no history")
	}
	command := exec.Command("sh", "-ec", `rm -rf "$1"; mkdir -p "$1/build" build/tools; ln -s "$PWD/build/tools" "$1/build"
		git archive "$2" | tar -x -C "$1"
		make -C "$1" dist VERSION=0.9 ARCHES="$3"`, "sh", firstReleaseDir(), testenv.FirstRelease, runtime.GOARCH)
	command.Dir = testenv.Root()
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestTheDebUpgradesTheFirstRelease(t *testing.T) {
	if os.Getenv(scratchVariable) == "" {
		packageFirstRelease(t)
	}
	sandboxed(t, func(m machine) {
		const (
			config  = "fabric via ibsim0:1\nsweep = 500ms\n"
			numbers = "pminfo -f infiniband.fabric.port.guid infiniband.port.guid | sort"
			// The first release's traffic has gaps. pmlogger asks for the instances after each, and
			// ends if pmcd has dropped the agent just then, as it would with any agent's Install.
			logged = "infiniband.fabric.port.up"
			// samples counts the values that the archive has for one port.
			samples = "pmdumplog archive " + logged + " | grep -c ':2 leaf1\"'"
		)
		f := sim.Small()
		f.SetLoad(1e-5)
		m.startPmcd()
		m.run("dpkg -i '%s'", m.artifact(filepath.Join(firstReleaseDir(), "dist"), "*.deb"))
		require.NoError(m, os.WriteFile(agentDir+"/config", []byte(config), 0o644))
		m.run("PMDAIB_ARGS='--ibsim %s' %s/Install", ibtest.Serve(m, f).Name, agentDir)
		m.await("pminfo -f infiniband.fabric.diff.total", "value 0\n")
		// This port's number would differ if the numbers were dealt afresh, and only the baseline knows of the pulled cable.
		f.AddNode(sim.NodeSpec{Name: "newcomer"}).Port(1).Connect(f.Port("leaf1:5"))
		m.run(agentDir + "/Install")
		m.await("pminfo -f infiniband.fabric.hosts", "value 13\n")
		m.await("pmstore infiniband.fabric.baseline.accept 1", "new value=1")
		m.await("pminfo -f infiniband.fabric.diff.total", "value 0\n")
		f.Port("leaf3:7").Pull()
		m.await("pminfo -f infiniband.fabric.links_down", "value 1\n")
		before := m.run(numbers)
		require.Contains(m, before, "newcomer")
		m.run(`echo 'log mandatory on 200 msec { %s infiniband.port.in.bytes }' >logged
			pmlogger -u -c logged -l pmlogger.log archive & echo $! >pmlogger.pid`, logged)
		m.await(samples+" | awk '$1 > 2 { print \"enough\" }'", "enough")

		assert.NotRegexp(m, noComplaint, m.run("dpkg -i '%s'", m.deb("1.0")))
		assert.Contains(m, m.run("pmdaib --version"), "1.0")
		m.agentPID()
		m.await("pmdaib health", "The link from spine1 port 3 to leaf3 port 7 is down")
		assert.Equal(m, config, m.run("cat %s/config", agentDir))
		assert.Equal(m, before, m.run(numbers))

		var recorded int
		_, err := fmt.Sscan(m.run(samples), &recorded)
		require.NoError(m, err)
		m.await(fmt.Sprintf("%s | awk '$1 > %d { print \"more\" }'", samples, recorded+2), "more")
		m.run("kill $(cat pmlogger.pid)")
		m.await("ps -C pmlogger -o stat= | grep -vc Z", "0\n")
		assert.NotRegexp(m, "(?i)changed|corrupt", m.run("pmlogcheck archive"))
	})
}
