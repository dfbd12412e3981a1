package web_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/analysis"
	"pmdaib/internal/finding"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/serve/web"
	"pmdaib/internal/sim"
	"pmdaib/internal/store"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// viewer asks a collector on a simulated clock, as the page's script does.
type viewer struct {
	t        *testing.T
	live     *web.Live
	versions map[string]string
}

func startViewer(t *testing.T, f *sim.Fabric, config ...string) viewer {
	return startViewerWith(t, f, filepath.Join(t.TempDir(), "findings"), config...)
}

func startViewerWith(t *testing.T, f *sim.Fabric, history string, config ...string) viewer {
	machine := readtest.NewMachine(t, f.Origin())
	collector := machine.Start(append(config, machine.FabricLine(0), "sweep = 10s")...).Collectors()[0]
	watcher := health.Watch(collector, history, zap.NewNop())
	t.Cleanup(watcher.Close)
	return viewer{t, web.NewLive([]web.Source{{Admin: analysis.New(collector.Snapshot), Watcher: watcher}}), map[string]string{}}
}

func request(handler http.Handler, address string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, address, nil))
	return answer
}

func get[T any](v viewer, address string) (value T) {
	answer := request(v.live, address)
	require.Equal(v.t, http.StatusOK, answer.Code, answer.Body.String())
	require.NoError(v.t, json.Unmarshal(answer.Body.Bytes(), &value))
	return value
}

// poll returns the fields of the parts that have changed.
func (v viewer) poll() map[string]string {
	type part struct {
		Version string
		Fields  json.RawMessage
	}
	fields := map[string]string{}
	for name, part := range get[map[string]part](v, "/data?have="+strings.Join(slices.Collect(maps.Values(v.versions)), "&have=")) {
		v.versions[name], fields[name] = part.Version, string(part.Fields)
	}
	return fields
}

func TestAnUpdateHasOnlyWhatHasChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := sim.Small()
		v := startViewer(t, f)
		first := v.poll()
		assert.Contains(t, first["status"], `"waiting":`)
		assert.Equal(t, "null", first["cabling"])

		time.Sleep(25 * time.Second)
		whole := v.poll()
		assert.Contains(t, whole["status"], `"verdict":"healthy"`)
		assert.Contains(t, whole["cabling"], `"node12"`)
		time.Sleep(time.Second)
		assert.Empty(t, v.poll())
		time.Sleep(10 * time.Second)
		assert.Equal(t, []string{"sweep"}, slices.Collect(maps.Keys(v.poll())))

		f.Port("leaf2:7").Pull()
		time.Sleep(10 * time.Second)
		assert.Contains(t, v.poll()["status"], `"kind":"link_down"`)
	})
}

func TestNoRequestSendsAMAD(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := sim.Small()
		bad, pulled := f.Port("leaf1:8"), f.Port("leaf2:7")
		bad.SetLoad(0.5)
		bad.SetRate(mad.SymbolErrors, 3)
		v := startViewer(t, f, "diagnostics = 10s")
		time.Sleep(25 * time.Second)
		pulled.Pull()
		time.Sleep(20 * time.Second)
		pulled.Restore()
		time.Sleep(20 * time.Second)
		synctest.Wait()
		before, start := f.Stats(), time.Now()

		assert.Len(t, v.poll(), 3)
		end := get[web.Ends](v, "/ends?port="+keyOf(bad))[keyOf(bad)]
		require.NotNil(t, end)
		last := end.Readings[len(end.Readings)-1]
		assert.InDelta(t, 500, last.Utilisation, 1)
		assert.InDelta(t, 30, last.Errors, 1)
		assert.NotEmpty(t, end.Cable.Serial)
		past := get[web.History](v, "/history?hours=1&port="+keyOf(pulled)).Findings
		require.Len(t, past, 1)
		assert.Equal(t, finding.LinkDown, past[0].Kind)
		assert.Empty(t, get[web.History](v, "/history?hours=1&port="+keyOf(bad)).Findings)

		synctest.Wait()
		assert.Equal(t, before, f.Stats())
		assert.Zero(t, time.Since(start), "none has waited for the fabric")
	})
}

func TestBadRequestsAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := startViewer(t, sim.Small())
		for address, want := range map[string]struct {
			status int
			text   string
		}{
			"/data?fabric=mlx5_9:1":                        {http.StatusBadRequest, `no fabric via "mlx5_9:1"`},
			"/ends?port=leaf1":                             {http.StatusBadRequest, "is not a port"},
			"/ends?port=0x1:256":                           {http.StatusBadRequest, "is not a port"},
			"/ends?" + strings.Repeat("port=0x1:1&", 64+1): {http.StatusBadRequest, "the limit is 64 ports"},
			"/history":                                     {http.StatusBadRequest, "hours must be"},
			"/history?hours=9999999999":                    {http.StatusBadRequest, "hours must be"},
			"/job?id=7":                                    {http.StatusNotFound, "no such job"},
			"/other":                                       {http.StatusNotFound, "not found"},
		} {
			answer := request(v.live, address)
			assert.Equal(t, want.status, answer.Code, address)
			assert.Contains(t, answer.Body.String(), want.text, address)
		}
	})
	assert.Contains(t, request(web.NewLive(nil), "/data").Body.String(), "no `fabric` line")
}

func TestFindingsThatAreLeftOutStillShowOnTheTimeline(t *testing.T) {
	testenv.Slow(t)
	synctest.Test(t, func(t *testing.T) {
		f := fatTree(t, 150)
		v, hosts := startViewer(t, f), f.Hosts()[1:]
		time.Sleep(25 * time.Second)
		for _, host := range hosts {
			host.Pull()
			time.Sleep(15 * time.Second)
			host.Restore()
		}
		time.Sleep(10 * time.Minute)
		history := get[web.History](v, "/history?hours=1")
		require.NotEmpty(t, history.LeftOut)
		assert.Equal(t, len(hosts), len(history.Findings)+history.LeftOut[0].Count)
		require.Contains(t, history.Lanes, finding.LinkDown)

		// An hour has a step for each 10 s.
		lane := history.Lanes[finding.LinkDown][:]
		first := slices.Index(lane, int(finding.Critical))
		assert.InDelta(t, 360-60-1.5*float64(len(hosts)), first, 2)
		assert.NotContains(t, lane[first:360-62], 0)
		assert.Zero(t, slices.Max(lane[360-58:]))
	})
}

func TestTheHistoryOfANodeHasAFindingWithNoRoomForItAsSoonAsThatEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, path, now := sim.Small(), filepath.Join(t.TempDir(), "findings"), time.Now()
		host, apart := f.Port("node05:1"), 50*time.Millisecond
		// The end of the first makes the writer rest, so that the second is asked for before it is in the file.
		first := finding.Finding{ID: "first", Kind: finding.Congestion, Severity: finding.Warning, Since: now, Seen: now}
		second := first
		second.ID, second.Seen = "second", now.Add(apart)
		memory := &finding.Memory{At: now, UnlistedBehind: map[string][]finding.End{second.ID: {{GUID: host.Node.GUID}}}}
		history, err := store.OpenHistory(path, zap.NewNop())
		require.NoError(t, err)
		require.NoError(t, history.Record([]*finding.Finding{&first, &second}, memory, time.Hour))
		require.NoError(t, history.Close())

		v := startViewerWith(t, f, path, "hold = 1m")
		time.Sleep(time.Until(second.Seen.Add(time.Minute + apart)))
		past := get[web.History](v, "/history?hours=1&port="+keyOf(host)).Findings
		require.Len(t, past, 1)
		assert.Equal(t, second.ID, past[0].ID)
	})
}
