package web_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	"pmdaib/internal/job"
	"pmdaib/internal/serve/web"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/browsertest"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/slurmtest"
	"pmdaib/mad"
)

// Other people's text, each of which would run or add an element if it became markup.
const (
	markedNode   = `<img src=x onerror="window.ran=1">`
	markedVendor = `<img src=x>`
	markedPart   = `</script><style>`
	markedSerial = `<!--<script>`
	markedJob    = `</script><script>window.ran=1</script>&amp;`
)

// site is an agent that serves the web.
type site struct {
	agent
	fabric *sim.Fabric
	served ibtest.Fabric
	url    string
	// bad receives the errors.
	bad *sim.Port
}

// startSite returns once there is a map.
func startSite(t testing.TB, f *sim.Fabric, config string, jobs ...job.Job) site {
	pmcd, port, served := pcptest.New(t), pcptest.FreePort(t), ibtest.Serve(t, f)
	command := pcptest.Simulated(t, served)
	command.Env = append(command.Env, slurmtest.NewSqueue(t, jobs...).Env())
	pmcd.Configure(config, "jobs = slurm", "web = 127.0.0.1:"+port)
	pmcd.Start(command)
	a := agent{pmcd, t}
	a.awaitPage(func(s *web.Snapshot) bool { return s.Changes != nil && s.Jobs.Count == len(jobs) })
	return site{agent: a, fabric: f, served: served, url: "http://" + pcptest.AwaitListener(t, port) + "/"}
}

// startFaultySite plants bad cables and a congestion, and has a job and a host of two adapters.
func startFaultySite(t *testing.T) (s site, savedPath string) {
	f := sim.Small()
	f.SetModel(sim.ModelNew)
	f.SetLoad(0.1)
	f.Node("node05").Rename("gpu1 mlx5_0")
	f.Node("node09").Rename("gpu1 mlx5_1")
	f.Node("node08").Rename(markedNode)
	f.Port("leaf2:4").SetCable(sim.Cable{Vendor: markedVendor, Part: markedPart, Serial: markedSerial})
	s = startSite(t, f, collecting+"diagnostics = 1s\n",
		job.Job{ID: "4242", Number: 4242, User: "ada", Name: markedJob, Nodes: "node[02,06]", Start: time.Now().Add(-time.Minute)})
	s.bad = f.Port("leaf3:8")
	s.bad.MakeBad()
	f.Port("leaf2:4").SetRate(mad.SymbolErrors, 50)
	f.Port("node06").SetIntake(0.2)
	f.StartFlows(sim.Incast(f.Port("node06"), f.Port("node02"), f.Port("node03"))...)
	return s, s.awaitPage(func(page *web.Snapshot) bool {
		has := func(kind finding.Kind, end *sim.Port) bool {
			return slices.ContainsFunc(page.Health.Findings, func(f web.Finding) bool {
				return f.Kind == kind && slices.ContainsFunc(f.Ends, func(e finding.End) bool { return e.GUID == end.Node.GUID && e.Port == end.Number })
			})
		}
		marked := page.Ends[keyOf(f.Port("leaf2:4"))]
		return has(finding.LinkErrors, s.bad) && has(finding.LinkDegraded, s.bad) && has(finding.LinkErrors, f.Port("leaf2:4")) &&
			has(finding.Congestion, f.Port("node06")) && marked != nil && marked.Cable != nil && marked.Cable.Serial != ""
	})
}

func keyOf(port *sim.Port) string { return fmt.Sprintf("%v:%d", port.Node.GUID, port.Number) }

// readings are what a reader does with a page of either form.
var readings = []struct {
	name string
	do   func(*testing.T, browser, site)
}{
	{"verdict", readVerdict}, {"addresses", followAddresses}, {"ticket", copyTicket}, {"search", searchByEveryLabel}, {"keyboard", useKeyboard},
	{"lights", lightSubjects}, {"markup", readMarkup}, {"theme", changeTheme}, {"phone", usePhone},
}

