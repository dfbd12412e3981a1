package config

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// privateDir is a temporary folder that only its owner can write, whatever the umask.
func privateDir(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}

func TestProgramFailures(t *testing.T) {
	for script, cause := range map[string]string{
		"#!/bin/sh\necho clear = all; echo no database >&2; exit 3": `exit status 3: "no database"`,
		"#!/bin/sh\nyes":          "output too large: the limit is 32 MiB",
		"#!/bin/sh\r\necho hello": "carriage return",
		"clear = none\n":          "chmod -x",
	} {
		config, _, err := Load(t.Context(), writeFile(t, filepath.Join(privateDir(t), "config"), script, 0o755))
		require.ErrorContains(t, err, cause)
		assert.Equal(t, ClearNone, config.Clear)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, _, err := Load(ctx, writeFile(t, filepath.Join(privateDir(t), "config"), "#!/bin/sh\nsleep 3600 | cat", 0o755))
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestProgramRunsOnlyIfOthersCannotChangeIt(t *testing.T) {
	chmod := func(mode fs.FileMode) func(string) error {
		return func(path string) error { return os.Chmod(path, mode) }
	}
	giveAway := func(path string) error { return os.Lchown(path, 1, 1) }
	for _, test := range []struct {
		name, path string
		change     func(string) error
		refusal    string
	}{
		{"private", "bin/script", chmod(0o700), ""},
		{"sticky folder", "bin", chmod(0o777 | fs.ModeSticky), ""},
		{"group's file", "bin/script", chmod(0o775), "can write"},
		{"open folder", "bin", chmod(0o757), "can write"},
		{"open folder of a link on the way", "links", chmod(0o777), "can write"},
		{"other's file", "bin/script", giveAway, "does not belong"},
		{"other's folder", "bin", giveAway, "does not belong"},
		{"other's link", "links/script", giveAway, "does not belong"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if test.refusal == "does not belong" && os.Geteuid() != 0 {
				t.Skip("only root can give a file away")
			}
			dir := privateDir(t)
			t.Chdir(dir)
			require.NoError(t, os.Mkdir("bin", 0o755))
			require.NoError(t, os.Mkdir("links", 0o755))
			writeFile(t, "bin/script", "#!/bin/sh\ntouch ran; echo images = 7; echo oops", 0o755)
			require.NoError(t, os.Symlink("../bin/script", "links/script"))
			require.NoError(t, os.Symlink(dir+"/links/script", "config"))
			require.NoError(t, test.change(test.path))

			config, problems, err := Load(t.Context(), "config")
			if test.refusal != "" {
				require.ErrorContains(t, err, test.refusal)
				assert.ErrorContains(t, err, test.path)
				assert.NoFileExists(t, "ran")
				return
			}
			require.NoError(t, err)
			assert.Equal(t, 7, config.Images)
			require.Len(t, problems, 1)
			assert.ErrorContains(t, problems[0], "config:2: ")
		})
	}
}
