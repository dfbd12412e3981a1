package plan_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/fabric/plan"
	"pmdaib/internal/finding"
)

const accept = " If the change was meant, run `pmstore infiniband.fabric.baseline.accept 1`."

func TestAMistakeIsToldOnceAndAlikeByAPlanAndByTheBaseline(t *testing.T) {
	for want, now := range map[string]wiring{
		"swapped: The cables in leaf1 port 1 and leaf1 port 2 are swapped. Swap the plugs in leaf1 port 1 and leaf1 port 2.": cluster().
			with("leaf1:1=gpu2 mlx5_0:1", "leaf1:2=gpu1 mlx5_0:1"),
		"swapped: The cables in gpu1 mlx5_1 port 1 and gpu1 mlx5_0 port 1 are swapped. Swap the plugs in gpu1 mlx5_1 port 1 and gpu1 mlx5_0 port 1.": cluster().
			with("leaf1:1=gpu1 mlx5_1:1", "leaf2:1=gpu1 mlx5_0:1"),
		"swapped: The cables in spine1 port 1 and spine1 port 2 are swapped. Swap the plugs in spine1 port 1 and spine1 port 2.": cluster().
			with("leaf1:21=spine1:2", "leaf2:21=spine1:1"),
		"misplaced: The cable from gpu3 mlx5_0 port 1 is in leaf2 port 9, but belongs in leaf1 port 3. Move the plug in leaf2 port 9 to leaf1 port 3.": cluster().
			with("leaf2:9=gpu3 mlx5_0:1"),
		"misplaced: The cables in leaf1 port 3 and leaf1 port 4 are in the wrong ports. " +
			"Move the plug in leaf1 port 3 to leaf1 port 2. Move the plug in leaf1 port 4 to leaf1 port 3.": cluster().
			with("leaf1:3=gpu2 mlx5_0:1", "leaf1:4=gpu3 mlx5_0:1"),
	} {
		before, current := cluster().topology(t), now.topology(t)
		assert.Equal(t, []string{want}, told(check(t, cluster().plan(t), nil, current)))
		assert.Equal(t, []string{want}, told(check(t, cluster().plan(t), before, current)))
		assert.Equal(t, []string{want + accept}, told(check(t, nil, before, current)))
	}
}

func TestEvidenceCitesThePlanAndPortsGoByTheirLabels(t *testing.T) {
	now := wire("leaf1:3(1/2/1)=gpu1 mlx5_0:1", "leaf1:4(1/2/2)=gpu2 mlx5_0:1")
	found := check(t, read(t, header+"leaf1,1/2/2,gpu1,1\nleaf1,2/1,gpu2,1\n"), nil, now.topology(t))
	require.Len(t, found, 1)
	assert.Equal(t, "Swap the plugs in leaf1 port 1/2/1 and leaf1 port 1/2/2.", found[0].Advice)
	assert.Len(t, found[0].Ends, 4)
	assert.Contains(t, found[0].Evidence, finding.Figure{
		Name: "wrong_cable", Value: 1,
		Text: "leaf1 port 1/2/2 leads to gpu2 mlx5_0 port 1; by line 2 of plan.csv it should lead to gpu1 mlx5_0 port 1",
	})
}

func TestWhatOnlyAPlanReports(t *testing.T) {
	for want, now := range map[string]wiring{
		"missing_cable: The planned cable from leaf2 port 21 to spine1 port 2 has no link.": cluster().without("leaf2:21"),
		"missing_node: gpu2 is in the plan but not in the fabric.":                          cluster().without("leaf1:2", "leaf2:2"),
		"missing_node: gpu2 mlx5_1 is in the plan but not in the fabric.":                   cluster().without("leaf2:2"),
		"missing_node: leaf2 is in the plan but not in the fabric, and neither is what should lie behind it: gpu1 mlx5_1 and gpu2 mlx5_1.": cluster().
			without("leaf2:1", "leaf2:2", "leaf2:21"),
		"unplanned: The cable from leaf1 port 30 to leaf2 port 30 is not in the plan.": cluster().with("leaf1:30=leaf2:30"),
		"replaced: spine1 port 2 leads to newleaf, but should lead to leaf2, which is not in the fabric.": cluster().
			with("spine1:2=newleaf:21", "gpu1 mlx5_1:1=newleaf:1", "gpu2 mlx5_1:1=newleaf:2"),
	} {
		found := check(t, read(t, fixture(t, "ndt.csv")), nil, now.topology(t))
		require.Len(t, found, 1, want)
		assert.Equal(t, want, fmt.Sprintf("%s: %s", found[0].Kind, found[0].Text))
		assert.Equal(t, want[:7] == "missing", found[0].Missing, want)
		assert.Empty(t, check(t, nil, cluster().topology(t), now.topology(t)), want)
	}
}

