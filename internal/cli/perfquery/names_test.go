package perfquery_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

func TestANameStandsForALID(t *testing.T) {
	testenv.Slow(t)
	f := sim.Small()
	leaf, host := f.Port("leaf2:1").LID(), f.Port("node05")
	f.Node("node05").Rename("gpu5 mlx5_0")
	f.Node("node06").Rename("gpu6 mlx5_0")
	f.Node("node07").Rename("gpu6 mlx5_1")
	f.StopSM()
	f.StartSM(f.Port("node02"))
	served := ibtest.Serve(t, f)

	for args, want := range map[string]string{
		"LEAF2 3":  fmt.Sprintf("Lid %d port 3 ", leaf),
		"-a leaf2": fmt.Sprintf("Lid %d port 255 ", leaf),
		"gpu5":     fmt.Sprintf("Lid %d port 1 ", host.LID()),
		"-s node02 -G " + host.GUID.String() + " 1": fmt.Sprintf("Lid %d port 1 ", host.LID()),
		"-s nobody -G " + host.GUID.String():        "cannot resolve SM destination port nobody",
	} {
		result := ours(served, args)
		assert.Contains(t, result.Stdout, want, "%s: %s", args, result.Stderr)
	}
	several := ours(served, "-R gpu6 1")
	assert.Equal(t, 255, several.Status)
	assert.Contains(t, several.Stdout, "can't resolve destination port gpu6")
	assert.Regexp(t, `"gpu6 mlx5_0".*"gpu6 mlx5_1"`, several.Stderr)

	// A LID needs neither the name map nor the subnet administrator.
	f.StopSM()
	assert.Zero(t, ours(served, fmt.Sprint("--node-name-map /missing ", leaf, " 3")).Status)
}
