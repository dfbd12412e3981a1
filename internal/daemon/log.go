package daemon

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"pmdaib/pmda"
)

// A fault that repeats, or strikes thousands of nodes at once, is logged this
// many times in this period.
const (
	repeatLimit  = 10
	repeatPeriod = 10 * time.Minute
)

func openLog(pcp pmda.Config, options Options) *zap.Logger {
	file, err := openLogFile(pcp, options.LogPath)
	level := zapcore.InfoLevel
	if options.Debug != "" {
		level = zapcore.DebugLevel
	}
	log := zap.New(&limitedCore{
		Core:    zapcore.NewCore(zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()), zapcore.Lock(file), level),
		repeats: &repeats{counts: map[string]int{}},
	})
	if err != nil {
		log.Warn("logging to standard error", zap.Error(err))
	}
	return log
}

// openLogFile keeps the last log as .prev, as PCP's agents do. With an error it returns standard error.
func openLogFile(pcp pmda.Config, path string) (*os.File, error) {
	if path == "-" {
		return os.Stderr, nil
	}
	if path == "" {
		path = filepath.Join(pcp.Get("PCP_LOG_DIR"), "pmcd", "infiniband.log")
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() && info.Mode()&os.ModeSymlink == 0 {
		return orStderr(os.OpenFile(path, os.O_WRONLY, 0)) // such as /dev/null
	}
	// The folder belongs to PCP's user, so the file is made anew and no link is followed.
	_ = os.Rename(path, path+".prev") // there may be none
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o644)
	if err == nil {
		err = debug.SetCrashOutput(file, debug.CrashOptions{})
	}
	return orStderr(file, err)
}

func orStderr(file *os.File, err error) (*os.File, error) {
	if err != nil {
		return os.Stderr, err
	}
	return file, nil
}

// limitedCore drops the repeats of a message, and says so once. zap's own
// sampler would cost nearly half a megabyte on every compute node.
type limitedCore struct {
	zapcore.Core
	repeats *repeats
}

type repeats struct {
	mu     sync.Mutex
	since  time.Time
	counts map[string]int
}

func (c *limitedCore) With(fields []zapcore.Field) zapcore.Core {
	return &limitedCore{c.Core.With(fields), c.repeats}
}

func (c *limitedCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	switch count := c.repeats.count(entry); {
	case count > repeatLimit:
		return checked
	case count == repeatLimit:
		entry.Message += " (more of these are left out for now)"
	}
	return c.Core.Check(entry, checked)
}

func (r *repeats) count(entry zapcore.Entry) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if entry.Time.Sub(r.since) > repeatPeriod {
		r.since = entry.Time
		clear(r.counts)
	}
	r.counts[entry.Message]++
	return r.counts[entry.Message]
}
