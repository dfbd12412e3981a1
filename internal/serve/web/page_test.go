package web_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	"pmdaib/internal/serve/web"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/patest"
	"pmdaib/mad"
)

func TestPageShowsTheFaultsOfALiveFabric(t *testing.T) {
	f := sim.Small()
	f.SetModel(sim.ModelNew)
	f.Node("node12").SetModel(sim.ModelOld)
	f.Port("node12").Add(mad.VL15Dropped, 1<<16)
	hot, bad, congested, pulled := f.Port("leaf1:2"), f.Port("leaf1:8"), f.Port("leaf1:3"), f.Port("leaf2:7")
	hot.MakeHot()
	bad.MakeBad()
	congested.MakeCongested()
	a := startAgent(t, f, collecting+"clear = ports\n") // By default the full counter would be cleared.
	a.awaitPage(func(s *web.Snapshot) bool { return s.Changes != nil })
	pulled.Pull()
	f.Node("node10").SetSilence(sim.Silent)
	path := a.awaitPage(func(s *web.Snapshot) bool {
		silent, busiest := indexOf(s, f.Port("node10")), s.Ports.Utilisation[indexOf(s, hot)]
		return s.Ports.Marks[indexOf(s, pulled)] == web.Down && s.Ports.Marks[silent]&web.Silent != 0 &&
			s.Ports.Errors[silent] == web.None && s.Changes.Count > 0 && busiest > 950 && busiest < 990 && len(s.Worst.Congestion) > 0
	})
	s := snapshotIn(t, path)
	b := startBrowser(t)
	b.open(path)

	assert.Contains(t, b.Text("header"), "Simulated")
	assert.Regexp(t, `via ibsim0:1.* Swept .*, \d+ s ago`, b.Text("header"))
	for _, total := range []string{"5 switches", "1 link down", "1 port silent", "1 link degraded", "1 port with a saturated counter"} {
		assert.Contains(t, b.Text("#totals"), total)
	}
	assert.Regexp(t, `^Spine 2 switches.* Leaf 3 switches.* Hosts 13 ports`, b.Text("#tiers"))
	assert.Regexp(t, `BUSIEST leaf1 :2 → node02 :1 9\d\.\d% .* MOST ERRORS leaf1 :8 ← spine2 :1 .* MOST CONGESTED leaf1 :3 → node03`, b.Text("#worst"))
	assert.Regexp(t, `spine1 :2 – leaf2 :7 down node10 :1 – leaf3 :2 silent spine2 :1 – leaf1 :8 1xHDR of 4xHDR node12 :1 – leaf3 :4 saturated counter`, b.Text("#marked"))
	assert.Contains(t, b.Text("#changes"), "cable from spine1:2 to leaf2:7 is gone")

	b.Hover(b.at(indexOf(s, bad)))
	assert.Regexp(t, `leaf1 .* spine2 .*`+bad.Node.GUID.String()+`.* degraded .* SymbolError \+\d+`, b.Text("#tip"))
	assert.Empty(t, b.Text("#detail"))
	b.Click(b.at(indexOf(s, pulled)))
	assert.Regexp(t, `last peer .* leaf2 .* spine1 .* down .* Utilisation no value no value`, b.Text("#detail"))
	b.Press("#worst", "node03")
	assert.Contains(t, b.Text("#detail"), "node03")

	idle := indexOf(s, f.Port("leaf2:1"))
	for mode, port := range map[string]*sim.Port{"Utilisation": hot, "Errors": bad, "Congestion": congested} {
		b.Press("#modes", mode)
		assert.NotEqual(t, b.pixels(idle)[1], b.pixels(indexOf(s, port))[1], mode)
		assert.Equal(t, mode == "Utilisation", b.pixels(idle)[1] != b.pixels(indexOf(s, hot))[1], mode)
	}

	guid := f.Node("node07").GUID
	for _, typed := range []string{"node07", " NODE07 ", guid.String(), strings.ToUpper(guid.String()[2:]), guid.Colons(),
		guid.String() + ":1", f.Port("node07").GUID.String()} {
		b.search(typed)
		assert.Regexp(t, "^Search 1 match node07", b.Text("#results"), typed)
		assert.Regexp(t, `node07 .* leaf2`, b.Text("#detail"), typed)
	}
	b.search("spine")
	assert.Contains(t, b.Text("#results"), "2 matches")
	b.search("(.*")
	assert.Contains(t, b.Text("#results"), "Nothing matches")

	assert.Empty(t, b.Problems)
	assert.Equal(t, []string{"file://" + path}, b.Requests)
}

