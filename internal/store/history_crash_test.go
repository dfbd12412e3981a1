package store

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"pmdaib/internal/finding"
	"pmdaib/internal/testutil/testenv"
)

// childFolder is set in a test's own child process, and names the folder in which it works.
const childFolder = "PMDAIB_TEST_HISTORY_FOLDER"

// child returns a command that runs the calling test again.
func child(t *testing.T, folder string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childFolder+"="+folder)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

const stepSize = 20

// writeSteps goes on from where the history stands, and prints the number of each step that
// is stored. A step ends the findings of the last, opens its own, and notes its number.
func writeSteps(t *testing.T, path string) {
	h := historyAt(t, path)
	h.maxBytes = 200 << 10
	open, memory, _, err := h.Recall()
	require.NoError(t, err)
	for step := stepOf(memory) + 1; ; step++ {
		var ended []*finding.Finding
		for _, f := range open {
			ended = append(ended, endedAt(f, minute(step)))
		}
		open = openedIn(step)
		require.NoError(t, h.Record(slices.Concat(ended, open), &finding.Memory{At: minute(step)}, forever))
		fmt.Println(step)
	}
}

func stepOf(memory *finding.Memory) int {
	if memory == nil {
		return 0
	}
	return int(memory.At.Sub(origin).Minutes())
}

func openedIn(step int) (open []*finding.Finding) {
	for n := range stepSize {
		open = append(open, opened(n, minute(step)))
	}
	return open
}

func TestAKilledWriterLosesNothingThatItHadStored(t *testing.T) {
	if folder := os.Getenv(childFolder); folder != "" {
		writeSteps(t, filepath.Join(folder, "findings"))
	}
	folder, kills := t.TempDir(), 100
	if testing.Short() {
		kills = 20
	}
	for kill := range kills {
		cmd := child(t, folder)
		output, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		lines := bufio.NewScanner(output)
		require.True(t, lines.Scan())
		time.Sleep(time.Duration(kill%20) * 270 * time.Microsecond) // This only varies where the kill lands.
		require.NoError(t, cmd.Process.Kill())
		stored := 0
		for more := true; more; more = lines.Scan() {
			stored, err = strconv.Atoi(lines.Text())
			require.NoError(t, err)
		}
		require.EqualError(t, cmd.Wait(), "signal: killed")

		h := historyAt(t, filepath.Join(folder, "findings"))
		got := h.contents()
		step := stepOf(got.memory)
		require.Empty(t, h.logs.All())
		require.Contains(t, []int{stored, stored + 1}, step)
		require.Equal(t, openedIn(step), got.open)
		recent := slices.DeleteFunc(got.ended, func(f *finding.Finding) bool { return f.Since.Before(minute(step - 5)) })
		require.Len(t, recent, stepSize*min(5, step-1))
		require.NoError(t, h.Close())
	}
}

// outlastShortage is given a way to limit the room in a folder, to about so many bytes.
func outlastShortage(t *testing.T, folder string, shortage error, limit func(bytes uint64)) {
	const plenty = 8 << 20
	path := filepath.Join(folder, "findings")
	for _, room := range []uint64{4096, 3 * historyPage, 5 * historyPage} {
		limit(room)
		_, err := OpenHistory(path, zap.NewNop())
		require.ErrorContains(t, err, shortage.Error())
	}
	limit(plenty)
	h := historyAt(t, path)
	want := h.fill(20)

	limit(512 << 10)
	var err error
	for err == nil {
		batch := series(len(want.ended), 30)
		err = h.Record(batch, nil, forever)
		if err == nil {
			want.ended = append(want.ended, batch...)
		}
	}
	require.ErrorContains(t, err, shortage.Error())
	storm := series(len(want.ended), 300)
	changed, later := append(slices.Clone(storm), endedAt(want.open[0], origin)), &finding.Memory{At: minute(1)}
	require.Error(t, h.Record(changed, later, forever))
	assert.Equal(t, want, h.contents())
	assert.Empty(t, h.logs.All())
	h = h.reopen()
	assert.Equal(t, want, h.contents(), "a full disk can still be read")
	require.Error(t, h.Record(changed, later, forever))

	limit(plenty)
	require.NoError(t, h.Record(changed, later, forever))
	want.ended, want.open, want.memory = slices.Concat(changed[len(storm):], want.ended, storm), want.open[1:], later
	assert.Equal(t, want, h.reopen().contents())
	assert.NoFileExists(t, path+".damaged")
}

func TestAHistoryOutlastsALimitOnItsSize(t *testing.T) {
	folder := os.Getenv(childFolder)
	if folder == "" {
		output, err := child(t, t.TempDir()).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	outlastShortage(t, folder, unix.EFBIG, func(bytes uint64) {
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: 1 << 30}))
	})
}

// The disk is a tmpfs that only the child can see.
func TestAHistoryOutlastsAFullDisk(t *testing.T) {
	folder := os.Getenv(childFolder)
	if folder == "" {
		cmd := child(t, t.TempDir())
		cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
		output, err := cmd.CombinedOutput()
		if cmd.Process == nil {
			testenv.Missing(t, "the right to mount; run under sudo")
		}
		require.NoError(t, err, "%s", output)
		return
	}
	require.NoError(t, unix.Mount("tmpfs", folder, "tmpfs", 0, ""))
	outlastShortage(t, folder, unix.ENOSPC, func(bytes uint64) {
		require.NoError(t, unix.Mount("", folder, "", unix.MS_REMOUNT, fmt.Sprint("size=", bytes)))
	})
}
