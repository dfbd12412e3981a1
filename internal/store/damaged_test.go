package store

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

func TestALaterDamagedFileLeavesTheEarlierOnes(t *testing.T) {
	for name, open := range map[string]func(path string){
		"links": func(path string) {
			_, err := LoadLinks(path)
			require.ErrorContains(t, err, "is damaged")
		},
		"findings": func(path string) {
			h, err := OpenHistory(path, zap.NewNop())
			require.NoError(t, err)
			require.NoError(t, h.Close())
		},
	} {
		path := filepath.Join(t.TempDir(), name)
		for turn := 1; turn <= mostDamaged+2; turn++ {
			require.NoError(t, os.WriteFile(path, fmt.Append(nil, "damage ", turn), 0o600))
			open(path)
		}
		kept, err := filepath.Glob(path + ".damaged*")
		require.NoError(t, err)
		require.Len(t, kept, mostDamaged, name)
		for suffix, content := range map[string]string{".damaged": "damage 1", ".damaged.2": "damage 2", ".damaged.10": "damage 12"} {
			assert.Equal(t, content, string(bytesOf(t, path+suffix)), name)
		}
	}
}