func TestMarkupInDescriptionsStaysText(t *testing.T) {
	names := map[string]string{
		"node01": `</script><script>window.ran=1</script>`, // the SM's node, and so in the header
		"node02": `<img src=x onerror="window.ran=1">`,
		"node03": `<!--<script> {{script}} {{snapshot}} &amp; $& \u003c`,
		"leaf1":  `"'></ScRiPt ><svg onload=alert(1)><style>*{display:none}`,
	}
	f := sim.Small()
	f.Port("node02").MakeHot()
	for old, name := range names {
		f.Node(old).Rename(name)
	}
	a := startAgent(t, f, collecting)
	a.awaitPage(func(s *web.Snapshot) bool { return s.Changes != nil })
	f.Node(names["node03"]).Port(1).Pull()
	path := a.awaitPage(func(s *web.Snapshot) bool { return s.Changes.Count > 0 && s.Manager != "" })
	b := startBrowser(t)
	b.open(path)

	assert.Contains(t, b.Text("#origin"), names["node01"])
	assert.Contains(t, b.Text("#worst"), names["node02"])
	assert.Contains(t, b.Text("#changes"), names["node03"])
	for _, name := range names {
		b.search(name)
		assert.Contains(t, b.Text("#results"), name)
		assert.Contains(t, b.Text("#detail"), name)
	}
	b.Hover(b.at(indexOf(snapshotIn(t, path), f.Node(names["node02"]).Port(1))))
	assert.Contains(t, b.Text("#tip"), names["leaf1"])
	assert.False(t, eval[bool](b, `'ran' in window`))
	assert.Equal(t, 3, eval[int](b, `document.querySelectorAll('script, style, img').length`), "the page's own")
	assert.Empty(t, b.Problems)
	assert.Equal(t, []string{"file://" + path}, b.Requests)
}

func TestPolicyStopsRequests(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	server.Start()
	defer server.Close()
	const attempts = `(url => Promise.allSettled([
		fetch(url, {mode: 'no-cors'}), Object.assign(new Image(), {src: url}).decode(), import(url),
	]).then(() => true))(%s)`
	b := startBrowser(t)
	b.open(savePage(t, capture(t, sourceOf(t, sim.Small()))))
	b.Run(attempts, server.URL)
	assert.Zero(t, connections.Load())

	// The same attempts get through from a page with no policy.
	b.Problems = nil
	b.open(t.TempDir())
	b.Run(attempts, server.URL)
	assert.NotZero(t, connections.Load())
}

func TestEveryStateLooksDifferent(t *testing.T) {
	s := capture(t, sourceOf(t, sim.Small()))
	states := []struct {
		marks web.Marks
		value int32
	}{
		{web.Up, 0}, {web.Up, web.None}, {web.Up, 1}, {0, web.None}, // these show at any size
		{web.Down, web.None}, {web.Up | web.Silent, web.None}, {web.Up | web.Inactive, web.None},
		{web.Up | web.Degraded, 0}, {web.Up | web.Saturated, 0},
	}
	const unmarked, firstMarked = 4, 16 // a mark on a small tile covers some of its ports
	indexes := make([]int, len(states))
	for i, state := range states {
		indexes[i] = i
		if i >= unmarked {
			indexes[i] = firstMarked + i - unmarked
		}
		s.Ports.Marks[indexes[i]], s.Ports.Utilisation[indexes[i]] = state.marks, state.value
	}
	b := startBrowser(t)
	b.open(savePage(t, s))
	for size, shown := range map[string]int{"Overview": unmarked, "Names": len(states), "Large": len(states)} {
		b.Press("#sizes", size)
		looks := map[string]int{}
		for i, index := range indexes[:shown] {
			look := fmt.Sprint(b.pixels(index))
			assert.NotContains(t, looks, look, "%s: state %d looks like %d", size, i, looks[look])
			looks[look] = i
		}
	}

	// A scale that only grows lighter, or only darker, needs no colour vision.
	for _, luminances := range eval[[][]float64](b, `[THEMES.dark.load, THEMES.dark.harm, THEMES.light.load.toReversed(), THEMES.light.harm.toReversed()].map(ramp => ramp.map(colour =>
		[.2126, .7152, .0722].reduce((sum, weight, i) => sum + weight * (parseInt(colour.substr(1 + 2 * i, 2), 16) / 255) ** 2.2, 0)))`) {
		for i := 1; i < len(luminances); i++ {
			assert.Greater(t, luminances[i], 1.3*luminances[i-1], "step %d", i)
		}
	}
}

func TestPageWarnsOfOldOrPartialData(t *testing.T) {
	b := startBrowser(t)
	s := capture(t, sourceOf(t, sim.Small()))
	s.Swept = s.Taken
	b.open(savePage(t, s))
	assert.Empty(t, b.Text("#notices"))
	assert.NotContains(t, b.Text("header"), "Simulated")
	assert.Contains(t, b.Text("#changes"), "no baseline")

	s.InTouch, s.Swept, s.Ports.Marks[0] = false, s.Taken.Add(-3*time.Hour), web.Up|web.NotRead
	b.open(savePage(t, s))
	assert.Regexp(t, `out of touch.* already 3 h old.* left out 1 port`, b.Text("#notices"))
	assert.Contains(t, b.Text("#age"), "3 h ago")
}

