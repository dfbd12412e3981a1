package fabric_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
)

func diffLines(t *testing.T, before, after *fabric.Topology, checks fabric.Checks) string {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, fabric.WriteDiff(&out, before, after, checks, fabric.Style{}))
	return out.String()
}

func TestDiffOfOneChange(t *testing.T) {
	for _, test := range []struct {
		old, new, checks string
		want             []string
	}{
		{"2xHDR", "1xEDR", "port", []string{is(fabric.WidthChanged, at(leaf1, 2)), is(fabric.SpeedChanged, at(leaf1, 2))}},
		{"2xHDR", "1xHDR", "ca,port", []string{is(fabric.WidthChanged, at(node2, 1))}},
		{"2xHDR", "1xHDR", "lid,nodedesc", nil},
		{"2xHDR", "2x???", "port", nil},
		{"lid 3 ", "lid 9 ", "lid", []string{is(fabric.LIDChanged, at(spine, 0))}},
		{"lid 20 ", "lid 90 ", "ca,lid", []string{is(fabric.LIDChanged, at(node3, 2))}},
		{"lid 20 ", "lid 90 ", "sw,lid", nil},
		{"lid 20 ", "lid 90 ", "sw,port,lid", []string{is(fabric.LIDChanged, at(node3, 2))}},
		{"gateway", "gw", "Router, NodeDesc", []string{is(fabric.DescriptionChanged, at(gateway, 0))}},
		{"gateway", "gw", "sw,port,nodedesc", []string{is(fabric.DescriptionChanged, at(gateway, 0))}},
		{"gateway", "gw", "ca,port,nodedesc", nil},
		{"old #4", "old    #4", "nodedesc", nil},
		{"Switch\t9", "Switch\t12", "port", []string{is(fabric.NodeChanged, at(leaf1, 0))}},
		{"(2c90300001401)", "(2c90300001402)", "port", []string{is(fabric.NodeChanged, at(node4, 1))}},
		{"1500", "1600", "port", []string{
			is(fabric.NodeRemoved, at(node5, 0)), is(fabric.NodeAdded, at(node5+0x100, 0)), is(fabric.CableMoved, at(oldSwitch, 3)),
		}},
	} {
		checks, err := fabric.ParseChecks(test.checks)
		require.NoError(t, err)
		before, after := mixed(t), mixed(t, test.old, test.new)
		assert.Equal(t, test.want, kinds(before, after, checks), test)
		assert.Equal(t, test.want == nil, diffLines(t, before, after, checks) == "", test)
	}
}

func TestDiffSaysItInOneLine(t *testing.T) {
	differences := fabric.Diff(mixed(t), mixed(t, "2xHDR", "1xHDR", "leaf2", "x\x1by"), fabric.AllChecks, fabric.Names{node2: "login"})
	require.Len(t, differences, 2)
	assert.Equal(t, `switch 0x0002c9030000a200 was described as "leaf2", and now as "x?y"`, differences[0].Text)
	assert.Equal(t, `cable from 0x0002c9030000a100:2 "leaf1" to 0x0002c90300001200:1 "login" was 2x wide, and is now 1x`, differences[1].Text)
}

func TestAReportsLossesAreNoDifference(t *testing.T) {
	long := strings.Repeat("n", 63)
	exact := mixed(t, "leaf1", "größe\x01x", "leaf2", long+"z")
	printed := mixed(t, "leaf1", "gr    e x", "leaf2", long, "spine", "core")
	assert.Empty(t, fabric.Diff(printed, exact, fabric.AllChecks, fabric.Names{spine: "core"}))
	assert.Equal(t, []string{is(fabric.DescriptionChanged, at(spine, 0))}, kinds(printed, exact, fabric.AllChecks))
}

// randomCables joins the ports of four switches and four adapters. Every node
// keeps a cable, so that each gets the same GUID every time.
func randomCables(random *rand.Rand) []cable {
	var cables, free []cable
	for i := range 4 {
		name := fmt.Sprint("s", i)
		cables = append(cables, cable{fmt.Sprint("h", i), 1, name, 1})
		free = append(free, cable{from: name, fromPort: 2}, cable{from: name, fromPort: 3}, cable{from: fmt.Sprint("h", i), fromPort: 2})
	}
	random.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
	for pair := range slices.Chunk(free[:2*random.IntN(7)], 2) {
		cables = append(cables, cable{pair[0].from, pair[0].fromPort, pair[1].from, pair[1].fromPort})
	}
	return cables
}

func TestDiffAccountsForEveryCableOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		before, after := parse(t, netFile(3, randomCables(random)...)), parse(t, netFile(3, randomCables(random)...))
		only := func(a, b *fabric.Topology) (count int) {
			for port := range a.Cables() {
				if peer := b.Port(port.Place()).Peer; peer == nil || peer.Place() != port.Peer.Place() {
					count++
				}
			}
			return count
		}
		var counts [fabric.KindCount]int
		for _, difference := range fabric.Diff(before, after, fabric.AllChecks, nil) {
			counts[difference.Kind]++
		}
		require.Equal(t, only(before, after), counts[fabric.CableRemoved]+counts[fabric.CableMoved])
		require.Equal(t, only(after, before), counts[fabric.CableAdded]+counts[fabric.CableMoved])

		checks := fabric.Checks(random.IntN(int(fabric.AllChecks) + 1))
		found := kinds(before, after, checks)
		require.Equal(t, found == nil, diffLines(t, before, after, checks) == "")
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(found))), len(found))
	}
}
