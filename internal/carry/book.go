package carry

import (
	"slices"
	"sync"
	"time"

	"pmdaib/internal/pace"
)

// unreadLimit is how long a series is kept without a reading, so that hardware which has gone leaves the book.
const unreadLimit = 90 * 24 * time.Hour

// Series is some counters that are cleared together. It is stored, so no field may be renamed.
type Series struct {
	Name   string
	Counts []Count
	// Local says that the counters are this machine's, and so start again with it.
	Local  bool
	ReadAt int64 // in seconds since 1970
	// Left is set in place of Counts by [Book.Leave].
	Left []byte
}

// Book holds the totals that belong to no port's record, by name. It is safe
// for concurrent use. A nil one keeps nothing.
type Book struct {
	// Changed is sent when a kill would lose more than the counting since the last save.
	Changed pace.Signal

	mu     sync.Mutex
	series map[string]*entry
	taken  bool
}

type entry struct {
	Series
	notedAt time.Time
}

// live reports whether this run has read the series.
func (e *entry) live() bool { return !e.notedAt.IsZero() }

// NewBook returns a book of what was saved.
func NewBook(saved []Series) *Book {
	b := &Book{Changed: pace.NewSignal(), series: make(map[string]*entry, len(saved))}
	for _, s := range saved {
		b.series[s.Name] = &entry{Series: s}
	}
	return b
}

// Carry takes a reading that was asked for at a time. It raises each Total to what the book
// shows, since an earlier run or another reader may know of clears that this reader does not.
// A fabric has too many series to keep those that carry nothing, but this machine has not.
func (b *Book) Carry(name string, local bool, asked time.Time, counts []Count) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.series[name]
	switch {
	case e == nil && !local && !carries(counts):
		return
	case e == nil:
		e = &entry{}
		b.series[name] = e
		if carries(counts) {
			b.Changed.Send()
		}
	case e.notedAt.After(asked): // The book's reading may be the later one, and this would pass for a clear.
		return
	default:
		if len(e.Counts) == len(counts) {
			follow(e.Counts, counts, false)
		}
		if !e.live() || !slices.EqualFunc(e.Counts, counts, func(a, b Count) bool { return a.Beyond(false) == b.Beyond(false) }) {
			b.Changed.Send()
		}
	}
	e.notedAt = time.Now()
	e.Series = Series{Name: name, Counts: append(e.Counts[:0], counts...), Local: local, ReadAt: e.notedAt.Unix()}
}

// Leave keeps the packed last readings of a reader that has stopped, for the next one to [Book.Take]. They show a clear of
// the series that carry nothing, at a fraction of the cost. Of two readers the one that read last is believed.
func (b *Book) Leave(name string, readAt time.Time, packed []byte) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.series[name]; e == nil || e.ReadAt <= readAt.Unix() {
		b.series[name] = &entry{Series: Series{Name: name, ReadAt: readAt.Unix(), Left: packed}}
	}
}

// Take returns what was left under a name, or nil. It serves only once, since clients then go on to see more.
func (b *Book) Take(name string) []byte {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.series[name]
	if e == nil {
		return nil
	}
	delete(b.series, name)
	if !b.taken { // One save takes all that was left out of the file.
		b.taken = true
		b.Changed.Send()
	}
	return e.Left
}

func carries(counts []Count) bool {
	return slices.ContainsFunc(counts, func(c Count) bool { return c.Total != c.Hardware })
}

// ToSave returns a copy of what is to outlast a restart. last says that no more will be served.
func (b *Book) ToSave(last bool) (all []Series) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.series {
		stale := e.live() && !last
		if stale && !carries(e.Counts) || e.Left != nil && !last || time.Since(time.Unix(e.ReadAt, 0)) > unreadLimit {
			continue
		}
		s := e.Series
		s.Counts = slices.Clone(s.Counts)
		for i := range s.Counts {
			s.Counts[i].Stale = s.Counts[i].Stale || stale
		}
		all = append(all, s)
	}
	return all
}
