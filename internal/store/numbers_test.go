package store

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestNumbersOutlastAFailedSaveAndARestart(t *testing.T) {
	core, logs := observer.New(zap.ErrorLevel)
	folder := filepath.Join(t.TempDir(), "state")
	path := filepath.Join(folder, "91.3")
	numbers := NewNumbers(path, zap.New(core))
	numbers.Save() // This reads the file, while that can be done.
	// A file in the folder's place stops even root.
	require.NoError(t, os.WriteFile(folder, nil, 0o644))
	for want, name := range []string{"first", "second"} {
		number, numbered := numbers.Number(name)
		require.True(t, numbered)
		assert.EqualValues(t, want, number)
		numbers.Save()
	}
	assert.Equal(t, 1, logs.Len(), "a lasting failure is logged once")

	require.NoError(t, os.Remove(folder))
	require.NoError(t, os.Mkdir(folder, 0o755))
	numbers.Save()
	restarted := NewNumbers(path, zap.New(core))
	numbers.Save() // This reads the file, while that can be done.
	number, found := restarted.Lookup("second")
	assert.True(t, found)
	assert.EqualValues(t, 1, number)
	_, found = restarted.Lookup("third")
	assert.False(t, found)
	assert.Equal(t, 1, logs.Len())
}
