package analysis

import (
	"fmt"
	"sync"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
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
	Port   *snapshot.Port
	Values [mad.NumCounters]uint64
	// A counter in Saturated holds a lower bound. One in neither set holds nothing.
	Valid, Saturated mad.CounterSet
	Cleared          bool          // by somebody else, since the previous reading
	Interval         time.Duration // since the previous reading
}

// baselines holds the totals at which users last cleared each port.
type baselines struct {
	mu     sync.Mutex
	totals map[fabric.Place]*[mad.NumCounters]uint64
}

// FindPorts returns the slots of the ports at an address, where [mad.AllPorts] is a whole switch.
func (i *Image) FindPorts(lid mad.LID, number uint8) ([]int32, error) {
	found := i.find(lid, number)
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: LID %d has no monitored port %d", ErrNoPort, lid, number)
	}
	return found, nil
}

// FindPort returns the slot of the port at an address. It prefers a port that is
// up, since one that is down keeps a LID that may have passed to another.
func (i *Image) FindPort(lid mad.LID, number uint8) (int32, error) {
	if number == mad.AllPorts {
		return 0, fmt.Errorf("%w: port %d stands for a whole switch only when clearing", ErrInvalid, number)
	}
	found, err := i.FindPorts(lid, number)
	if err != nil {
		return 0, err
	}
	for _, slot := range found {
		if i.ports.At(slot).Live() {
			return slot, nil
		}
	}
	return found[0], nil
}

// LID returns a port's LID. For one that has left the fabric it is the last that
// it had, or 0 if that is unknown or would now lead to another node.
func (i *Image) LID(port *snapshot.Port) mad.LID {
	if port.Present {
		return port.LID
	}
	for _, slot := range i.find(port.LID, mad.AllPorts) {
		if i.ports.At(slot).Node.GUID != port.Node.GUID {
			return 0
		}
	}
	return port.LID
}

// Counters returns the counters of the port at an address.
func (i *Image) Counters(lid mad.LID, number uint8, kind Kind) (*PortCounters, error) {
	slot, err := i.FindPort(lid, number)
	if err != nil {
		return nil, err
	}
	var s sample
	i.sample(slot, &s)
	c := &PortCounters{
		Port: i.ports.At(slot), Values: s.totals,
		Valid: s.valid, Saturated: s.saturated, Cleared: s.cleared, Interval: s.interval,
	}
	switch {
	case c.Port.Foreign:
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
		i.admin.user.subtract(c.Port.Place(), &c.Values)
	}
	for counter := range (mad.AllCounters &^ c.Valid &^ c.Saturated).All() {
		c.Values[counter] = 0
	}
	return c, nil
}

// Clear restarts a port's UserTotals from this image. [mad.AllPorts] stands
// for a whole switch. Neither the hardware nor any other total is touched.
func (i *Image) Clear(lid mad.LID, number uint8, counters mad.CounterSet) error {
	found, err := i.FindPorts(lid, number)
	i.clear(found, counters)
	return err
}

// ClearAll is Clear for every port.
func (i *Image) ClearAll(counters mad.CounterSet) { i.clear(i.byAddress, counters) }

func (i *Image) clear(ports []int32, cleared mad.CounterSet) {
	user := &i.admin.user
	user.mu.Lock()
	defer user.mu.Unlock()
	if user.totals == nil {
		user.totals = map[fabric.Place]*[mad.NumCounters]uint64{}
	}
	var counters snapshot.Counters
	for _, slot := range ports {
		id := i.ports.At(slot).Place()
		if user.totals[id] == nil {
			user.totals[id] = new([mad.NumCounters]uint64)
		}
		i.sweep.Counters(slot, &counters)
		baseline := user.totals[id]
		for c := range cleared.All() {
			baseline[c] = counters.Totals[c]
		}
	}
}

func (b *baselines) subtract(id fabric.Place, totals *[mad.NumCounters]uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if baseline := b.totals[id]; baseline != nil {
		for c, from := range baseline {
			totals[c] = Since(from, totals[c])
		}
	}
}

// Since returns how far a total has risen. One below its baseline has started
// again, so all of it is new.
func Since(baseline, total uint64) uint64 {
	if total < baseline {
		return total
	}
	return total - baseline
}
