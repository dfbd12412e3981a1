package mmv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
)

func TestFileGoesWhereItIsTold(t *testing.T) {
	dir, before := t.TempDir(), os.TempDir()
	client, err := NewClient("test", dir)
	require.NoError(t, err)
	assert.Equal(t, before, os.TempDir())
	require.NoError(t, client.Start())
	require.NoError(t, client.Stop())
	assert.FileExists(t, filepath.Join(dir, "mmv", "test"))
}

// The order of initialisation depends on all that is linked, so this needs the real program.
func TestProgramIsQuietWithoutPCP(t *testing.T) {
	testenv.Slow(t)
	absent := filepath.Join(t.TempDir(), "absent")
	for _, setting := range []string{"PCP_CONF=" + absent, "PCP_DIR=" + absent} {
		run := func(args ...string) string {
			command := exec.Command(ibtest.Binary(t), args...)
			command.Env = []string{setting}
			output, _ := command.CombinedOutput()
			return string(output)
		}
		assert.Regexp(t, `^pmdaib version \S+\n$`, run("--version"))
		assert.Regexp(t, `^pmdaib: PCP is not installed.*`+absent, run(), "the agent sees the environment as it was")
	}
}

func TestAgentsTimingsReachPMCD(t *testing.T) {
	s := ibtest.Serve(t, sim.Small())
	p := pcptest.StartSimulated(t, s)
	p.Run("pminfo", "-f", "infiniband.port.state")
	assert.Regexp(t, `"max"\] value [1-9]`, p.Run("pminfo", "-f", "mmv.pmdaib.fetch_time"))
}
