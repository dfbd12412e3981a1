package daemon

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"pmdaib/pmda"
)

func TestRepeatsAreLeftOutForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logged := observer.New(zap.InfoLevel)
		log := zap.New(limitRepeats(core))
		for node := range 1000 {
			log.With(zap.Int("node", node)).Warn("silent")
		}
		log.Warn("other")
		assert.Equal(t, 10, logged.FilterMessage("silent").Len())
		assert.Equal(t, 1, logged.FilterMessage("other").Len())
		assert.Equal(t, 1, logged.FilterMessageSnippet("left out").Len())

		time.Sleep(9 * time.Minute)
		log.Warn("silent")
		assert.Equal(t, 10, logged.FilterMessage("silent").Len())
		time.Sleep(time.Minute + time.Second)
		log.Warn("silent")
		assert.Equal(t, 11, logged.FilterMessage("silent").Len())
	})
}

func TestLogFollowsNoLink(t *testing.T) {
	path, target := filepath.Join(t.TempDir(), "log"), filepath.Join(t.TempDir(), "precious")
	require.NoError(t, os.WriteFile(target, []byte("kept"), 0o600))
	require.NoError(t, os.Symlink(target, path))
	openLog(pmda.Config{}, Options{LogPath: path}).Info("hello")

	text, err := os.ReadFile(target)
	require.NoError(t, err)
	assert.Equal(t, "kept", string(text))
	text, err = os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(text), "hello")
}

func TestLogFallsBackToStandardError(t *testing.T) {
	file, err := openLogFile(pmda.Config{}, filepath.Join(t.TempDir(), "missing", "log"))
	require.ErrorIs(t, err, os.ErrNotExist)
	assert.Same(t, os.Stderr, file)
}
