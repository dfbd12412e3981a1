package fabric_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

const bytesSent = prefix + "port.out.bytes"

// steady is a collector on a fabric whose every port sends at its own steady rate.
type steady struct {
	collector
	traffic map[string]float64 // by key
}

// TestAMixOfRealClients runs PCP's own clients side by side, on a fabric whose sweep takes over a second.
func TestAMixOfRealClients(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	f, err := sim.FatTree(1000)
	require.NoError(t, err)
	f.SetVariedLoad(0.4, 1)
	s := steady{prepare(t, "sweep = 10s").start(ibtest.Serve(t, f)), map[string]float64{}}
	for _, p := range f.LinkedPorts() {
		s.traffic[key(p)] = p.Traffic()
	}
	s.awaitCounters(len(s.traffic))
	f.SetRoundTrip(25 * time.Millisecond)
	require.True(t, testenv.Until(func() bool {
		seconds, _ := strconv.ParseFloat(s.fetch("sweep.duration")[whole]["sweep.duration"], 64)
		return seconds > 1
	}))

	proxy := s.StartProxy()
	var clients sync.WaitGroup
	for name, client := range map[string]func(*testing.T){
		"every second":    func(t *testing.T) { s.poll(t, time.Second) },
		"every 2 seconds": func(t *testing.T) { s.poll(t, 2*time.Second) },
		"pmlogger":        s.log,
		"pmie":            s.evaluate,
		"pmproxy":         func(t *testing.T) { s.scrape(t, proxy) },
	} {
		clients.Go(func() { t.Run(name, client) })
	}
	clients.Wait()
}

// follow takes samples of every port's total. A loaded machine may stamp one
// late, so each is held to the truth between its asking and its answer.
func (s steady) follow(t *testing.T, interval time.Duration, count int, sample func() map[string]uint64) {
	var (
		before          map[string]uint64
		asked, answered [2]time.Time
	)
	for i := range count {
		time.Sleep(time.Duration(min(i, 1)) * interval)
		asked = [2]time.Time{asked[1], time.Now()}
		totals := sample()
		answered = [2]time.Time{answered[1], time.Now()}
		require.Equal(t, len(s.traffic), len(totals), "values")
		for name, then := range before {
			seconds := float64(totals[name]-then) / s.traffic[name]
			require.GreaterOrEqual(t, seconds, 0.98*asked[1].Sub(answered[0]).Seconds(), name)
			require.LessOrEqual(t, seconds, 1.02*answered[1].Sub(asked[0]).Seconds(), name)
		}
		before = totals
	}
}

func (s steady) poll(t *testing.T, interval time.Duration) {
	client, numbers := s.Connect(), s.numbers()
	metrics, err := client.Lookup(bytesSent)
	require.NoError(t, err)
	s.follow(t, interval, int(30*time.Second/interval), func() map[string]uint64 {
		sample, err := client.Fetch(metrics)
		require.NoError(t, err)
		values, totals := sample.Uints(0), map[string]uint64{}
		for name, number := range numbers {
			if value, has := values[number]; has {
				totals[name] = value
			}
		}
		return totals
	})
}

// requireRates checks the rates that pmie has printed.
func (s steady) requireRates(t *testing.T, text string, samples int) {
	found := regexp.MustCompile(`\[(0x\w+:\d+) [^\]]*\] ([\d.e+]+)`).FindAllStringSubmatch(text, -1)
	require.Equal(t, samples*len(s.traffic), len(found), "rates")
	for _, match := range found {
		rate, err := strconv.ParseFloat(match[2], 64)
		require.NoError(t, err)
		require.InEpsilon(t, s.traffic[match[1]], rate, 0.02, match[1])
	}
}

// rule prints the rate of every port.
func rule(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "rule")
	require.NoError(t, os.WriteFile(path, []byte("sent = "+bytesSent+";\n"), 0o644))
	return path
}

func (s steady) log(t *testing.T) {
	archive := s.Record(4, 10*time.Second, bytesSent)
	s.requireRates(t, s.Run("pmie", "-V", "-a", archive, "-S", "+1sec", "-T", "+21sec", "-t", "10sec", "-c", rule(t)), 2)
}

func (s steady) evaluate(t *testing.T) {
	s.requireRates(t, s.Run("pmie", "-V", "-T", "+25sec", "-t", "10sec", "-c", rule(t)), 2)
}

func (s steady) scrape(t *testing.T, proxy string) {
	line := regexp.MustCompile(`(?m)^infiniband_fabric_port_out_bytes\{.*instname="(0x\w+:\d+) .*\} (\d+)$`)
	s.follow(t, 15*time.Second, 3, func() map[string]uint64 {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+proxy+"/metrics?names="+bytesSent, nil)
		require.NoError(t, err)
		reply, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		page, err := io.ReadAll(reply.Body)
		require.NoError(t, errors.Join(err, reply.Body.Close()))
		totals := map[string]uint64{}
		for _, match := range line.FindAllStringSubmatch(string(page), -1) {
			totals[match[1]], err = strconv.ParseUint(match[2], 10, 64)
			require.NoError(t, err)
		}
		return totals
	})
}