func TestEveryPortHasAPlaceOfItsOwn(t *testing.T) {
	b := startBrowser(t)
	for name, build := range map[string]func(*testing.T) *sim.Fabric{
		"selene":  func(t *testing.T) *sim.Fabric { return selene(t) },
		"pods":    podsWithManagement,
		"no tree": func(t *testing.T) *sim.Fabric { f, err := sim.Irregular(400, 1); require.NoError(t, err); return f },
		"no switch": func(t *testing.T) *sim.Fabric {
			f := fatTree(t, 3)
			f.Port("node1").Connect(f.Port("node2"))
			return f
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := build(t)
			s := capture(t, sourceOf(t, f))
			b.For(t)
			b.open(savePage(t, s))
			linked := f.LinkedPorts()
			last := linked[len(linked)-1]
			for i, size := range []string{"Overview", "Names", "Large"} {
				b.Resize([]int{1440, 1000, 420}[i], 900)
				b.Settle()
				b.Press("#sizes", size)
				assert.Equal(t, len(linked), eval[int](b, `new Set(portsWith(UP).map(port => map.locate(port))
					.filter(box => box.x >= 0 && box.x + box.width <= map.width).map(box => box.x + ' ' + box.y)).size`), size)
				b.Hover(b.at(indexOf(s, last)))
				assert.Contains(t, b.Text("#tip"), fmt.Sprintf("GUID %v %v Port %d", last.Node.GUID, last.Peer().Node.GUID, last.Number), size)
			}
			assert.Empty(t, b.Problems)
		})
	}
}

func TestPageRefusesWhatIsNoSnapshot(t *testing.T) {
	for answer, want := range map[string]string{
		``: "no report", `{"format":1}</script>`: "no report", `[1]`: "no report", `{"format":99}`: "same version", `null`: "same version",
	} {
		_, err := web.Page([]byte(answer))
		assert.ErrorContains(t, err, want, answer)
	}
}

// Whatever another host answers, it adds no markup to the page.
func FuzzPage(f *testing.F) {
	plain, err := web.Page([]byte(`{"format":1}`))
	require.NoError(f, err)
	f.Add([]byte(`{"format":1,"host":"</script><!-- {{script}} \u2028"}`))
	f.Fuzz(func(t *testing.T, answer []byte) {
		if page, err := web.Page(answer); err == nil {
			assert.True(t, json.Valid(answer))
			assert.Equal(t, strings.Count(string(plain), "<"), strings.Count(string(page), "<"))
		}
	})
}

func TestPageCallsNothingHealthyWhoseFindingsItLacks(t *testing.T) {
	b, s := startBrowser(t), capture(t, sourceOf(t, sim.Small()))
	leftOut := []finding.Count{{Class: finding.Class{Kind: finding.LinkErrors, Severity: finding.Warning}, Count: 300}}
	s.Health = &web.Health{Verdict: finding.Healthy}
	s.History = &web.History{Since: s.Taken.Add(-24 * time.Hour), Until: s.Taken, LeftOut: leftOut, Lanes: map[finding.Kind]*[360]int{finding.LinkErrors: {180: 1}}}
	b.open(savePage(t, s))
	assert.Equal(t, []string{"50.00%"}, eval[[]string](b, `[...document.querySelectorAll('.band.warning')].map(band => band.getAttribute('x'))`))
	b.search("leaf1:2")
	assert.Regexp(t, ` ok$`, b.Text("#results"))
	assert.Contains(t, b.Text("#detail"), "None is among those that the page holds")

	s.Health = &web.Health{Verdict: finding.Verdict(finding.Warning), LeftOut: leftOut}
	b.open(savePage(t, s))
	assert.Equal(t, "Warning 300 warnings", b.Text("#verdict"))
	b.search("leaf1:2")
	assert.NotRegexp(t, ` ok$`, b.Text("#results"))
	assert.Contains(t, b.Text("#detail"), "lacks some of the open findings")
}

func TestAScoreWithAnUnknownTickIsShownAsALowerBound(t *testing.T) {
	source := sourceOf(t, sim.Small())
	port := source.Ports[0]
	port.Tick, port.Counts = mad.Tick{}, patest.Counts{mad.XmitWait: 1e9, mad.XmitData: 24e9}
	source.Sweep(1)
	b := startBrowser(t)
	b.open(savePage(t, capture(t, source)))
	assert.Regexp(t, `score 400 or more 1 port may be worse than shown`, b.Text("#worst"))
	b.Press("#worst", "or more")
	assert.Regexp(t, `Congestion score 400 or more score 0 `, b.Text("#detail"))
}
