package discover

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/testutil/testenv"
)

func TestBothSidesOfADiffShowTheLabelsOfEither(t *testing.T) {
	text, err := os.ReadFile(testenv.Data("fabrics/mixed.topo"))
	require.NoError(t, err)
	labelled, narrowed := testenv.Data("fabrics/mixed.db_csv"), filepath.Join(t.TempDir(), "narrowed.topo")
	require.NoError(t, os.WriteFile(narrowed, []byte(strings.ReplaceAll(string(text), "2xHDR", "1xHDR")), 0o600))

	for before, after := range map[string]string{labelled: narrowed, narrowed: labelled} {
		var out strings.Builder
		command := Command{Options: Options{DiffPath: before, LoadPath: after, Checks: fabric.DefaultChecks}, Out: &out}
		differs, err := command.Run(t.Context())
		require.NoError(t, err)
		assert.True(t, differs)
		assert.Contains(t, out.String(), "2xHDR label(1/1/2)")
		assert.Contains(t, out.String(), "1xHDR label(1/1/2)")
	}
}
