package local

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"pmdaib/internal/device/host"
	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/hosttest"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var narrow = mad.Link{Width: mad.Width1x, Speed: mad.HDR}

// node is a host that is checked again and again, on a clock of the test's.
type node struct {
	Options
	t     testing.TB
	clock time.Time
	boot  string
}

func newNode(t testing.TB) *node {
	n := &node{t: t, clock: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), boot: "first"}
	n.Options = Options{
		StateFolder: filepath.Join(t.TempDir(), "state"), Timeout: testenv.Patience, deadline: testenv.Patience,
		now: func() time.Time { return n.clock }, bootID: func() string { return n.boot },
		pause: func(context.Context, time.Duration) {},
	}
	return n
}

// onFabric returns node01 of a small fabric, whose cable leads to port 1 of leaf1.
func onFabric(t testing.TB) (*node, *sim.Fabric) {
	n, f := newNode(t), sim.Small()
	n.Ibsim = ibtest.Serve(t, f).Name
	t.Cleanup(func() { assert.Zero(t, f.Stats().Sets, "a check must change nothing") })
	return n, f
}

// onTree returns a host whose mlx5_0 and mlx5_1 each have an active port.
func onTree(t testing.TB) (*node, hosttest.Tree) {
	tree := hosttest.NewTree(t)
	t.Setenv(host.RootVariable, tree.Root)
	addAdapter(tree, "mlx5_0", "1")
	addAdapter(tree, "mlx5_1", "2")
	return newNode(t), tree
}

func addAdapter(tree hosttest.Tree, device, digit string) {
	guid := "0002:c903:0000:000" + digit
	tree.Add(device, "mlx5_core", hosttest.Files{
		"node_guid": guid, "ports/1/gids/0": "fe80:0000:0000:0000:" + guid,
		"ports/1/counters/symbol_error": "0", "ports/1/counters/link_downed": "0", "ports/1/counters/port_rcv_packets": "1000",
	})
}

func setDown(tree hosttest.Tree, device string) {
	tree.Write(device+"/ports/1", hosttest.Files{"state": "1: DOWN", "phys_state": "2: Polling", "rate": "10 Gb/sec (4X SDR)"})
}

func setUp(tree hosttest.Tree, device, rate string) {
	tree.Write(device+"/ports/1", hosttest.Files{"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": rate})
}

func (n *node) configure(text string) {
	n.ConfigPath = filepath.Join(n.t.TempDir(), "config")
	require.NoError(n.t, os.WriteFile(n.ConfigPath, []byte(text), 0o600))
}

func (n *node) after(wait time.Duration) *node {
	n.clock = n.clock.Add(wait)
	return n
}

func (n *node) statePath() string {
	path, err := newChecker(n.Options).statePath()
	require.NoError(n.t, err)
	return path
}

// result is a report and its text.
type result struct {
	*finding.Report
	t    testing.TB
	text string
}

// expect runs a check, which must give a verdict and findings of just these kinds.
func (n *node) expect(verdict finding.Verdict, kinds ...finding.Kind) result {
	n.t.Helper()
	report := Check(n.t.Context(), n.Options)
	var text strings.Builder
	require.NoError(n.t, WriteText(&text, report))
	var got []finding.Kind
	for _, f := range report.Findings {
		got = append(got, f.Kind)
	}
	require.Equal(n.t, kinds, got, text.String())
	require.Equal(n.t, verdict, report.Verdict, text.String())
	return result{report, n.t, text.String()}
}

func (n *node) healthy() result {
	n.t.Helper()
	return n.expect(finding.Healthy)
}

func (n *node) warns(kinds ...finding.Kind) result {
	n.t.Helper()
	return n.expect(finding.Verdict(finding.Warning), kinds...)
}

func (n *node) hasLost() result {
	n.t.Helper()
	return n.expect(finding.Verdict(finding.Critical), finding.LinkDown)
}

func (n *node) forget() {
	n.t.Helper()
	n.Forget = true
	n.healthy()
	n.Forget = false
}

func (r result) says(text string) result {
	r.t.Helper()
	assert.Contains(r.t, r.text, text)
	return r
}

func (r result) reason() string {
	line, _, _ := strings.Cut(r.text, "\n")
	return line
}
