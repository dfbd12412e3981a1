package bench

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/job"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/slurmtest"
	"pmdaib/internal/text/hostlist"
	"pmdaib/mad"
)

const diagnosticsInterval = 5 * time.Minute

// fullCollector has findings, diagnostics, jobs and the web all on.
type fullCollector struct {
	*pcptest.PMCD
	url string
}

func startEverything(b *testing.B, served ibtest.Fabric, jobs []job.Job) fullCollector {
	address := "127.0.0.1:" + pcptest.FreePort(b)
	pmcd, agent := pcptest.New(b), pcptest.Simulated(b, served)
	agent.Env = append(agent.Env, slurmtest.NewSqueue(b, jobs...).Env())
	pmcd.Configure(fabricLine, "diagnostics = "+diagnosticsInterval.String(), "jobs = slurm", "web = "+address)
	pmcd.Start(agent)
	return fullCollector{pmcd, "http://" + address}
}

// download returns the size of a page.
func download(b *testing.B, url string) int64 {
	response, err := http.Get(url)
	require.NoError(b, err)
	defer response.Body.Close()
	require.Equal(b, http.StatusOK, response.StatusCode, url)
	size, err := io.Copy(io.Discard, response.Body)
	require.NoError(b, err)
	return size
}

// fillWithJobs gives every 8 hosts a job, and one port in a thousand errors.
func fillWithJobs(f *sim.Fabric) (jobs []job.Job) {
	var hosts []string
	for _, port := range f.Hosts() {
		if name := fabric.HostName(port.Node.Name()); strings.HasPrefix(name, "node") { // The others have no host's name.
			hosts = append(hosts, name)
		}
	}
	for some := range slices.Chunk(slices.Compact(hosts), 8) {
		number := len(jobs) + 1
		jobs = append(jobs, job.Job{ID: fmt.Sprint(number), Number: uint32(number), User: "ada", Nodes: hostlist.Fold(some), Start: time.Now()})
	}
	for ports := range slices.Chunk(f.LinkedPorts(), 1000) {
		ports[len(ports)/2].SetRate(mad.SymbolErrors, 10)
	}
	return jobs
}

// BenchmarkEverything measures what a collector costs with everything on, over one whole round of diagnostics.
// Each minute Prometheus scrapes it and pmlogger takes a sample, and a browser asks for news after each sweep.
func BenchmarkEverything(b *testing.B) {
	measure := func(b *testing.B, f *sim.Fabric, jobs []job.Job) {
		f.SetRoundTrip(yardstick)
		c := startEverything(b, ibtest.Serve(b, f), jobs)
		timeHealth(b, c.PMCD, "link_errors")
		logger := newFetcher(b, c.PMCD, "infiniband.finding", "infiniband.fabric.group", "infiniband.fabric.top", "infiniband.job")
		before, _ := scheduled(b, c.AgentPID())
		start, sweeps := time.Now(), time.NewTicker(10*time.Second)
		defer sweeps.Stop()
		for i := 0; time.Since(start) < diagnosticsInterval; i++ {
			download(b, c.url+"/data")
			if i%6 == 0 {
				download(b, c.url+"/metrics")
				logger.fetch()
			}
			<-sweeps.C
		}
		after, _ := scheduled(b, c.AgentPID())
		figures := map[string]float64{
			"ports": float64(len(f.LinkedPorts())), "jobs": float64(len(jobs)), "MB": peakMegabytes(c.PMCD),
			"%-of-a-core": 100 * float64(after-before) / float64(time.Since(start)), "sweep-ms": 1e3 * fabricValue(b, c.PMCD, "infiniband.fabric.sweep.duration"),
		}
		_, cables := fetchOnce(b, c.PMCD, "infiniband.fabric.port.cable.serial")
		figures["cable-ends-read"], figures["metrics-MB"] = float64(cables), float64(download(b, c.url+"/metrics"))/megabyte
		report(b, figures)
	}
	b.Run("selene", func(b *testing.B) {
		f, jobs := busySelene(b)
		measure(b, f, jobs)
	})
	b.Run("largest", func(b *testing.B) {
		f, err := sim.FatTree(sim.MaxNodes)
		require.NoError(b, err)
		f.SetVariedLoad(0.2, 1)
		measure(b, f, fillWithJobs(f))
	})
}
