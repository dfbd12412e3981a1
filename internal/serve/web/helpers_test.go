package web_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/serve/web"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/patest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

const collecting = "fabric via ibsim0:1\nsweep = 1s\nrediscover = 10s\n"

// agent is the real one, under pmcd, on a simulated fabric.
type agent struct {
	*pcptest.PMCD
	t testing.TB
}

func startAgent(t testing.TB, f *sim.Fabric, config string) agent {
	testenv.Slow(t)
	return agent{pcptest.StartSimulated(t, ibtest.Serve(t, f), config), t}
}

func (a agent) report(args ...string) (string, error) {
	return a.Try(ibtest.Binary(a.t), append([]string{"report"}, args...)...)
}

// awaitPage returns the path of the first page that is ready.
func (a agent) awaitPage(ready func(*web.Snapshot) bool) string {
	path := filepath.Join(a.t.TempDir(), "fabric.html")
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		output, err := a.report("-o", path)
		if err == nil && ready(snapshotIn(a.t, path)) {
			return path
		}
		require.True(a.t, time.Now().Before(deadline), "no such page: %s", output)
	}
}

func anyPage(*web.Snapshot) bool { return true }

func snapshotIn(t testing.TB, path string) *web.Snapshot {
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(page), `type="application/json">`)
	data, _, _ := strings.Cut(rest, "</script>")
	var snapshot web.Snapshot
	require.NoError(t, json.Unmarshal([]byte(data), &snapshot))
	return &snapshot
}

// indexOf returns a port's place in a snapshot's columns.
func indexOf(s *web.Snapshot, port *sim.Port) int {
	index := int(port.Number) - 1
	for node := 0; s.Nodes.GUID[node] != port.Node.GUID; node++ {
		index += int(s.Nodes.Ports[node])
	}
	return index
}

func selene(t testing.TB) *sim.Fabric {
	topology, err := fabric.Load(testenv.Corpus(t, testenv.Selene))
	require.NoError(t, err)
	return sim.New(topology)
}

// sourceOf discovers a fabric, and gives it two idle sweeps.
func sourceOf(t testing.TB, f *sim.Fabric) *patest.Fabric {
	client := f.Origin().Client(mad.Options{})
	defer client.Close()
	topology, err := fabric.Discover(t.Context(), client, fabric.Options{})
	require.NoError(t, err)
	source := patest.Like(topology)
	source.Sweep(2)
	return source
}

func capture(t testing.TB, source *patest.Fabric) *web.Snapshot {
	snapshot, err := web.Capture(source.Administrator, web.About{})
	require.NoError(t, err)
	return snapshot
}

func pageOf(t testing.TB, snapshot *web.Snapshot) []byte {
	data, err := json.Marshal(snapshot)
	require.NoError(t, err)
	page, err := web.Page(data)
	require.NoError(t, err)
	return page
}

func savePage(t testing.TB, snapshot *web.Snapshot) string {
	path := filepath.Join(t.TempDir(), "fabric.html")
	require.NoError(t, os.WriteFile(path, pageOf(t, snapshot), 0o644))
	return path
}

func fatTree(t testing.TB, nodes int) *sim.Fabric {
	f, err := sim.FatTree(nodes)
	require.NoError(t, err)
	return f
}