func TestBothFormsInBothBrowsers(t *testing.T) {
	browsertest.Each(t, func(t *testing.T, tab *browsertest.Browser) {
		b := browser{tab}
		s, savedPath := startFaultySite(t)
		step := func(name string, do func(*testing.T, browser, site)) {
			t.Run(name, func(t *testing.T) {
				b.For(t)
				b.Keys(browsertest.Escape)
				do(t, b, s)
				assert.Empty(t, b.Problems)
			})
		}
		for _, form := range [][2]string{{"saved", "file://" + savedPath}, {"live", s.url}} {
			b.Open(form[1])
			for _, reading := range readings {
				step(form[0]+"/"+reading.name, reading.do)
			}
			for _, request := range b.Requests {
				assert.True(t, strings.HasPrefix(request, form[1]) || strings.HasPrefix(request, "data:"), request)
			}
		}
		step("cable pulled", pullCable)
		step("collector stopped", stopCollector)
	})
}

func (b browser) address() string { return eval[string](b, `location.hash`) }

// lit returns the ports that are not dimmed.
func (b browser) lit() []string { return eval[[]string](b, `[...map.lit ?? []].map(portName)`) }

func readVerdict(t *testing.T, b browser, _ site) {
	b.Await("#verdict", `^(Warning|Critical) .*\d warning`)
	assert.Contains(t, b.Text("#findings"), "The link from spine2 port 3 to leaf3 port 8 has errors.")
	assert.Regexp(t, `leaf3 :8 ← spine2 :3 score [\d,]+`, b.Text("#worst"))
	assert.Equal(t, 1, strings.Count(b.Text("#marked"), "leaf3 :8"), "both of its ends are degraded")
	assert.Contains(t, b.Text("#changes"), "All cabling, names and rates were last read")
	b.Await("#timeline", `congestion link degraded link errors`)

	b.Press("#totals", "link degraded")
	assert.Regexp(t, `^1 link degraded close spine2 :3 – leaf3 :8 1xQDR of 4xQDR$`, b.Text("#detail"))
	assert.ElementsMatch(t, []string{"spine2:3", "leaf3:8"}, b.lit())
}

func followAddresses(t *testing.T, b browser, s site) {
	b.Click(b.at(b.index(s.bad)))
	assert.Equal(t, "#port="+keyOf(s.bad), b.address())
	b.Press("#detail table", "spine2")
	b.Await("#detail", `^Node .*spine2`)
	b.Run(`history.back()`)
	b.Await("#detail", `^Port and its peer .*Node leaf3 .* spine2`)
	b.Run(`history.back()`)
	b.Await("#detail", `^$`)

	page := eval[string](b, `location.href.replace(/#.*/, '')`)
	b.Open(page + "#port=leaf3:8&colour=errors")
	b.Await("#detail", `Sent peak .* Errors a sweep peak [1-9].* Stalled peak .* Node leaf3 .* spine2 .* Serial \w+`)
	assert.Equal(t, "Errors", b.Text(`#modes [aria-pressed="true"]`))
	b.Run(`location.hash = '#port=leaf3:99'`)
	b.Await("#detail", "This fabric has no port leaf3:99")
	b.Run(`location.hash = '#congestion'`)
	b.Await(`#modes [aria-pressed="true"]`, "Congestion")
	b.Press("#modes", "Utilisation")
}

func copyTicket(t *testing.T, b browser, s site) {
	b.search("leaf3:8")
	b.Await("#detail", "SymbolError .* Serial")
	b.Press("#detail", "copy ticket")
	b.Await("#detail", "copied")
	ticket := b.Clipboard()["text/plain"]
	assert.Regexp(t, `^InfiniBand link leaf3:8 to spine2:3\n`, ticket)
	assert.Regexp(t, `link errors: The link from spine2 port 3 to leaf3 port 8 has errors`, ticket)
	assert.Regexp(t, `\nAt leaf3:8\n(  .*\n)*  GUID: `+s.bad.Node.GUID.String()+`\n(  .*\n)*  Errors: score .*\n(  .*\n)*  Counters: SymbolError \+\d+`, ticket)
	_, far, _ := strings.Cut(ticket, "\nAt spine2:3\n")
	assert.Contains(t, far, "Serial: ")
	assert.NotContains(t, far, "SymbolError")

	// The table, selected and copied, is the same plain text with no colours.
	b.Run(`getSelection().selectAllChildren(document.querySelector('#detail table'))`)
	b.Control("c")
	pasted := b.Clipboard()
	assert.Contains(t, pasted["text/plain"], "\nAt leaf3:8\n  Node: leaf3")
	assert.Empty(t, pasted["text/html"])
}