func TestAnAbsentNodeHasEnds(t *testing.T) {
	before, now := cluster().topology(t), cluster().without("leaf1:3").topology(t)
	peer := finding.End{GUID: guidOf("leaf1"), Port: 3, Name: "leaf1", Role: fabric.Switch}
	assert.Equal(t, []finding.End{peer}, check(t, cluster().plan(t), nil, now)[0].Ends)

	known := check(t, cluster().plan(t), before, now)[0]
	assert.Equal(t, []finding.End{{GUID: guidOf("gpu3 mlx5_0"), Name: "gpu3 mlx5_0", Role: fabric.CA}}, known.Ends)
	assert.Equal(t, []finding.End{peer}, known.Peers)

	island := check(t, cluster().with("leaf9:1=gpu8 mlx5_0:1", "leaf9:2=gpu9 mlx5_0:1").plan(t), nil, before)
	require.Len(t, island, 1)
	assert.Equal(t, []finding.End{{Name: "leaf9"}}, island[0].Ends)
	assert.Equal(t, []finding.End{{Name: "gpu8"}, {Name: "gpu9"}}, island[0].Behind)
}

func TestWhatLiesBehindAGapIsNotReported(t *testing.T) {
	planned := cluster().with("leaf9:1=gpu9 mlx5_0:1").plan(t)
	assert.Empty(t, check(t, planned, nil, cluster().without("leaf2:1", "leaf2:2", "leaf2:21").topology(t, "spine1:2")))
	assert.Empty(t, check(t, planned, nil, cluster().without("leaf2:21").topology(t, "spine1:2")))
	assert.Empty(t, check(t, planned, nil, cluster().without("leaf1:2", "leaf2:2").topology(t, "leaf1:2")))
	elsewhere := check(t, planned, nil, cluster().without("leaf1:3", "leaf2:2").topology(t, "leaf1:3"))
	require.Len(t, elsewhere, 1)
	assert.Contains(t, elsewhere[0].Text, "gpu2 mlx5_1")
}

func TestAPlanCoversOnlyTheNodesThatItNames(t *testing.T) {
	partial, before := read(t, header+"leaf1,1,gpu1,mlx5_0\n"), cluster().topology(t)
	now := cluster().with("leaf1:9=gpu3 mlx5_0:1").topology(t)
	assert.Empty(t, check(t, partial, nil, now))
	found := check(t, partial, before, now)
	require.Len(t, found, 1)
	assert.True(t, found[0].Baseline)

	withUnnamed := check(t, partial, before, cluster().with("leaf1:1=gpu2 mlx5_0:1", "leaf1:2=gpu1 mlx5_0:1").topology(t))
	assert.Equal(t, []plan.Kind{plan.Swapped}, kinds(withUnnamed))
	assert.False(t, withUnnamed[0].Baseline)
}

func TestAPlanOverrulesTheBaseline(t *testing.T) {
	now := cluster().with("leaf1:9=gpu3 mlx5_0:1")
	assert.Empty(t, check(t, now.plan(t), cluster().topology(t), now.topology(t)))
}

func TestNewHardwareIsNoMiscabling(t *testing.T) {
	before := cluster().topology(t)
	assert.Empty(t, check(t, cluster().plan(t), before, cluster().with("leaf1:3=gpu3 mlx5_0~new:1").topology(t)))
	assert.Empty(t, check(t, nil, before, cluster().with("leaf1:3=gpu3 mlx5_0~new:1").topology(t)))
	assert.Empty(t, check(t, nil, before, cluster().with("leaf2:21=gpu9 mlx5_0:1").topology(t)))
}

