package pcp

import (
	"errors"
	"os"
	"time"

	"github.com/performancecopilot/speed/v4"
	"go.uber.org/zap"

	"pmdaib/internal/device/host"
	"pmdaib/internal/metrics"
	"pmdaib/internal/pcp/mmv"
)

// timings publishes how long fetches and sweeps take as mmv.pmdaib.*. Another
// agent serves that file, so it can be read even if pmcd has dropped this one.
// A nil *timings records nothing.
type timings struct {
	client       *speed.PCPClient
	fetch, sweep *speed.PCPHistogram
}

const longestTiming = time.Hour

// isTrial reports whether the agent is not the one that its pcp.conf is for.
// Such a run must not write over a live agent's timings.
func isTrial(options Options) bool {
	dir, moved := os.LookupEnv("PCP_TMP_DIR")
	if options.PCP.Path == "" || options.Domain != metrics.DefaultDomain || moved && dir != options.PCP.InFile("PCP_TMP_DIR") {
		return true
	}
	pretending := options.Ibsim != "" || os.Getenv(host.RootVariable) != ""
	private := os.Getenv("PCP_CONF") != "" && options.PCP.Path != "/etc/pcp.conf"
	return pretending && !private
}

func startTimings(options Options, log *zap.Logger) *timings {
	dir := options.PCP.InFile("PCP_TMP_DIR")
	if dir == "" || isTrial(options) {
		return nil
	}
	t, err := newTimings(dir)
	if err != nil {
		log.Warn("no mmv.pmdaib metrics", zap.Error(err))
		return nil
	}
	return t
}

func newTimings(dir string) (*timings, error) {
	const digits = 1 // Each Record walks every bucket.
	histogram := func(name, help string) (*speed.PCPHistogram, error) {
		return speed.NewPCPHistogram(name, 1, longestTiming.Microseconds(), digits, speed.MicrosecondUnit, help)
	}
	client, clientErr := mmv.NewClient("pmdaib", dir)
	fetch, fetchErr := histogram("fetch_time", "Time that the InfiniBand agent takes over a fetch")
	sweep, sweepErr := histogram("sweep_time", "Time that a sweep of a whole fabric takes")
	if err := errors.Join(clientErr, fetchErr, sweepErr); err != nil {
		return nil, err
	}
	// Without the process flag the values stay readable after the agent has gone.
	if err := errors.Join(client.SetFlag(0), client.Register(fetch), client.Register(sweep), client.Start()); err != nil {
		return nil, err
	}
	return &timings{client, fetch, sweep}, nil
}

func record(histogram *speed.PCPHistogram, took time.Duration) {
	_ = histogram.Record(min(took, longestTiming).Microseconds()) // It fails only out of range.
}

func (t *timings) recordFetch(took time.Duration) {
	if t != nil {
		record(t.fetch, took)
	}
}

func (t *timings) recordSweep(took time.Duration) {
	if t != nil {
		record(t.sweep, took)
	}
}

func (t *timings) close() {
	if t != nil {
		_ = t.client.Stop() // The process is about to end.
	}
}
