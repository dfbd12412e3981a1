package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

const (
	ownMetric   = "infiniband.port.out.wait" // the stock agent lacks it
	noComplaint = `(?i)warning|error|arrgh|fail|newhelp|\?`
)

func (m machine) assertUnregistered() {
	m.Helper()
	assert.NotContains(m, m.run("pminfo -f pmcd.agent.status; cat "+pmcdConf), "infiniband")
	output, _ := m.try("pminfo infiniband")
	assert.Contains(m, output, "Unknown metric name")
	m.await("ps -C pmdaib -o stat= | grep -vc Z", "0\n")
}

// assertStockIntact allows for images that leave out manual pages.
func (m machine) assertStockIntact() {
	m.Helper()
	assert.Empty(m, m.run("dpkg --verify pcp-pmda-infiniband 2>&1 | grep -v /usr/share || :"))
}

func (m machine) assertDemoRuns() {
	m.Helper()
	pid := m.agentPID()
	assert.Regexp(m, "(?i)simulated", m.run("pmdaib demo --duration 3s"))
	assert.Equal(m, pid, m.agentPID(), "the demo leaves the installed agent alone")
}

func TestFromAClone(t *testing.T) {
	sandboxed(t, func(m machine) {
		m.startPmcd()
		before := m.snapshot()
		m.run("git clone -q 'file://%s' clone", filepath.Clean(testenv.Root()))
		m.run("make -C clone")
		// sudo takes Go off the path.
		output := m.run("PATH=/usr/bin:/bin make -C clone install")
		assert.NotContains(m, output, "go build")
		assert.Contains(m, output, agentDir+"/Install")
		m.run("mv clone elsewhere")

		output = m.run(agentDir + "/Install")
		assert.NotRegexp(m, noComplaint, output)
		assert.Contains(m, output, "No InfiniBand adapter")
		assert.Contains(m, m.run("pminfo -dt infiniband"), ownMetric)
		assert.Contains(m, m.run("pmdaib --version"), strings.TrimSpace(m.run("cd elsewhere; scripts/version.sh")))
		assert.Contains(m, m.run("man pmdaib"), "PMDAIB(1)")
		m.assertDemoRuns()

		assert.NotRegexp(m, noComplaint, m.run("make -sC elsewhere uninstall"))
		m.assertUnregistered()
		assert.Equal(m, before, m.snapshot())
	})
}

func TestInstallAndRemoveOnAFabric(t *testing.T) {
	sandboxed(t, func(m machine) {
		fabric := ibtest.StartIbsim(m, ibtest.SmallTopology())
		fabric.OpenSM()
		m.startPmcd()
		m.run("%s/install.sh", m.unpackTarball())

		output := m.run("cd %s; PMDAIB_ARGS='--ibsim %s' ./Install", agentDir, fabric.Name)
		assert.NotRegexp(m, noComplaint, output)
		assert.NotContains(m, output, "No InfiniBand adapter")
		lid := ibtest.Fields(fabric.Run("smpquery", "-D", "portinfo", "0", "1"))["Lid"]
		m.await("pminfo -f infiniband.port.lid", `"ibsim0:1"] value `+lid+"\n")

		pid := m.agentPID()
		assert.NotRegexp(m, noComplaint, m.run(agentDir+"/Install"))
		assert.NotEqual(m, pid, m.agentPID(), "Install restarts the agent")
		m.await("pminfo -f infiniband.port.lid", `"ibsim0:1"] value `+lid+"\n")

		assert.NotRegexp(m, noComplaint, m.run(agentDir+"/Remove"))
		m.assertUnregistered()
		assert.Contains(m, m.run("cat /var/lib/pcp/config/pmda/91.1"), "ibsim0:1")
	})
}

func TestCompanionFiles(t *testing.T) {
	sandboxed(t, func(m machine) {
		m.startPmcd()
		m.run("%s/install.sh", m.unpackTarball())
		m.run(`cd %s/pcp; mkdir -p pmlogconf/infiniband pmrep pmlogrewrite
			touch pmlogconf/infiniband/test pmrep/test.conf pmrep/site.conf
			echo '# Needs PCP 99.0.0' >pmlogrewrite/future.conf
			echo '# Needs PCP 5.10' >pmlogrewrite/past.conf
			echo '# ours' >/etc/pcp/pmrep/site.conf`, agentDir)
		before := m.snapshot()

		assert.Contains(m, m.run(agentDir+"/Install"), "Keeping /etc/pcp/pmrep/site.conf")
		m.run(`test -f /etc/pcp/pmrep/test.conf
			cd /var/lib/pcp/config
			test -f pmlogconf/infiniband/test
			test -f pmlogrewrite/past.conf
			test ! -e pmlogrewrite/future.conf`)

		m.run(agentDir + "/Remove")
		assert.Equal(m, before, m.snapshot())
		assert.NoDirExists(m, "/var/lib/pcp/config/pmlogconf/infiniband")
		assert.Equal(m, "# ours\n", m.run("cat /etc/pcp/pmrep/site.conf"))
	})
}

func TestInstallFailsIfTheAgentDoesNotStart(t *testing.T) {
	sandboxed(t, func(m machine) {
		m.startPmcd()
		m.run("%s/install.sh", m.unpackTarball())
		output, err := m.try("PMDAIB_ARGS=--no-such-flag " + agentDir + "/Install")
		require.Error(m, err)
		assert.Contains(m, output, "The agent is not running")
	})
}

