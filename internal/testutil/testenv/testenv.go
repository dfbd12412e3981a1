// Package testenv finds what tests need from outside the repository.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

// Missing skips the test for want of something that `make test` provides. In
// CI it fails instead, so that a green run always means that the test ran.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("missing %s", what)
	}
	t.Skipf("missing %s; `make test` provides it", what)
}

// NeedRoot treats any other user as [Missing].
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root's privileges; run under sudo")
	}
}

// Slow skips the test under -short.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow")
	}
}

// Tool returns the path of a program, looking also where Debian keeps
// administrators' and PCP's programs.
func Tool(t testing.TB, name string) string {
	t.Helper()
	for _, dir := range []string{"", "/usr/sbin", "/usr/lib/pcp/bin"} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	Missing(t, name)
	return ""
}

// Root returns the top of the source tree.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Data returns the path of one of the project's own fixtures, such as "fabrics/small.topo".
func Data(name string) string { return filepath.Join(Root(), "testdata", name) }

// Corpus returns the path of a file captured on somebody else's hardware. The
// corpus lies beside the checkout, and a clone without it skips these tests.
func Corpus(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "..", "shared", "corpus", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("no corpus: %v", err)
	}
	return path
}

// Selene is the corpus's topology of a large real fabric, and SeleneHost an adapter in it.
const (
	Selene            = "ufm_sdk/selene.compute.txt"
	SeleneHost        = "H-0c42a10300255562"
	SeleneLinkedPorts = 25704
)

// FirstRelease is its commit, from which tests build it.
const FirstRelease = "7bfa94a"

// Patience is how long a test waits for another process on a loaded machine,
// and Tick is how often it looks.
const (
	Patience = time.Minute
	Tick     = 50 * time.Millisecond
)

// Until polls for a condition, and reports whether it came about. It does so in
// the caller's goroutine, so done may fail the test.
func Until(done func() bool) bool {
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(Tick) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
