// Package kernel tests against Debian's kernel, under QEMU with soft-RoCE. The
// test binary boots a guest that holds a copy of itself, and that copy runs
// the checks.
package kernel

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/pmda"
)

// modules are in the order of loading. rxe needs crc32_generic without saying so.
var modules = []string{"crc32_generic", "udp_tunnel", "ip6_udp_tunnel", "ib_core", "ib_uverbs", "ib_umad", "ib_cm", "rdma_rxe", "dummy"}

const initScript = `#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin PMDAIB_GUEST=1 USER=root HOME=/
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
/usr/bin/kernel.test -test.v -test.timeout 4m
echo "guest status $?"
poweroff -f
`

func TestKernel(t *testing.T) {
	if os.Getenv("PMDAIB_GUEST") == "" {
		boot(t)
		return
	}
	t.Run("umad", testUmad)
	t.Run("host", testHost)
	t.Run("attach", testAttach)
	t.Run("agent", testAgent)
}

func boot(t *testing.T) {
	testenv.Slow(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("the guest borrows this machine's programs, and is amd64")
	}
	qemu := testenv.Tool(t, "qemu-system-x86_64")
	kernel := filepath.Join(testenv.Root(), "build", "kernel")
	images, _ := filepath.Glob(filepath.Join(kernel, "boot", "vmlinuz-*"))
	if len(images) != 1 {
		testenv.Missing(t, "one unpacked kernel package in "+kernel)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	console, err := exec.CommandContext(ctx, qemu, "-accel", "tcg", "-smp", "1", "-m", "512", "-nic", "none",
		"-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", images[0], "-initrd", packGuest(t, kernel), "-append", "console=ttyS0 quiet panic=-1").CombinedOutput()
	t.Log(strings.ReplaceAll(string(console), "\r", ""))
	require.NoError(t, err)
	require.True(t, strings.Contains(string(console), "guest status 0"), "the guest's tests failed")
}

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
	root.addProgram("bin/busybox", testenv.Tool(t, "busybox"))
	root.addProgram("usr/bin/rdma", testenv.Tool(t, "rdma"))
	root.addModules(kernel)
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
	require.NoError(i.t, filepath.WalkDir(kernel, func(path string, entry fs.DirEntry, err error) error {
		for _, module := range modules {
			if err == nil && strings.HasPrefix(entry.Name(), module+".ko") {
				i.copy("modules/"+module, path)
			}
		}
		return err
	}))
}

// addTests builds this package again, as a static program.
func (i image) addTests() {
	command := exec.Command("go", "test", "-c", "-ldflags=-s -w", "-o", i.dir+"/usr/bin/kernel.test", ".")
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := command.CombinedOutput()
	require.NoError(i.t, err, "%s", output)
}
