package read

import (
	"iter"
	"time"

	"pmdaib/internal/pace"
	"pmdaib/internal/store"
)

// journalRest gathers the clears of a sweep into a few batches.
const journalRest = 20 * time.Millisecond

// journal has a collector's own clears written down at once, since the next save may be many seconds away.
// A total that lacked one after a kill would fall, and Prometheus would count all that is left as new.
type journal struct {
	cleared []*port
	due     pace.Signal
}

// noteOwnClear follows each clear that has had an effect.
func (p *poller) noteOwnClear(port *port) {
	p.work.ClearsMade++
	if c := p.collector; c != nil && port.is(discovered) && !port.Foreign {
		c.journal.cleared = append(c.journal.cleared, port)
		c.journal.due.Send()
	}
}

// keepJournal is called without the lock.
func (c *Collector) keepJournal() {
	for c.life.Err() == nil {
		c.journal.due.Wait(c.life, time.Time{})
		var cleared []*port
		c.locked(func() { cleared, c.journal.cleared = c.journal.cleared, nil })
		if len(cleared) > 0 {
			_ = c.files.AppendToJournal(c.carriesOf(cleared)) // The save that is due reports a folder that cannot be written.
		}
		pace.Sleep(c.life, journalRest)
	}
}

// carriesOf takes the lock for one port at a time.
func (c *Collector) carriesOf(ports []*port) iter.Seq[*store.Link] {
	return func(yield func(*store.Link) bool) {
		for _, p := range ports {
			var link store.Link
			c.locked(func() { link = store.Link{GUID: uint64(p.Node.GUID), Number: p.Number, Carried: p.carried(false)} })
			if !yield(&link) {
				return
			}
		}
	}
}
