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

	"pmdaib/internal/testenv"
)

// modules are in the order of loading. rxe needs crc32_generic without saying so.
var modules = []string{"crc32_generic", "udp_tunnel", "ip6_udp_tunnel", "ib_core", "ib_uverbs", "ib_umad", "ib_cm", "rdma_rxe", "dummy"}

const initScript = `#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin PMDAIB_GUEST=1
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
for module in %s; do
	[ ! -e /modules/$module ] || insmod /modules/$module
done
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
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
	root.build("test", "-c", "-o", root.dir+"/usr/bin/kernel.test", "./test/kernel")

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

// build runs a go command for a static program, which is small without symbols.
func (i image) build(verb string, args ...string) {
	command := exec.Command("go", append([]string{verb, "-ldflags=-s -w"}, args...)...)
	command.Dir, command.Env = testenv.Root(), append(os.Environ(), "CGO_ENABLED=0")
	output, err := command.CombinedOutput()
	require.NoError(i.t, err, "%s", output)
}
