package host

import (
	"math"
	"strings"
	"time"

	"pmdaib/internal/carry"
)

// An HWCounter is one file of hw_counters. Its name and meaning are the driver's.
type HWCounter struct {
	Name string
	// Level marks a file that can fall as well as rise, and whose Value is as it reads.
	// That of any other is a total, which starts from the file and never falls.
	Level bool
	*Value[uint64]
}

// HWCounters is a folder of hw_counters. It can grow at a call of
// [Host.Devices], and never shrinks or changes order.
type HWCounters struct {
	All    []HWCounter
	byName map[string]*Value[uint64]
	// wrapping holds those that may have only 32 bits.
	wrapping []wrappingCounter
}

// Find returns the counter with that name, or nil.
func (h *HWCounters) Find(name string) *Value[uint64] { return h.byName[name] }

// file is Find for the number as it reads.
func (h *HWCounters) file(name string) *Value[uint64] {
	if h.byName[name] == nil {
		return nil
	}
	return &Value[uint64]{h.byName[name].source, parseNumber[uint64]}
}

func (h *HWCounters) update(d *Device, parent string) {
	dir := parent + "/hw_counters/"
	for _, name := range list(dir) {
		if name == "lifespan" || h.byName[name] != nil { // lifespan is a setting
			continue
		}
		if h.byName == nil {
			h.byName = map[string]*Value[uint64]{}
		}
		counter := HWCounter{name, isLevel(name), counterFile(d.queue, dir+name)}
		if !counter.Level {
			total, mayWrap := d.host.totalOf(dir+name), d.drivenBy("mlx")
			counter.parse = total.parser(mayWrap)
			if mayWrap {
				h.wrapping = append(h.wrapping, d.host.watchForWraps(counter.Value, total))
			}
		}
		h.byName[name], h.All = counter.Value, append(h.All, counter)
	}
}

func isLevel(file string) bool {
	return strings.HasPrefix(file, "active_") || strings.HasPrefix(file, "watermark_") || file == "current_rate" || strings.HasSuffix(file, "CtxtsOpen")
}

// hwTotal carries the count of a file across its wraps, reloads of its driver and restarts of the agent.
type hwTotal struct {
	tally carry.Tally
	book  *carry.Book
	name  string // in the book
	// fetchedAt is when a client last had it, if it may wrap.
	fetchedAt time.Time
}

func (h *Host) totalOf(path string) *hwTotal {
	if h.totals[path] == nil {
		h.totals[path] = &hwTotal{book: h.book, name: strings.TrimPrefix(path, h.DeviceDir()+"/")}
	}
	return h.totals[path]
}

// parser returns what turns the file's text into the total, for one load of the driver.
// mlx4 and mlx5 keep most counts in 32 bits, but do not say which. So a fall is a
// wrap only if it spans most of that range, and any other is a fresh start.
func (t *hwTotal) parser(mayWrap bool) func([]byte) (uint64, bool) {
	readBefore := false
	return func(text []byte) (uint64, bool) {
		count, ok := parseNumber[uint64](text)
		if !ok {
			return 0, false
		}
		if last := t.tally.Last(); mayWrap && readBefore && last <= math.MaxUint32 && count < last && last-count > math.MaxInt32 {
			t.tally.Wrap(math.MaxUint32 + 1)
		}
		t.tally.Add(carry.Reading{Book: t.book, Name: t.name, Local: true, Asked: time.Now()}, &count)
		readBefore = true
		return count, true
	}
}