func TestDebWhilePmcdIsStopped(t *testing.T) {
	sandboxed(t, func(m machine) {
		assert.Contains(m, m.run("dpkg -i '%s'", m.deb("1.0")), "pmcd is not running")
		m.startPmcd()
		m.agentPID()
		assert.Contains(m, m.run("pminfo infiniband"), ownMetric)
		assert.Contains(m, m.run("pmdaib --version"), "1.0")
		m.assertDemoRuns()

		m.run(agentDir + "/Remove")
		m.run("dpkg -i '%s'", m.deb("1.1"))
		m.assertUnregistered()
	})
}

func TestSwapWithTheStockPackage(t *testing.T) {
	sandboxed(t, func(m machine) {
		const (
			config    = "leaf 0x10 1 via mlx5_0:1\n"
			instances = "/var/lib/pcp/config/pmda/91.1"
			// With no sources, apt takes the file and not its twin in the archive.
			aptInstall = "DEBIAN_FRONTEND=noninteractive apt-get install -qy -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=/dev/null '%s'"
		)
		// The stock Install wants the kernel's MAD driver, and asks a question.
		installStock := `unshare -m sh -ec 'mount -t tmpfs tmpfs /sys/class; mkdir /sys/class/infiniband_mad
			cd ` + agentDir + `; echo daemon | ./Install'`
		m.startPmcd()
		m.run("dpkg -i '%s'", m.stockDeb())
		m.run("%s", installStock)
		m.run(`sed -i 's/^infiniband.*/& -l site.log/' %s`, pmcdConf)
		require.NoError(m, os.WriteFile(agentDir+"/config", []byte(config), 0o644))
		require.NoError(m, os.WriteFile(instances, []byte("2 0 2147483647\n7 1700000000 leaf\n"), 0o644))
		assertKept := func() {
			m.Helper()
			assert.Equal(m, config, m.run("cat %s/config", agentDir))
			assert.Regexp(m, `(?m)^7 \d+ leaf$`, m.run("cat %s", instances))
		}

		assert.Regexp(m, `appeared \.\.\. \d+ metrics`, m.run(aptInstall, m.deb("1.0")), "with no warnings")
		pid := m.agentPID()
		m.await("pminfo -f infiniband.port.guid", `inst [7 or "leaf"]`)
		m.run("pminfo -d " + ownMetric)
		assertKept()

		assert.NotRegexp(m, noComplaint, m.run("dpkg -i '%s'", m.deb("1.1")))
		assert.NotEqual(m, pid, m.agentPID(), "an upgrade restarts the agent")
		assert.Regexp(m, `pmdaib -d 91 +-l site.log\n`, m.run("cat "+pmcdConf))
		assertKept()

		m.run(aptInstall, m.stockDeb())
		m.assertUnregistered()
		m.assertStockIntact()
		assertKept()
		m.run("%s", installStock)
		m.agentPID()
		assert.NotContains(m, m.run("pminfo infiniband"), ownMetric)
	})
}

func TestStockPackageIsLeftAlone(t *testing.T) {
	sandboxed(t, func(m machine) {
		m.startPmcd()
		m.run("dpkg -i '%s'", m.stockDeb())
		bundle := m.unpackTarball()
		before := m.snapshot()
		for _, script := range []string{"install.sh", "install.sh --uninstall", "agent/Install"} {
			output, err := m.try(bundle + "/" + script)
			require.Error(m, err, script)
			assert.Contains(m, output, "apt remove pcp-pmda-infiniband", script)
		}
		assert.Equal(m, before, m.snapshot())
		m.assertStockIntact()
	})
}

func TestRPMReplacesUpgradesAndErases(t *testing.T) {
	sandboxed(t, func(m machine) {
		testenv.Tool(m, "rpmbuild")
		// Debian has no rpm of the stock agent, so this stands in for it. Like the real one, it
		// runs Remove when it is erased, which is after our %post has put our Remove in place.
		require.NoError(m, os.WriteFile(filepath.Join(m.dir, "stock.spec"), []byte(`Name: pcp-pmda-infiniband
Version: 6
Release: 1
Summary: Stand-in
License: MIT
BuildArch: noarch
%description
%preun
`+agentDir+`/Remove
%files
`), 0o644))
		const rpm = `HOME=$PWD rpm --dbpath "$PWD/rpmdb" --nodeps `
		m.startPmcd()
		before := m.snapshot()
		m.run("HOME=$PWD rpmbuild -bb stock.spec; " + rpm + "-i rpmbuild/RPMS/noarch/*.rpm")
		m.run(`sed -i '/^pmcd/a infiniband 91 pipe binary %s/pmdaib -d 91 -l site.log' %s`, agentDir, pmcdConf)

		m.run(rpm+"-U '%s'", m.rpm("1.0"))
		assert.NotContains(m, m.run(`HOME=$PWD rpm --dbpath "$PWD/rpmdb" -qa`), "pcp-pmda-infiniband")
		pid := m.agentPID()

		m.run(rpm+"-U '%s'", m.rpm("1.1"))
		assert.NotEqual(m, pid, m.agentPID(), "an upgrade restarts the agent")
		assert.Regexp(m, `pmdaib -d 91 +-l site.log\n`, m.run("cat "+pmcdConf))

		m.run(rpm + "-e pmdaib")
		m.assertUnregistered()
		assert.Equal(m, before, m.snapshot())
	})
}
