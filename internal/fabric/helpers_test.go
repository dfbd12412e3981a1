package fabric_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// The nodes of testdata/fabrics/mixed.topo.
const (
	node1       mad.GUID = 0x0002c90300001100
	node2       mad.GUID = 0x0002c90300001200
	node3       mad.GUID = 0x0002c90300001300
	node4       mad.GUID = 0x0002c90300001400
	node5       mad.GUID = 0x0002c90300001500
	leaf1       mad.GUID = 0x0002c9030000a100
	aggregation mad.GUID = 0x0002c9030000a108
	leaf2       mad.GUID = 0x0002c9030000a200
	spine       mad.GUID = 0x0002c9030000a300
	oldSwitch   mad.GUID = 0x0002c9030000a400
	gateway     mad.GUID = 0x0002c9030000b100
)

func at(node mad.GUID, port uint8) fabric.Place { return fabric.Place{Node: node, Port: port} }

// mixedText returns testdata/fabrics/mixed.topo with some text replaced.
func mixedText(t testing.TB, oldNew ...string) string {
	t.Helper()
	return fixture(t, "mixed.topo", oldNew...)
}

// fixture returns a file of testdata/fabrics with some text replaced.
func fixture(t testing.TB, name string, oldNew ...string) string {
	t.Helper()
	text, err := os.ReadFile(testenv.Data("fabrics/" + name))
	require.NoError(t, err)
	return strings.NewReplacer(oldNew...).Replace(string(text))
}

// labelled returns the fabric of mixed.topo from its db_csv, which has labels for leaf1 and node2.
func labelled(t testing.TB, oldNew ...string) *fabric.Topology {
	t.Helper()
	return parse(t, fixture(t, "mixed.db_csv", oldNew...))
}

func writeTemporary(t testing.TB, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "saved")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func mixed(t testing.TB, oldNew ...string) *fabric.Topology {
	t.Helper()
	return parse(t, mixedText(t, oldNew...))
}

func parse(t testing.TB, text string) *fabric.Topology {
	t.Helper()
	topology, err := fabric.Read("saved", strings.NewReader(text))
	require.NoError(t, err)
	return topology
}

func report(t testing.TB, topology *fabric.Topology) string {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, topology.WriteReport(&out, fabric.Style{}, time.Time{}))
	return out.String()
}

func cache(t testing.TB, topology *fabric.Topology) string {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, topology.WriteCache(&out))
	return out.String()
}

// kinds returns the differences as "kind place".
func kinds(before, after *fabric.Topology, checks fabric.Checks) []string {
	var found []string
	for _, difference := range fabric.Diff(before, after, checks, nil) {
		found = append(found, is(difference.Kind, difference.Place))
	}
	return found
}

func is(what fmt.Stringer, place fabric.Place) string { return fmt.Sprint(what, " ", place) }

// cable is two ends, each a node's name and a port. A name that starts with "s" is a switch's.
type cable struct {
	from     string
	fromPort int
	to       string
	toPort   int
}

// netFile writes cables in ibsim's form, with the nodes in order of first mention.
func netFile(switchPorts int, cables ...cable) string {
	var order []string
	lines := map[string]string{}
	for _, c := range cables {
		for _, end := range []cable{c, {c.to, c.toPort, c.from, c.fromPort}} {
			if lines[end.from] == "" {
				order = append(order, end.from)
			}
			lines[end.from] += fmt.Sprintf("[%d] %q[%d]\n", end.fromPort, end.to, end.toPort)
		}
	}
	var text strings.Builder
	for _, name := range order {
		if name[0] == 's' {
			fmt.Fprintf(&text, "\nSwitch %d %q\n%s", switchPorts, name, lines[name])
		} else {
			fmt.Fprintf(&text, "\nHca 2 %q\n%s", name, lines[name])
		}
	}
	return text.String()
}
