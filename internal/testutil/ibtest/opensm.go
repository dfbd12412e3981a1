package ibtest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// OpenSM is a running subnet manager.
type OpenSM struct {
	fabric Fabric
	args   []string
	dir    string
	cmd    *exec.Cmd
}

// OpenSM starts the subnet manager, with extra arguments such as "--perfmgr",
// and waits until the subnet is up. It keeps the topology file's LIDs.
func (f Fabric) OpenSM(args ...string) *OpenSM {
	f.t.Helper()
	sm := &OpenSM{fabric: f, args: args, dir: f.t.TempDir()}
	sm.start()
	return sm
}

func (sm *OpenSM) start() {
	t := sm.fabric.t
	t.Helper()
	require.NoError(t, os.RemoveAll(sm.logPath()))
	const flushLog = "-d2"
	args := []string{"-F", os.DevNull, "-f", sm.logPath(), flushLog, "--honor_guid2lid", "--timeout", "2000"}
	sm.cmd = sm.fabric.Command("opensm", append(args, sm.args...)...)
	sm.cmd.Env = append(sm.cmd.Env, "OSM_CACHE_DIR="+sm.dir, "OSM_TMP_DIR="+sm.dir)
	require.NoError(t, sm.cmd.Start())
	t.Cleanup(sm.Stop)
	sm.awaitSweeps(1)
}

func (sm *OpenSM) logPath() string { return filepath.Join(sm.dir, "opensm.log") }

// Log returns what OpenSM has logged since it last started.
func (sm *OpenSM) Log() string {
	log, _ := os.ReadFile(sm.logPath())
	return string(log)
}

func (sm *OpenSM) sweeps() int { return strings.Count(sm.Log(), "SUBNET UP") }

func (sm *OpenSM) awaitSweeps(count int) {
	sm.fabric.t.Helper()
	sm.await("the subnet does not come up", func() bool { return sm.sweeps() >= count })
}

func (sm *OpenSM) await(failure string, done func() bool) {
	sm.fabric.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			require.FailNow(sm.fabric.t, failure, sm.Log())
		}
	}
}

// Sweep makes OpenSM look at the whole fabric again, and waits until it has.
func (sm *OpenSM) Sweep() {
	sm.fabric.t.Helper()
	before := sm.sweeps()
	// OpenSM misses a signal that arrives just before it goes to sleep.
	var signalled time.Time
	sm.await("OpenSM does not sweep", func() bool {
		if time.Since(signalled) > 5*time.Second {
			signalled = time.Now()
			require.NoError(sm.fabric.t, sm.cmd.Process.Signal(syscall.SIGHUP))
		}
		return sm.sweeps() > before
	})
}

// Stop kills OpenSM. The fabric keeps its LIDs and routes, but has no SA.
func (sm *OpenSM) Stop() {
	if sm.cmd.ProcessState != nil {
		return
	}
	kill(sm.cmd)
	if sm.fabric.freeSlot != nil {
		sm.fabric.freeSlot(sm.cmd.Process.Pid)
	}
}

// CacheFile waits until OpenSM has saved one of its files, such as "guid2mkey", and returns the path.
func (sm *OpenSM) CacheFile(name string) string {
	sm.fabric.t.Helper()
	path := filepath.Join(sm.dir, name)
	sm.await("OpenSM does not save "+name, func() bool {
		info, err := os.Stat(path)
		return err == nil && info.Size() > 0
	})
	return path
}

// RestartWithNewLIDs replaces OpenSM with one that gives every port the LID of
// another, so that any remembered LID leads to the wrong node.
func (sm *OpenSM) RestartWithNewLIDs() {
	t := sm.fabric.t
	t.Helper()
	path := filepath.Join(sm.dir, "guid2lid")
	var guids, ranges []string
	sm.await("OpenSM does not save its LIDs", func() bool {
		text, _ := os.ReadFile(path)
		for line := range strings.Lines(string(text)) {
			if guid, lids, found := strings.Cut(strings.TrimSpace(line), " "); found {
				guids, ranges = append(guids, guid), append(ranges, lids)
			}
		}
		return len(guids) > 0
	})
	sm.Stop()

	var rotated bytes.Buffer
	for i, guid := range guids {
		fmt.Fprintf(&rotated, "%s %s\n\n", guid, ranges[(i+1)%len(ranges)])
	}
	require.NoError(t, os.WriteFile(path, rotated.Bytes(), 0o600))
	sm.start()
}
