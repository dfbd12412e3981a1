package kernel

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/pmda"
)

// modules are in the order of loading. rxe needs crc32_generic without saying so.
var modules = []string{"crc32_generic", "udp_tunnel", "ip6_udp_tunnel", "ib_core", "ib_uverbs", "ib_umad", "ib_cm", "rdma_rxe", "dummy"}

// initScript sets CI, so that a tool which is missing from the image fails its test.
const initScript = `#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin PMDAIB_GUEST=1 CI=true USER=root HOME=/
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
for module in %s; do
	[ ! -e /modules/$module ] || insmod /modules/$module
done
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
hostname localhost
ip link set lo up
ip link set dummy0 address 02:00:00:00:00:01 up
/usr/bin/kernel.test -test.v -test.timeout 8m -test.run "$(cat /flags/run)" -test.skip "$(cat /flags/skip)"
echo "guest status $?"
poweroff -f
`

// image is the guest's root folder.
type image struct {
	t   *testing.T
	dir string
}

func packGuest(t *testing.T, kernel string) string {
	root := image{t, t.TempDir()}
	for _, dir := range []string{"proc", "sys", "dev", "tmp"} {
		require.NoError(t, os.Mkdir(filepath.Join(root.dir, dir), 0o755))
	}
	require.NoError(t, os.Chmod(root.dir, 0o755))
	root.write("init", fmt.Appendf(nil, initScript, strings.Join(modules, " ")))
	// The guest obeys -run and -skip too, so that one of its tests can be run alone.
	for _, name := range []string{"run", "skip"} {
		root.write("flags/"+name, []byte(flag.Lookup("test."+name).Value.String()))
	}
	root.addProgram("bin/busybox", testenv.Tool(t, "busybox"))
	for _, name := range []string{"rdma", "ibnetdiscover", "perfquery", "saquery"} {
		root.addProgram("usr/bin/"+name, testenv.Tool(t, name))
	}
	root.addModules(kernel)
	root.copy("modules/ib_relay", buildRelayModule(t, kernel))
	root.addPCP()
	root.copy(agentPath, ibtest.Binary(t))
	root.addTests()

	archive := filepath.Join(t.TempDir(), "initrd")
	pack := exec.Command("sh", "-c", `find . | "$0" -o -H newc -R 0:0 --quiet >"$1"`, testenv.Tool(t, "cpio"), archive)
	pack.Dir = root.dir
	output, err := pack.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return archive
}

func (i image) write(path string, content []byte) {
	path = filepath.Join(i.dir, path)
	require.NoError(i.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(i.t, os.WriteFile(path, content, 0o755))
}

func (i image) copy(to, from string) {
	content, err := os.ReadFile(from)
	require.NoError(i.t, err)
	i.write(to, content)
}

// addProgram copies a program and its libraries.
func (i image) addProgram(to, from string) {
	i.copy(to, from)
	listing, _ := exec.Command("ldd", from).Output() // it fails on a static program
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(listing), -1) {
		i.copy(library, library)
	}
}

// addPCP copies what pcptest needs to run pmcd and pminfo, each to its own path.
func (i image) addPCP() {
	programs := []string{testenv.Tool(i.t, "pmcd"), testenv.Tool(i.t, "pmcpp"), testenv.Tool(i.t, "pminfo")}
	pcp, err := pmda.LoadConfig()
	require.NoError(i.t, err)
	agents := pcp.Get("PCP_PMDAS_DIR")
	for _, path := range append(programs, agents+"/pmcd/pmda_pmcd.so", agents+"/mmv/pmda_mmv.so") {
		i.addProgram(path, path)
	}
	for _, path := range []string{pcp.Path, pcp.Get("PCP_VAR_DIR") + "/pmns/root_pmcd", testenv.Root() + "/pmns"} {
		i.copy(path, path)
	}
	i.write("etc/passwd", []byte("root:x:0:0::/:/bin/sh\n"))
	i.write("etc/group", []byte("root:x:0:\n"))
	i.write("etc/hosts", []byte("127.0.0.1 localhost\n"))
}

// addModules copies the modules that the kernel does not have built in.
func (i image) addModules(kernel string) {
	// Unlike filepath.WalkDir, this enters a folder that is a symbolic link.
	require.NoError(i.t, fs.WalkDir(os.DirFS(kernel), ".", func(path string, entry fs.DirEntry, err error) error {
		for _, module := range modules {
			if err == nil && strings.HasPrefix(entry.Name(), module+".ko") {
				i.copy("modules/"+module, filepath.Join(kernel, path))
			}
		}
		return err
	}))
}

// buildRelayModule returns the path of ib_relay.ko. Only the guest ever loads it.
func buildRelayModule(t *testing.T, kernel string) string {
	// Kbuild writes its output beside the sources, so it is given a copy.
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("module")))
	// The Makefile among the amd64 headers looks for the common ones in /usr/src, so the build starts from those.
	common := onlyMatch(t, kernel, "usr/src/linux-headers-*-common")
	configured := onlyMatch(t, kernel, "usr/src/linux-headers-*-amd64")
	command := exec.Command(testenv.Tool(t, "make"), "-j2", "-C", common, "O="+configured, "M="+dir, "modules")
	// The guest has no use for BTF, which would take another tool to make.
	command.Args = append(command.Args, "CONFIG_DEBUG_INFO_BTF_MODULES=")
	// Without this, the flags and variables of `make test` would reach Kbuild.
	command.Env = []string{"PATH=" + os.Getenv("PATH")}
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return filepath.Join(dir, "ib_relay.ko")
}

// addTests builds this package again, as a static program.
func (i image) addTests() {
	command := exec.Command("go", "test", "-c", "-ldflags=-s -w", "-o", i.dir+"/usr/bin/kernel.test", ".")
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := command.CombinedOutput()
	require.NoError(i.t, err, "%s", output)
}
