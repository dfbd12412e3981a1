package bench

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/browsertest"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/slurmtest"
	"pmdaib/internal/testutil/testenv"
)

// usable yields the milliseconds from the request for the page to the end of
// the first frame that has the verdict, the findings and a painted map.
const usable = `(async () => {
	const frame = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
	while (!document.querySelector('#findings a') || !document.querySelector('#tiers canvas')?.width) await frame();
	await frame();
	return performance.now();
})()`

// BenchmarkLivePage opens Selene's page in Chromium. It has a thousand jobs, a bad
// month's history, and a load and a stall of its own on every port. In the storm
// every host also sends all that it can to some other, so congestion is everywhere.
func BenchmarkLivePage(b *testing.B) {
	f, jobs := busySelene(b)
	random := rand.New(rand.NewPCG(3, 4))
	f.SetVariedLoad(0.4, 1)
	for _, port := range f.LinkedPorts() {
		port.SetStall(max(port.Stall(), 0.1*random.Float64()))
	}
	pmcd, agent, port := pcptest.New(b), pcptest.Simulated(b, ibtest.Serve(b, f)), pcptest.FreePort(b)
	agent.Env = append(agent.Env, slurmtest.NewSqueue(b, jobs...).Env())
	pmcd.Configure(fabricLine, "sweep = 4s", "jobs = slurm", "web = 127.0.0.1:"+port)
	topology, err := fabric.Load(testenv.Corpus(b, testenv.Selene))
	require.NoError(b, err)
	recordMonth(b, findingsFile(pmcd), topology)
	pmcd.Start(agent)
	url, tab := "http://"+pcptest.AwaitListener(b, port)+"/", browsertest.Chromium(b)
	awaitValues(b, pmcd, runningJobs, "infiniband.job.out.byte_rate")

	// Each visit follows a sweep that no viewer has seen, so the collector has nothing ready.
	afterSweep := func() {
		tab.Open("about:blank")
		sweeps := func() float64 { return fabricValue(b, pmcd, "infiniband.fabric.sweep.count") }
		before := sweeps()
		require.Eventually(b, func() bool { return sweeps() > before }, longestWait, 100*time.Millisecond)
	}
	figures := map[string]float64{}
	measure := func(prefix string) {
		var opened []time.Duration
		var updates []int
		for range 5 {
			afterSweep()
			tab.Open(url)
			opened = append(opened, time.Duration(browsertest.Eval[float64](tab, usable)*float64(time.Millisecond)))
			updates = append(updates, largestUpdate(b, url))
		}
		figures[prefix+"usable-ms"], figures[prefix+"update-kB"] = milliseconds(median(opened)), float64(slices.Max(updates))/1e3
		figures[prefix+"first-kB"] = float64(scrape(b, url).sent+scrape(b, url+"data").sent) / 1e3
		figures[prefix+"findings"] = browsertest.Eval[float64](tab, `openFindings().length`)
	}
	measure("")
	start := time.Now()
	tab.Run(`go({job: '1'})`)
	tab.Settle()
	figures["widest-job-ms"] = milliseconds(time.Since(start))

	hosts := f.Hosts()
	random.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	f.StartFlows(sim.Ring(1, hosts...)...)
	for range 4 {
		afterSweep()
	}
	measure("storm-")
	figures["MB"] = peakMegabytes(pmcd)
	report(b, figures)
}

// largestUpdate returns the bytes that are sent when all but the cabling has changed, the timeline too.
func largestUpdate(b *testing.B, url string) int {
	var parts map[string]struct{ Version string }
	require.NoError(b, json.Unmarshal(scrape(b, url+"data").text, &parts))
	update := scrape(b, url+"data?have="+parts["cabling"].Version)
	require.Contains(b, string(update.text), `"utilisation":[`)
	return update.sent + scrape(b, url+"history?hours=24").sent
}
