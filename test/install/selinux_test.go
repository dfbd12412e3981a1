package install

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// loadedModule is where the stand-in for semodule keeps the module that it was given.
const loadedModule = "/run/pmdaib.cil"

// pretendSELinux installs stand-ins for SELinux's tools, where rpm's scripts too will find them.
func (m machine) pretendSELinux() {
	for name, script := range map[string]string{
		"selinuxenabled": "",
		"restorecon":     "",
		"semodule": `case $1 in
			-i) cp "$2" ` + loadedModule + ` ;;
			-l) [ ! -f ` + loadedModule + ` ] || echo pmdaib ;;
			-r) rm "/run/$2.cil" ;;
			esac`,
	} {
		require.NoError(m, os.WriteFile("/usr/sbin/"+name, []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
}

func TestTheSELinuxModuleComesAndGoesWithTheAgent(t *testing.T) {
	sandboxed(t, func(m machine) {
		m.pretendSELinux()
		const rpm = `HOME=$PWD rpm --dbpath "$PWD/rpmdb" --nodeps `
		for _, version := range []string{"1.0", "1.1"} {
			m.run(rpm+"-U '%s'", m.rpm(version))
			m.run("cmp /usr/share/selinux/packages/pmdaib.cil " + loadedModule)
			if version == "1.0" {
				m.startPmcd()
				m.run("echo outdated >" + loadedModule)
			}
		}
		m.run(rpm + "-e pmdaib")
		assert.NoFileExists(m, loadedModule)

		bundle := m.unpackTarball()
		m.run("%s/install.sh; %s/Install", bundle, agentDir)
		m.run("cmp /usr/local/share/selinux/packages/pmdaib.cil " + loadedModule)
		m.run("%s/install.sh --uninstall", bundle)
		assert.NoFileExists(m, loadedModule)

		m.run("echo 'exit 1' >/usr/sbin/semodule")
		assert.Contains(m, m.run("%s/install.sh; %s/Install", bundle, agentDir), "The module was not loaded")
		m.agentPID()
	})
}
