// Package kernel tests against Debian's kernel, under QEMU. The test binary boots
// a guest that holds a copy of itself, and that copy runs the checks. Its devices
// are soft-RoCE, and an InfiniBand adapter that relays its MADs to the simulator.
//
// To run a few of the guest's tests, name them as usual:
//
//	go test ./test/kernel -v -run TestKernel/infiniband/clears
package kernel

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

func TestKernel(t *testing.T) {
	if os.Getenv("PMDAIB_GUEST") == "" {
		boot(t)
		return
	}
	t.Run("umad", testUmad)
	t.Run("host", testHost)
	t.Run("attach", testAttach)
	t.Run("agent", testAgent)
	t.Run("infiniband", testInfiniBand)
}

func boot(t *testing.T) {
	testenv.Slow(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("the guest borrows this machine's programs, and is amd64")
	}
	qemu := testenv.Tool(t, "qemu-system-x86_64")
	kernel := filepath.Join(testenv.Root(), "build", "kernel")
	vmlinuz := onlyMatch(t, kernel, "boot/vmlinuz-*")

	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Minute)
	defer cancel()
	// With -icount the guest's clock counts its own instructions, and skips idle time.
	// On a real clock, a busy machine would show the agent a fabric that is slow.
	console, err := exec.CommandContext(ctx, qemu, "-accel", "tcg", "-icount", "shift=0,sleep=off", "-smp", "1", "-m", "512", "-nic", "none",
		"-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", vmlinuz, "-initrd", packGuest(t, kernel), "-append", "console=ttyS0 quiet panic=-1").CombinedOutput()
	t.Log(strings.ReplaceAll(string(console), "\r", ""))
	require.NoError(t, err)
	require.True(t, strings.Contains(string(console), "guest status 0"), "the guest's tests failed")
}

// onlyMatch returns a file or folder of the unpacked kernel packages.
func onlyMatch(t *testing.T, kernel, pattern string) string {
	pattern = filepath.Join(kernel, pattern)
	paths, _ := filepath.Glob(pattern)
	if len(paths) != 1 {
		testenv.Missing(t, "exactly one "+pattern)
	}
	return paths[0]
}