func searchByEveryLabel(t *testing.T, b browser, s site) {
	host := s.fabric.Port("node07")
	for typed, address := range map[string]string{
		"leaf3:8":                           "#port=" + keyOf(s.bad),
		"leaf3 port 8":                      "#port=" + keyOf(s.bad),
		"leaf3:8 ← spine2:3":                "#port=" + keyOf(s.bad),
		keyOf(s.bad) + " leaf3":             "#port=" + keyOf(s.bad),
		keyOf(s.bad) + " leaf3 -> 0x1:3 up": "#port=" + keyOf(s.bad),
		fmt.Sprint("LID ", int(host.LID())): "#port=" + keyOf(host),
		"gpu1":                              "#host=gpu1",
		"4242 ada":                          "#job=4242",
	} {
		b.search(typed)
		assert.Equal(t, address, b.address(), typed)
	}
	b.search("leaf3:8")
	b.Type("x")
	assert.Contains(t, b.Text("#results"), "Nothing matches")
	assert.Empty(t, b.Text("#detail"), "the last match is closed")

	b.search("spine")
	assert.Regexp(t, `2 matches spine2 \w+ 1 spine1 \w+ (ok|stalled)$`, b.Text("#results"), "the one in trouble is first")
	b.search("leaf3")
	assert.Regexp(t, `BY UTILISATION leaf3 :8 → spine2 :3`, b.Text("#detail"), "and so is its last port")
}

func useKeyboard(t *testing.T, b browser, _ site) {
	focus := func() string {
		return eval[string](b, `(e => e.id || e.textContent)(document.activeElement)`)
	}
	b.search("spine")
	b.Keys(browsertest.Enter)
	assert.Equal(t, "detail", focus())
	b.Keys(browsertest.Tab)
	assert.Equal(t, "close", focus())
	b.Keys(browsertest.Escape)

	b.Run(`document.querySelector('#marked a').focus()`)
	row := focus()
	b.Keys(browsertest.Enter)
	assert.Equal(t, "detail", focus())
	opened := b.address()
	b.Keys(browsertest.Escape)
	assert.Equal(t, row, focus())
	assert.Equal(t, opened, eval[string](b, `document.activeElement.getAttribute('href')`))
}

func lightSubjects(t *testing.T, b browser, s site) {
	b.search("gpu1")
	assert.Regexp(t, `2 ADAPTERS gpu1 mlx5_0 :1 – leaf2 :1 .* gpu1 mlx5_1 :1 – leaf3 :1 `, b.Text("#detail"))

	b.Keys(browsertest.Escape)
	b.Press("#jobs", "4242")
	assert.ElementsMatch(t, []string{
		"node02:1", "leaf1:2", "leaf1:7", "leaf1:8", "spine1:1", "spine2:1", "spine1:2", "spine2:2", "leaf2:7", "leaf2:8", "leaf2:2", "node06:1",
	}, b.lit())
	b.Await("#detail", "root of congestion is node06")

	trace := s.Run(ibtest.Binary(t), "trace", "--ibsim", s.served.Name, "node02", "node06")
	senders, _ := s.fabric.Port("node02").Route(s.fabric.Port("node06"))
	var route []string
	for _, sender := range senders {
		route = append(route, sender.String(), sender.Peer().String())
	}
	b.search(strings.ReplaceAll(trace, "\n", " "))
	assert.Equal(t, route, b.lit())

	b.Keys(browsertest.Escape)
	b.Press("#findings", "root of congestion is node06")
	assert.Regexp(t, `ROOT leaf2 :2 → node06 :1 .* BEHIND IT NOW .*node03 :1 → leaf1 :3 .* HELD UP .*node02 \w+ stalled`, b.Text("#detail"))
	assert.Subset(t, b.lit(), []string{"leaf2:2", "node06:1", "node02:1", "node03:1"})
	assert.NotContains(t, b.lit(), "node10:1")
	b.Press("#modes", "Utilisation")
}

func readMarkup(t *testing.T, b browser, s site) {
	assert.Contains(t, b.Text("#findings"), markedNode)
	assert.Contains(t, b.Text("#jobs"), markedJob)
	b.search(markedJob)
	assert.Contains(t, b.Text("#detail"), markedJob)
	b.search(markedNode)
	b.Await("#detail", "Serial")
	b.Hover(b.at(b.index(s.fabric.Port("leaf2:4"))))
	assert.Contains(t, b.Text("#tip"), markedNode)
	for _, text := range []string{markedNode, markedVendor, markedPart, markedSerial} {
		assert.Contains(t, b.Text("#detail"), text)
	}
	assert.False(t, eval[bool](b, `'ran' in window`))
	assert.Equal(t, 3, eval[int](b, `document.querySelectorAll('script, style, img').length`), "the page's own")
}

