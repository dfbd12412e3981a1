package analysis

import (
	"fmt"
	"sync"
	"time"

	"pmdaib/mad"
)

// Kind says from when counters are counted.
type Kind uint8

// Kinds of counters.
const (
	Totals     Kind = iota
	Deltas          // from the port's previous reading
	UserTotals      // from the last Clear
)

// PortCounters holds the counters of one port. Data is in bytes.
type PortCounters struct {
	Port   *Port
	Values [mad.NumCounters]uint64
	// A counter in Saturated holds a lower bound. One in neither set holds nothing.
	Valid, Saturated mad.CounterSet
	Cleared          bool          // by somebody else, since the previous reading
	Interval         time.Duration // since the previous reading
}

// baselines holds the totals at which users last cleared each port.
type baselines struct {
	mu     sync.Mutex
	totals map[portID]*[mad.NumCounters]uint64
}

func (i *Image) findPorts(lid mad.LID, number uint8) ([]int32, error) {
	found := i.topology.find(lid, number)
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: LID %d has no monitored port %d", ErrNoPort, lid, number)
	}
	return found, nil
}

// findPort prefers a port that is up, since one that is down keeps a LID that
// may have passed to another.
func (i *Image) findPort(lid mad.LID, number uint8) (int32, error) {
	if number == mad.AllPorts {
		return 0, fmt.Errorf("%w: port %d stands for a whole switch only when clearing", ErrInvalid, number)
	}
	found, err := i.findPorts(lid, number)
	if err != nil {
		return 0, err
	}
	for _, index := range found {
		if !i.topology.port(index).Down {
			return index, nil
		}
	}
	return found[0], nil
}

// Counters returns the counters of the port at an address.
func (i *Image) Counters(lid mad.LID, number uint8, kind Kind) (*PortCounters, error) {
	index, err := i.findPort(lid, number)
	if err != nil {
		return nil, err
	}
	var s sample
	i.sample(index, &s)
	c := &PortCounters{
		Port: i.topology.port(index), Values: s.totals,
		Valid: s.valid, Saturated: s.saturated, Cleared: s.cleared, Interval: s.interval,
	}
	switch {
	case c.Port.Skipped:
		return nil, fmt.Errorf("%w: this collector does not read LID %d port %d", ErrNotAvailable, lid, number)
	case !s.answered():
		return nil, fmt.Errorf("%w: LID %d port %d gave no counters in that sweep", ErrNoAnswer, lid, number)
	case kind == Deltas && s.interval == 0:
		return nil, fmt.Errorf("%w: a delta needs two readings, and this is the port's first", ErrNotAvailable)
	case kind == Deltas:
		c.Values, c.Valid = s.deltas, s.hasDelta
	case kind == UserTotals && !i.newest:
		return nil, fmt.Errorf("%w: only the newest image has user-controlled counters", ErrInvalid)
	case kind == UserTotals:
		i.admin.user.subtract(c.Port.id(), &c.Values)
	}
	for counter := range (mad.AllCounters &^ c.Valid &^ c.Saturated).All() {
		c.Values[counter] = 0
	}
	return c, nil
}

// Clear restarts a port's UserTotals from this image. [mad.AllPorts] stands
// for a whole switch. Neither the hardware nor any other total is touched.
func (i *Image) Clear(lid mad.LID, number uint8, counters mad.CounterSet) error {
	found, err := i.findPorts(lid, number)
	i.clear(found, counters)
	return err
}

// ClearAll is Clear for every port.
func (i *Image) ClearAll(counters mad.CounterSet) { i.clear(i.topology.byAddress, counters) }

func (i *Image) clear(ports []int32, counters mad.CounterSet) {
	user := &i.admin.user
	user.mu.Lock()
	defer user.mu.Unlock()
	if user.totals == nil {
		user.totals = map[portID]*[mad.NumCounters]uint64{}
	}
	var s sample
	for _, index := range ports {
		id := i.topology.port(index).id()
		if user.totals[id] == nil {
			user.totals[id] = new([mad.NumCounters]uint64)
		}
		i.after.get(index, &s)
		baseline := user.totals[id]
		for c := range counters.All() {
			baseline[c] = s.totals[c]
		}
	}
}

func (b *baselines) subtract(id portID, totals *[mad.NumCounters]uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if baseline := b.totals[id]; baseline != nil {
		for c, from := range baseline {
			totals[c] = since(from, totals[c])
		}
	}
}

// since returns how far a total has risen. One below its baseline has started
// again, so all of it is new.
func since(baseline, total uint64) uint64 {
	if total < baseline {
		return total
	}
	return total - baseline
}
