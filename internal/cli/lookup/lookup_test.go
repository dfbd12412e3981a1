package lookup_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/cli/lookup"
	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func TestNumbersAreNoNames(t *testing.T) {
	for text, want := range map[string]bool{
		"leaf1": true, "7f-node": true, "gpu003 mlx5_0": true,
		"12": false, " 0X1f": false, "0xg": false, "0b11": false, "-1": false, "99999999": false, "": false,
	} {
		assert.Equal(t, want, lookup.IsName(text), text)
	}
}

func finding(addresses ...fabric.Address) lookup.Finder {
	return func(context.Context, string) ([]fabric.Address, error) { return addresses, nil }
}

func TestOneChoosesOrSaysWhyNot(t *testing.T) {
	at := func(node mad.GUID, port uint8, lid mad.LID) fabric.Address {
		return fabric.Address{Node: node, Name: fmt.Sprintf("gpu mlx5_%d", uint64(node)), LID: lid, Port: port}
	}
	var crowd []fabric.Address
	for n := range 20 {
		crowd = append(crowd, at(mad.GUID(n), 1, 1))
	}
	for _, c := range []struct {
		found []fabric.Address
		port  uint8
		want  string
	}{
		{nil, 0, `no node or host of the fabric is called "gpu"`},
		{[]fabric.Address{at(1, 1, 0)}, 1, "has no LID"},
		{[]fabric.Address{at(1, 1, 5), at(1, 2, 6)}, 0, "has 2 ports"},
		{[]fabric.Address{at(2, 1, 0), at(1, 2, 5)}, 1, `"gpu mlx5_1" port 2 (LID 5), "gpu mlx5_2" port 1 (no LID)`},
		{crowd, 1, "and 4 more"},
	} {
		_, err := finding(c.found...).One(t.Context(), "gpu", c.port)
		require.ErrorContains(t, err, c.want)
	}

	second, err := finding(at(1, 1, 5), at(1, 2, 6)).One(t.Context(), "gpu", 2)
	require.NoError(t, err)
	assert.EqualValues(t, 6, second.LID)
	planes, err := finding(at(1, 1, 5), at(1, 2, 5)).One(t.Context(), "gpu", 0)
	require.NoError(t, err)
	assert.EqualValues(t, 5, planes.LID)
}

func TestTheFabricIsDiscoveredOnlyWithoutAnSA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := sim.Small()
		leaf, host, mapped := f.Port("leaf2:1"), f.Port("node05"), f.Port("node06")
		f.Node("leaf2").Rename("MF0;leaf2:MQM8700/U1")
		f.Node("node05").Rename("gpu5 mlx5_0")
		names := filepath.Join(t.TempDir(), "names")
		require.NoError(t, os.WriteFile(names, fmt.Appendf(nil, "%v \"store HCA-1\"\n", f.Node("node06").GUID), 0o600))
		client := f.Origin().Client(mad.Options{})
		defer client.Close()

		smpsToFindAll := func() int {
			for name, want := range map[string]*sim.Port{"LEAF2": leaf, "gpu5": host, "GPU5 mlx5_0": host, "store": mapped, "node06": mapped} {
				address, err := lookup.OnFabric(client, config.NameMap{Named: names}).One(t.Context(), name, 0)
				require.NoError(t, err, name)
				assert.Equal(t, want.LID(), address.LID, name)
				assert.Equal(t, want == leaf, address.Port == 0, name)
			}
			smps, _ := f.Node("spine1").Received()
			return smps
		}
		assert.Zero(t, smpsToFindAll())
		f.StopSM()
		assert.Positive(t, smpsToFindAll())

		_, err := lookup.OnFabric(client, config.NameMap{Named: names + ".missing"}).One(t.Context(), "gpu5", 0)
		assert.ErrorIs(t, err, os.ErrNotExist)
	})
}
