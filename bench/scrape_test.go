package bench

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
)

// scraped is a page as Prometheus would get it.
type scraped struct {
	took time.Duration
	sent int
	text []byte
}

// scrape leaves the unpacking out of the time, as that is the client's work.
func scrape(b *testing.B, url string) scraped {
	request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, url, nil)
	require.NoError(b, err)
	request.Header.Set("Accept-Encoding", "gzip")
	start := time.Now()
	response, err := http.DefaultClient.Do(request)
	require.NoError(b, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	page := scraped{time.Since(start), len(body), body}
	require.NoError(b, err)
	require.Equal(b, http.StatusOK, response.StatusCode)
	if response.Header.Get("Content-Encoding") == "gzip" {
		packed, err := gzip.NewReader(bytes.NewReader(body))
		require.NoError(b, err)
		page.text, err = io.ReadAll(packed)
		require.NoError(b, err)
	}
	return page
}

// BenchmarkScrape times Selene's default page beside pmproxy, which is asked for
// the metrics that the page has for every port, and for the two of its shipped job.
func BenchmarkScrape(b *testing.B) {
	topology, err := fabric.Load(testenv.Corpus(b, testenv.Selene))
	require.NoError(b, err)
	simulated := sim.New(topology)
	simulated.SetModel(sim.ModelNew)
	simulated.SetVariedLoad(0.3, 1)
	// Totals of a year's length, and stalls that differ, are what make a page hard to compress.
	for i, port := range simulated.LinkedPorts() {
		port.Transfer(uint64(i+1) * 0x9e3779b97f4a7c15 >> 7)
		port.SetStall(float64(i*7919%10007) / 1e6)
	}
	web := "127.0.0.1:" + pcptest.FreePort(b)
	pmcd := startOurs(b, ibtest.Serve(b, simulated), fabricLine+"web = "+web+"\n")
	const port = "infiniband.fabric.port."
	awaitValues(b, pmcd, seleneLinkedPorts, port+"out.bytes")
	before := peakMegabytes(pmcd)

	proxy := "http://" + pmcd.StartProxy() + "/metrics?names=" + port
	urls := map[string]string{
		"pmdaib":      "http://" + web + "/metrics",
		"pmproxy":     proxy + strings.Join([]string{"out.bytes", "capacity", "out.stall", "total.errors.symbol", "in.errors.local", "out.errors.drop"}, ","+port),
		"pmproxy-two": proxy + "out.bytes," + port + "out.wait",
	}
	times, figures := map[string][]time.Duration{}, map[string]float64{}
	for range 5 {
		for name, url := range urls {
			page := scrape(b, url)
			require.Equal(b, seleneLinkedPorts, bytes.Count(page.text, []byte("\ninfiniband_fabric_port_out_bytes")), name)
			times[name] = append(times[name], page.took)
			figures[name+"-MB"], figures[name+"-sent-MB"] = float64(len(page.text))/megabyte, float64(page.sent)/megabyte
		}
	}
	for name, took := range times {
		figures[name+"-ms"] = milliseconds(median(took))
	}
	figures["times-faster"] = figures["pmproxy-ms"] / figures["pmdaib-ms"]
	figures["agent-peak-before-MB"], figures["agent-peak-MB"] = before, peakMegabytes(pmcd)
	report(b, figures)
}
