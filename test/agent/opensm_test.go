package agent_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/config"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/mad"
)

// These tests hold what the agent asks of OpenSM, and reads from its files, against the real one.

func saved(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// backToBack has so few paths that ibsim carries their table whole.
const backToBack = `caguid=0x2c90300001100
Ca	1 "H-0002c90300001100"		# "node1"
[1](2c90300001101) 	"H-0002c90300001200"[1](2c90300001201)		# lid 4 lmc 0 "node2" lid 8 4xHDR

caguid=0x2c90300001200
Ca	1 "H-0002c90300001200"		# "node2"
[1](2c90300001201) 	"H-0002c90300001100"[1](2c90300001101)		# lid 8 lmc 0 "node1" lid 4 4xHDR
`

func TestOpenSMGivesTheServiceLevelOfEachPath(t *testing.T) {
	const policy = "qos-ulps\ndefault : 0\nany, target-port-guid 0x2c90300001201 : 5\nend-qos-ulps\n"
	// With an LMC there are several paths to each port, and only that to its base LID is wanted.
	for _, lmc := range []string{"0", "2"} {
		t.Run("LMC "+lmc, func(t *testing.T) {
			fabric := ibtest.StartIbsim(t, saved(t, backToBack))
			fabric.OpenSM("--lmc", lmc, "--qos", "--qos_policy_file", saved(t, policy))
			lidAt := func(route string) mad.LID {
				return mad.LID(parse(t, ibtest.Fields(fabric.Run("smpquery", "-D", "portinfo", route))["Lid"]))
			}
			own, far := lidAt("0"), lidAt("0,1")
			client := fabric.Client()
			levelsIn := func(request mad.Request) (levels [][2]uint64) {
				reply, err := client.Do(t.Context(), request)
				require.NoError(t, err)
				for path := range reply.Records(mad.PathRecordSize) {
					assert.EqualValues(t, own, mad.PathSourceLID.Get(path))
					levels = append(levels, [2]uint64{mad.PathDestinationLID.Get(path), mad.PathSL.Get(path)})
				}
				return levels
			}
			want := [][2]uint64{{uint64(own), 0}, {uint64(far), 5}}
			assert.ElementsMatch(t, want, levelsIn(mad.PathsFrom(0xfe80<<48, 0x2c90300001101)))
			assert.Equal(t, want[1:], levelsIn(mad.PathBetween(own, far, mad.FullMember|mad.DefaultPartition)))
		})
	}
}

func TestOpenSMsFileOfKeysIsReadOnceItsFolderOrUmaskIsStrict(t *testing.T) {
	// The umask is the whole process's, so this test must not run in parallel.
	defer syscall.Umask(syscall.Umask(0o022))
	fabric := ibtest.StartIbsim(t, ibtest.SmallTopology())
	sm := fabric.OpenSM()
	path := sm.CacheFile("guid2mkey")
	_, err := config.ReadPortKeys(path)
	require.ErrorContains(t, err, "UMask=0077")

	require.NoError(t, os.Chmod(filepath.Dir(path), 0o700))
	require.NoError(t, os.Remove(path))
	sm.RestartWithNewLIDs()
	_, err = config.ReadPortKeys(sm.CacheFile("guid2mkey"))
	require.NoError(t, err, "OpenSM leaves the mode of its folder alone")
	sm.Stop()

	syscall.Umask(0o077)
	path = fabric.OpenSM().CacheFile("guid2mkey")
	require.NoError(t, os.Chmod(filepath.Dir(path), 0o755))
	keys, err := config.ReadPortKeys(path)
	require.NoError(t, err)
	// OpenSM saves the key that each port reports, and ibsim's ports keep none.
	assert.Equal(t, map[mad.GUID]mad.Key{
		0x2c90300001101: 0, 0x2c90300001201: 0, 0x2c90300001301: 0, 0x2c90300001401: 0, 0x2c9030000a100: 0, 0x2c9030000a200: 0,
	}, keys)
}
