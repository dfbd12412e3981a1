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
}

// Book holds the totals that belong to no port's record, by name. It is safe
// for concurrent use. A nil one keeps nothing.
type Book struct {
	// Changed is sent when a kill would lose more than the counting since the last save.
	Changed pace.Signal

	mu     sync.Mutex
	series map[string]*entry
}

type entry struct {
	Series
	// live says that this run has read it.
	live bool
}

// NewBook returns a book of what was saved.
func NewBook(saved []Series) *Book {
	b := &Book{Changed: pace.NewSignal(), series: make(map[string]*entry, len(saved))}
	for _, s := range saved {
		b.series[s.Name] = &entry{Series: s}
	}
	return b
}

// Resume adds its carry to each Total of a series' first reading.
func (b *Book) Resume(name string, first []Count) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.series[name]
	if e == nil || len(e.Counts) != len(first) {
		return
	}
	cleared := false
	for i, saved := range e.Counts {
		cleared = cleared || first[i].Hardware < saved.Hardware
	}
	for i, saved := range e.Counts {
		first[i].Total += saved.Beyond(cleared)
	}
}

// Note takes a reading. A fabric has too many series to keep those that carry nothing, but this machine has not.
func (b *Book) Note(name string, local bool, counts []Count) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.series[name]
	switch {
	case e != nil:
		if !e.live || !slices.EqualFunc(e.Counts, counts, func(a, b Count) bool { return a.Beyond(false) == b.Beyond(false) }) {
			b.Changed.Send()
		}
	case carries(counts):
		b.Changed.Send()
	case !local:
		return
	}
	if e == nil {
		e = &entry{}
		b.series[name] = e
	}
	e.Series, e.live = Series{name, append(e.Counts[:0], counts...), local, time.Now().Unix()}, true
}

func carries(counts []Count) bool {
	return slices.ContainsFunc(counts, func(c Count) bool { return c.Total != c.Hardware })
}

// ToSave returns a copy of what is to outlast a restart. last says that no more will be served.
func (b *Book) ToSave(last bool) (all []Series) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.series {
		stale := e.live && !last
		if stale && !carries(e.Counts) || time.Since(time.Unix(e.ReadAt, 0)) > unreadLimit {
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
