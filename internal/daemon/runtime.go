package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"pmdaib/internal/config"
)

// How far, in percent, the heap may grow between two garbage collections. Most
// of it is long-lived, so there is little to gain by letting it grow. While a
// collector loads a large fabric, so small a step would only slow that down.
const (
	hostGrowth, collectorGrowth, startUpGrowth = 25, 10, 40
	startUpLength                              = 4 * time.Second
)

var started = time.Now()

// tuneRuntime suits the process to a machine where it runs beside real work.
// The environment overrides both settings.
func tuneRuntime(cfg *config.Config) {
	// Each processor costs caches, threads and wake-ups, and a second one only slows the reading of a few local ports.
	processors, growth := 1, hostGrowth
	if len(cfg.Ports) > 0 || len(cfg.Fabrics) > 0 {
		processors = min(runtime.NumCPU(), 2)
	}
	if len(cfg.Fabrics) > 0 {
		growth = collectorGrowth
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(processors)
	}
	if os.Getenv("GOGC") != "" {
		return
	}
	debug.SetGCPercent(growth)
	if growth == collectorGrowth && time.Since(started) < startUpLength {
		debug.SetGCPercent(startUpGrowth)
		time.AfterFunc(startUpLength, func() { debug.SetGCPercent(growth) })
	}
}
