package plan_test

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/fabric/plan"
	"pmdaib/mad"
)

const header = "#StartDevice,StartPort,EndDevice,EndPort\n"

// wiring is a made-up fabric, as the far end of each port. A port is NAME:NUMBER,
// and perhaps a label in brackets. A name with "leaf" or "spine" in it is a
// switch's, and what follows a ~ only tells nodes of one description apart.
type wiring map[string]string

func wire(cables ...string) wiring { return wiring{}.with(cables...) }

// with returns a copy that has some more cables, as A=B, in place of those that were in their ports.
func (w wiring) with(cables ...string) wiring {
	w = maps.Clone(w)
	for _, cable := range cables {
		a, b, _ := strings.Cut(cable, "=")
		w.pull(a, b)
		w[a], w[b] = b, a
	}
	return w
}

func (w wiring) without(ports ...string) wiring {
	w = maps.Clone(w)
	w.pull(ports...)
	return w
}

func (w wiring) pull(ports ...string) {
	for _, port := range ports {
		delete(w, w[port])
		delete(w, port)
	}
}

func guidOf(name string) mad.GUID {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return mad.GUID(hash.Sum64())
}

func isSwitch(name string) bool {
	return strings.Contains(name, "leaf") || strings.Contains(name, "spine")
}

func splitPort(port string) (name string, number int, label string) {
	cut := strings.LastIndex(port, ":")
	digits, label, labelled := strings.Cut(port[cut+1:], "(")
	if labelled {
		label = "(" + label
	}
	number, _ = strconv.Atoi(digits)
	return port[:cut], number, label
}

func idOf(name string) string {
	if isSwitch(name) {
		return fmt.Sprintf("S-%016x", uint64(guidOf(name)))
	}
	return fmt.Sprintf("H-%016x", uint64(guidOf(name)))
}

// topology has a gap behind each of the silent ports. A switch has 64 ports if its name has "ndr" in it, or else 40.
func (w wiring) topology(t testing.TB, silent ...string) *fabric.Topology {
	t.Helper()
	var text strings.Builder
	for _, port := range silent {
		name, number, _ := splitPort(port)
		fmt.Fprintf(&text, "# Unreachable: %v:%d no answer\n", guidOf(name), number)
	}
	lines := map[string]string{}
	for _, port := range slices.Sorted(maps.Keys(w)) {
		name, number, label := splitPort(port)
		far, farNumber, _ := splitPort(w[port])
		lines[name] += fmt.Sprintf("[%d]%s %q[%d]\n", number, label, idOf(far), farNumber)
	}
	for _, name := range slices.Sorted(maps.Keys(lines)) {
		key, record := "caguid", "Ca 2"
		if isSwitch(name) {
			key, record = "switchguid", "Switch 40"
		}
		if strings.Contains(name, "ndr") {
			record = "Switch 64"
		}
		description, _, _ := strings.Cut(name, "~")
		fmt.Fprintf(&text, "\n%s=%v\n%s %q # \"%s\"\n%s", key, guidOf(name), record, idOf(name), description, lines[name])
	}
	topology, err := fabric.Read("made up", strings.NewReader(text.String()))
	require.NoError(t, err)
	return topology
}

// cluster is the fabric that the files in testdata/plans describe.
func cluster() wiring {
	return wire(
		"leaf1:1=gpu1 mlx5_0:1", "leaf1:2=gpu2 mlx5_0:1", "leaf1:3=gpu3 mlx5_0:1", "leaf2:1=gpu1 mlx5_1:1", "leaf2:2=gpu2 mlx5_1:1",
		"leaf1:21=spine1:1", "leaf2:21=spine1:2",
	)
}

func read(t testing.TB, text string) *plan.Plan {
	t.Helper()
	p, err := plan.Read("plan.csv", strings.NewReader(text))
	require.NoError(t, err)
	return p
}

func written(t testing.TB, topology *fabric.Topology) string {
	t.Helper()
	var text strings.Builder
	require.NoError(t, plan.Write(&text, topology, nil))
	return text.String()
}

func (w wiring) plan(t testing.TB) *plan.Plan {
	t.Helper()
	return read(t, written(t, w.topology(t)))
}

// check takes a plan or a baseline that may be nil.
func check(t testing.TB, p *plan.Plan, baseline, current *fabric.Topology) []plan.Mismatch {
	t.Helper()
	var plans []*plan.Plan
	if p != nil {
		plans = append(plans, p)
	}
	found, err := plan.Miscabling(plans, baseline, current, nil)
	require.NoError(t, err)
	for _, m := range found {
		require.NotEmpty(t, m.Ends)
		require.NotEmpty(t, m.Evidence)
	}
	return found
}

func told(found []plan.Mismatch) (lines []string) {
	for _, m := range found {
		lines = append(lines, fmt.Sprintf("%s: %s %s", m.Kind, m.Text, m.Advice))
	}
	return lines
}

func kinds(found []plan.Mismatch) (all []plan.Kind) {
	for _, m := range found {
		all = append(all, m.Kind)
	}
	return all
}
