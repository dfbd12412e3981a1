package store

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/carry"
	"pmdaib/internal/fabric"
)

// RestPerCarry is how long saving rests for each port or series that it has written for the sake of
// a carry. However often a fabric is cleared, that keeps each file to a few hundred kB a second.
const RestPerCarry = time.Millisecond

// totalsFile has room for the three series of diagnostics on every port, and for a host's own.
var totalsFile = list[savedSeries]{header: "pmdaib totals 1\n", most: 4 * fabric.MaxPorts, mostBytes: 2 << 30}

type savedSeries struct {
	Series carry.Series
	Boot   string // of a local one
}

// ThisBoot differs each time that the machine starts. It is "" if the kernel does not say.
var ThisBoot = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// rebootedSince is needed since a record made just after a clear holds so little
// that the counters soon pass it again, and it then cannot show that they have started anew.
func rebootedSince(boot string) bool { return boot != "" && boot != ThisBoot() }

func (f Folder) totalsPath() string { return f.file("infiniband.totals") }

// Totals reads the totals of drivers' counters and of diagnostics.
func (f Folder) Totals(log *zap.Logger) *carry.Book {
	saved, err := totalsFile.load(f.totalsPath())
	if err != nil {
		log.Error("the totals of drivers' counters and of diagnostics start again", zap.Error(err))
	}
	series := make([]carry.Series, 0, len(saved))
	for _, s := range saved {
		if !rebootedSince(s.Boot) || !slices.ContainsFunc(s.Series.Counts, func(c carry.Count) bool { return c.Stale }) {
			series = append(series, s.Series)
		}
	}
	return carry.NewBook(series)
}

// KeepTotals saves them as they change, until the end of ctx.
func (f Folder) KeepTotals(ctx context.Context, book *carry.Book, log *zap.Logger) {
	keep(ctx, book.Changed, log, func() (time.Duration, error) {
		all := book.ToSave(ctx.Err() != nil)
		if len(all) == 0 {
			return 0, os.RemoveAll(f.totalsPath())
		}
		return time.Duration(len(all)) * RestPerCarry, totalsFile.save(f.totalsPath(), func(yield func(*savedSeries) bool) {
			for _, series := range all {
				saved := savedSeries{Series: series}
				if series.Local {
					saved.Boot = ThisBoot()
				}
				if !yield(&saved) {
					return
				}
			}
		})
	})
}