func changeTheme(t *testing.T, b browser, s site) {
	look := func() [2]string {
		return [2]string{eval[string](b, `getComputedStyle(document.body).backgroundColor`), b.pixels(b.index(s.fabric.Port("leaf3:2")))[1]}
	}
	first := look()
	b.Press("header", "theme")
	second := look()
	assert.NotEqual(t, first[0], second[0])
	assert.NotEqual(t, first[1], second[1])
	b.Press("header", "theme")
	assert.Equal(t, first[0], look()[0])
}

func usePhone(t *testing.T, b browser, s site) {
	b.Resize(390, 700)
	defer b.Resize(1440, 900)
	for _, typed := range []string{"", markedNode, "gpu1", "4242", "leaf3"} {
		b.search(typed)
		assert.Zero(t, eval[int](b, `(e => e.scrollWidth - e.clientWidth)(document.documentElement)`), "scrolls sideways with %q", typed)
	}

	// The page scrolls under a mouse that rests.
	b.Keys(browsertest.Escape)
	lower := b.at(b.index(s.fabric.Port("spine1:2")))
	b.Hover(b.at(b.index(s.fabric.Port("spine1:1"))))
	assert.Contains(t, b.Text("#tip"), "leaf1")
	b.Run(`scrollBy(0, %s - view.pointer.clientY)`, lower.Y)
	b.Await("#tip", "Node spine1 .* leaf2 ")
}

func pullCable(t *testing.T, b browser, s site) {
	cable := s.fabric.Port("leaf3:3")
	b.Click(b.at(b.index(cable)))
	b.Await("#detail", "State active active .* PAST FINDINGS None is on record")
	b.Run(`document.querySelector('#detail a.name').focus(), window.sameLoad = true`)
	cable.Pull()
	b.Await("#detail", "link down .* Node leaf3 .* node11 .* State down down")
	b.Await("#verdict", "^Critical")
	assert.Contains(t, b.Text("#totals"), "1 link down")
	assert.Equal(t, "#port="+keyOf(cable), b.address())
	assert.Equal(t, "leaf3", eval[string](b, `document.activeElement.textContent`), "has the focus")

	require.True(t, cable.Restore())
	b.Await("#detail", "State active active .* PAST FINDINGS .*link down")
	b.Await("#ended", "The link from leaf3 port 3 to node11 port 1")
	b.Await("#timeline", "link down")
	assert.True(t, eval[bool](b, `window.sameLoad === true`))
}

func stopCollector(t *testing.T, b browser, s site) {
	b.search("leaf3:8")
	assert.Contains(t, b.Text("#age"), "Live")
	s.Stop()
	b.Await("#verdict", `^Out of date The collector has not answered since \d\d:\d\d:\d\d`)
	assert.Contains(t, b.Text("#age"), "Not updating")
	assert.Contains(t, eval[string](b, `document.title`), "Out of date")
	assert.Contains(t, b.Text("#detail"), "leaf3")

	s.Restart()
	b.Await("#verdict", "^(Warning|Critical)")
	b.Await("#detail", "Node leaf3 .* spine2")
}

func TestLivePageSaysWhyItIsNotUpToDate(t *testing.T) {
	b, empty := startBrowser(t), web.NewLive(nil)
	s := capture(t, sourceOf(t, sim.Small()))
	s.Health = &web.Health{Verdict: finding.Healthy}
	update, err := json.Marshal(map[string]any{"status": map[string]any{"version": "1", "fields": s}, "cabling": map[string]any{"fields": s}})
	require.NoError(t, err)
	// This collector answers, but its last sweep was an hour ago.
	routes := http.NewServeMux()
	routes.Handle("/", empty)
	routes.Handle("/stuck/", http.StripPrefix("/stuck", empty))
	routes.HandleFunc("/stuck/data", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Pmdaib-Taken", s.Swept.Add(time.Hour).Format(time.RFC3339))
		_, _ = w.Write(update)
	})
	server := httptest.NewServer(routes)
	defer server.Close()

	b.Open(server.URL)
	b.Await("#verdict", "^Cannot tell The agent says: it is no collector")
	b.Open(server.URL + "/stuck/")
	b.Await("#verdict", "^Out of date The collector has not ended a sweep since")
	assert.Contains(t, b.Text("#age"), "60 min ago")
	assert.Empty(t, b.Problems)
}
