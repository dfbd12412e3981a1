package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/fabric/plan"
)

func TestWaysToNameAPort(t *testing.T) {
	for port, spellings := range map[string][]string{
		"leaf1:7":                          {"leaf1,7", "LEAF1,Port 7", "leaf1,P07", "leaf1,7.0", `leaf1,"7,00"`, "leaf1,1/7", "leaf1,IB1/7", "leaf1,U1/P7"},
		"MF0;leaf1:MQM8700/U1:7":           {"leaf1,7", "MF0;leaf1:MQM8700/U1,7", guidOf("MF0;leaf1:MQM8700/U1").String() + ",7"},
		"MF0;bigleaf:CS8500/L16/U2:20":     {"bigleaf,Blade 16_Port 2/20", "bigleaf,L16/U2/P20"},
		"MF0;bigleaf:MTS14400/L01/U1:3":    {"bigleaf,L1/P3"},
		"ndrleaf:4":                        {"ndrleaf,2/2", "ndrleaf,sw2p2", "ndrleaf,1/2/2", "ndrleaf,1/4"},
		"leaf1:9(1/3/1)":                   {"leaf1,1/3/1", "leaf1,3/1", "leaf1,sw3p1", "leaf1,9"},
		"rack 1 leaf:2":                    {"Rack  1 Leaf,2"},
		"gpu1 mlx5_1:1":                    {"gpu1,2", "gpu1,mlx5_1", "gpu1,mlx5_1/P1", "GPU1 mlx5_1,1", "gpu1,gpu1 mlx5_1", "gpu1,mlx5_1:1"},
		"gpu1 mlx5_1:2":                    {"gpu1,mlx5_1/P2", "gpu1,mlx5_1 port 2", "gpu1 mlx5_1,2"},
		"gpu1 mlx5_1:1(B24D0F0/1/1/0)":     {"gpu1,B24D0F0/1/1/0"},
		"old HCA-2:1":                      {"old,2", "old,U2/P1", "old,HCA-2/1"},
		"solo mlx4_0:2":                    {"solo,P2"},
		"bare:1":                           {"bare,1", "bare,mlx5_0"},
		"store ibp12s0:1":                  {"store,store ibp12s0"},
		"MT4123 Mellanox Technologies:1":   {guidOf("MT4123 Mellanox Technologies").String()[2:] + ",1"},
		"MF0;nextleaf:MQM9700/U1:5(1/9/9)": {"nextleaf,9/9"},
	} {
		now := wire("spine1:1="+port, "spine1:2=gpu1 mlx5_0:1", "spine1:3=old HCA-1:1").topology(t)
		for _, spelling := range spellings {
			found, err := plan.Miscabling([]*plan.Plan{read(t, header+"spine1,1,"+spelling)}, nil, now, nil)
			require.NoError(t, err, spelling)
			assert.Empty(t, told(found), spelling)
		}
	}
}

func TestTheNameMapTellsTwinsApart(t *testing.T) {
	now := wire("spine1:1=leaf~a:1", "spine1:2=leaf~b:1", "spine1:3=gpu1 mlx5_0:1").topology(t)
	names := fabric.Names{guidOf("leaf~a"): "Left", guidOf("leaf~b"): "right", guidOf("spine1"): "top", guidOf("gpu1 mlx5_0"): "login"}
	found, err := plan.Miscabling([]*plan.Plan{read(t, header+"top,1,left,1\nspine1,2,right,1\ntop,3,login,mlx5_0\n")}, nil, now, names)
	require.NoError(t, err)
	assert.Empty(t, found)
}

func TestAHostsPortIsItsAdapterEvenIfThatIsAbsent(t *testing.T) {
	now := wire("leaf1:1=gpu1 mlx5_0:1").topology(t)
	found := check(t, read(t, header+"leaf1,1,gpu1,1\nleaf1,3,gpu1,3\n"), nil, now)
	require.Len(t, found, 1)
	assert.Equal(t, "gpu1 mlx5_2 is in the plan but not in the fabric.", found[0].Text)
}
