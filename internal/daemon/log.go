package daemon

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/time/rate"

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
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	log := zap.New(limitRepeats(zapcore.NewCore(encoder, zapcore.Lock(file), level)))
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

// limitRepeats drops the repeats of each message. It says so once a period, so
// that nobody takes the log for complete.
func limitRepeats(core zapcore.Core) zapcore.Core {
	notice := rate.Sometimes{Interval: repeatPeriod}
	onDecision := func(entry zapcore.Entry, decision zapcore.SamplingDecision) {
		if decision&zapcore.LogDropped != 0 {
			notice.Do(func() {
				zap.New(core).Info("repeated messages are left out for now", zap.String("first", entry.Message))
			})
		}
	}
	return zapcore.NewSamplerWithOptions(core, repeatPeriod, repeatLimit, 0, zapcore.SamplerHook(onDecision))
}
