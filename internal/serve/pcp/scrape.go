package pcp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzip"

	"pmdaib/internal/metrics"
	"pmdaib/internal/pace"
	"pmdaib/internal/serve/httpd"
	"pmdaib/internal/serve/web"
	"pmdaib/internal/snapshot"
)

const (
	// maxScrapes bounds the pages that are held in memory, or wait to be made.
	maxScrapes = 8
	// slowestHostReading keeps the host's series within the time that Prometheus looks back.
	slowestHostReading = time.Minute
	// missedHostReadings is how many may be overdue before the last one is withheld.
	missedHostReadings = 3
)

// scraper answers /metrics from what has been read already, so that no request
// sends a MAD or takes the monitor's lock.
type scraper struct {
	agent    *Agent
	page     *metrics.Page
	interval time.Duration
	host     atomic.Pointer[hostReading]
	// A scrape holds one of the places until it has been sent, and the turn while its page is made.
	places, turn chan struct{}
}

type hostReading struct {
	series metrics.HostSeries
	at     time.Time
}

func newScraper(a *Agent, sweep time.Duration) *scraper {
	return &scraper{
		agent: a, page: metrics.NewPage(web.TiersOf, a.options.Log), interval: min(sweep, slowestHostReading),
		places: make(chan struct{}, maxScrapes), turn: make(chan struct{}, 1),
	}
}

// readHost reads the local and configured ports, which no sweep does.
func (s *scraper) readHost() {
	_ = s.agent.serve(func(v *metrics.View) error {
		s.host.Store(&hostReading{v.HostSeries(), time.Now()})
		return nil
	})
}

// followHost reads them now, and then at each interval until stop is called.
func (s *scraper) followHost(ctx context.Context) (stop func()) {
	s.readHost()
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for pace.Sleep(ctx, s.interval); ctx.Err() == nil; pace.Sleep(ctx, s.interval) {
			s.readHost()
		}
	})
	return func() {
		cancel()
		reading.Wait()
	}
}

func (s *scraper) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	choice, err := choose(r.URL.RawQuery)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	select {
	case s.places <- struct{}{}:
		defer func() { <-s.places }()
	default:
		httpd.Busy(w)
		return
	}
	packed, err := s.pack(r.Context(), choice)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Vary", "Accept-Encoding")
	if httpd.AcceptsGzip(r) {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Length", strconv.Itoa(packed.Len()))
		_, _ = packed.WriteTo(w) // A client that has gone needs no answer.
	} else if text, err := gzip.NewReader(packed); err == nil {
		_, _ = io.Copy(w, text)
	}
}

func choose(rawQuery string) (metrics.Choice, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, err
	}
	for name := range query {
		if name != "include[]" && name != "exclude[]" {
			return nil, fmt.Errorf("unknown parameter %.40q; there are include[] and exclude[]", name)
		}
	}
	return metrics.Choose(query["include[]"], query["exclude[]"])
}

// pack makes the whole page before any is sent, so that a slow client holds up no
// other. It is compressed even for one that wants it plain, to take a tenth of the memory.
func (s *scraper) pack(ctx context.Context, choice metrics.Choice) (*bytes.Buffer, error) {
	source := s.agent.sweptNow()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	var (
		host   metrics.HostSeries
		packed bytes.Buffer
	)
	if last := s.host.Load(); time.Since(last.at) < missedHostReadings*s.interval+time.Second {
		host = last.series
	}
	packer, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	if err := s.page.Write(ctx, packer, choice, source, host); err != nil {
		return nil, err
	}
	return &packed, packer.Close()
}

// sweptSource is a source without a session. It has only what the collectors had published at one moment.
type sweptSource struct {
	source
	at      time.Time
	fabrics []*snapshot.Fabric
}

// sweptNow is called as a scrape arrives. That is the time that Prometheus gives
// the values, so a wait behind other scrapes must not make them newer.
func (a *Agent) sweptNow() sweptSource {
	s := sweptSource{source: source{agent: a}, at: time.Now()}
	for _, c := range a.monitor.Collectors() {
		s.fabrics = append(s.fabrics, c.Snapshot())
	}
	return s
}

func (s sweptSource) Fabrics(context.Context) []*snapshot.Fabric { return s.fabrics }

// Read serves every port from the sweeps, as the largest of fetches is served.
func (s sweptSource) Read(_ context.Context, request *snapshot.Request) {
	var sample snapshot.Sample
	for _, asked := range request.Fabrics {
		replay, withheld := asked.From.Replay(s.at, asked.Needs.Counters), asked.From.Pause.Withholds(math.MaxInt, s.at)
		for i, slot := range asked.Slots {
			replay.Sample(slot, &sample)
			sample.Read &^= withheld
			asked.Deliver(i, &sample)
		}
	}
}
