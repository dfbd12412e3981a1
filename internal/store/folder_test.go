package store

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/testutil/testenv"
)

func TestEachCollectorHasFilesOfItsOwnUnderTheReleasedNames(t *testing.T) {
	assert.Equal(t, FabricFiles{
		FirstBaseline: "state/infiniband.baseline.mlx5_0.2.first", AcceptedBaseline: "state/infiniband.baseline.mlx5_0.2.accepted",
		Topology: "state/infiniband.topology.mlx5_0.2", Links: "state/infiniband.links.mlx5_0.2",
		Recent:   "state/infiniband.links.mlx5_0.2.recent",
		Outdated: "state/infiniband.links.mlx5_0.2.outdated", Findings: "state/infiniband.findings.mlx5_0.2",
		Journal: "state/infiniband.links.mlx5_0.2.journal", OldJournal: "state/infiniband.links.mlx5_0.2.journal.old",
	}, Folder("state").Fabric(config.Via{Device: "mlx5_0", Port: 2}))
}

func TestAFailedSaveLeavesTheOldFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state", "topology")
	topology, err := fabric.Load(testenv.Data("fabrics/mixed.topo"))
	require.NoError(t, err)
	require.NoError(t, SaveTopology(path, topology))

	require.ErrorIs(t, replace(path, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half of it")
		return syscall.ENOSPC
	}), syscall.ENOSPC)
	loaded, err := fabric.Load(path)
	require.NoError(t, err)
	assert.Empty(t, fabric.Diff(topology, loaded, fabric.AllChecks, nil))
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}