func TestABootingHostKeepsTheNameThatTheBaselineHas(t *testing.T) {
	before, now := cluster().topology(t), cluster().topology(t)
	now.Node(guidOf("gpu3 mlx5_0")).Description = "MT4123 ConnectX6   Mellanox Technologies"
	assert.Empty(t, check(t, cluster().plan(t), before, now))
	assert.Equal(t, []plan.Kind{plan.Replaced}, kinds(check(t, cluster().plan(t), nil, now)))
}

func TestFaultsOfAPlanLeaveTheRestJudged(t *testing.T) {
	now := cluster().with("leaf1:5=twin~a:1", "leaf1:6=twin~b:1").topology(t)
	for row, want := range map[string]string{
		"leaf1,5,twin,1":       `plan.csv:3: ambiguous name: "twin" matches 2 nodes`,
		"leaf1,41,gpu3,1":      `plan.csv:3: "leaf1" has no port 41, only 40`,
		"leaf1,2/1,gpu3,1":     `plan.csv:3: "leaf1" has no port labelled "2/1"`,
		"leaf1,3,gpu3,eth0":    `plan.csv:3: "gpu3" has no port or adapter called "eth0"`,
		"leaf1,Jan-03,gpu3,1":  `plan.csv:3: "leaf1" has no port or adapter called "Jan-03"`,
		"leaf2,7,gpu1,mlx5_0":  "plan.csv:3: gpu1 mlx5_0 port 1 is in two cables: here, and in line 2 of plan.csv",
		"leaf1,1/8,leaf1,P8":   "plan.csv:3: leaf1 port 1/8 is cabled to itself",
		"leaf1,3,gpu3,x\x1b[H": `called "x\x1b[H"`,
	} {
		found, err := plan.Miscabling([]*plan.Plan{read(t, header+"leaf1,9,gpu1,1\n"+row)}, nil, now, nil)
		require.ErrorContains(t, err, want)
		assert.Len(t, plan.Faults(err), 1, row)
		assert.Equal(t, []plan.Kind{plan.Misplaced}, kinds(found), row)
	}
}

func TestFaultsAreLimited(t *testing.T) {
	text := header
	for i := range 30 {
		text += fmt.Sprintf("leaf1,%d,leaf2,%d\n", 100+i, 1+i)
	}
	_, err := plan.Miscabling([]*plan.Plan{read(t, text)}, nil, cluster().topology(t), nil)
	assert.Len(t, plan.Faults(err), 11)
	assert.ErrorContains(t, err, "and 20 more faults")
}

func TestSeveralPlans(t *testing.T) {
	now, foreign := cluster().without("leaf2:21").topology(t), read(t, header+"storeleaf,1,gpu1,mlx5_4\n")
	found, err := plan.Miscabling([]*plan.Plan{cluster().plan(t), foreign, cluster().plan(t)}, nil, now, nil)
	require.Len(t, plan.Faults(err), 1)
	require.ErrorIs(t, err, plan.ErrElsewhere)
	assert.Equal(t, []plan.Kind{plan.MissingCable}, kinds(found))
}

func TestNamesCannotControlATerminal(t *testing.T) {
	now := cluster().with("leaf1:9=gpu3 mlx5_0:1").topology(t)
	planned := read(t, header+"leaf1,3,gpu3,1\nleaf1,4,evil\x1b[2J,1\n")
	found, err := plan.Miscabling([]*plan.Plan{planned}, nil, now, fabric.Names{guidOf("leaf1"): "red\x1b[31m"})
	require.NoError(t, err)
	assert.Len(t, found, 2)
	assert.NotContains(t, fmt.Sprintf("%+v", found), "\x1b")
}

func TestASilentHostHidesNoSwitch(t *testing.T) {
	now := cluster().without("leaf1:2", "leaf2:1", "leaf2:2", "leaf2:21").topology(t, "leaf1:2")
	found := check(t, cluster().plan(t), nil, now)
	require.Len(t, found, 1)
	assert.Contains(t, found[0].Text, "leaf2 is in the plan but not in the fabric")
}
