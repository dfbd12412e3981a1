// Package notices subscribes to the SA's notices, so that a collector looks at a
// link when it changes and not at its next sweep. A notice is only a hint:
// nothing in it is believed, and whatever it tells of is found without it too.
package notices

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/pace"
	"pmdaib/internal/read"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// renewal bounds how long notices stay away after a subnet manager has restarted unseen.
	renewal = time.Minute
	// glance is how often the collector's snapshot is checked for a new subnet manager.
	glance = 250 * time.Millisecond
	// A failure is tried again after firstRetry, and a refusal ever more rarely, since the SA or the kernel logs each.
	firstRetry, lastRefusalRetry = 2 * time.Second, time.Hour
	// farewell bounds how long a silent SA holds up the agent's end.
	farewell = 500 * time.Millisecond
)

var traps = [...]mad.Trap{mad.TrapLinkChanged, mad.TrapPortLeft, mad.TrapPortJoined, mad.TrapNodeChanged}

// Collector is what a listener needs of a [read.Collector].
type Collector interface {
	Snapshot() *snapshot.Fabric
	Uplink() *attach.Conn
	LookAt(nodes []mad.GUID)
}

// Opener is [attach.Conn.Listen].
type Opener func(*attach.Conn, func(mad.Notice)) (*mad.Client, error)

// Listeners has one listener for each collector. It belongs to one goroutine at a time, and its zero value has none.
type Listeners struct {
	stops map[*read.Collector]func()
}

// Follow starts a listener for each new collector, and ends those of the collectors that have gone.
func (l *Listeners) Follow(collectors []*read.Collector, log *zap.Logger) {
	maps.DeleteFunc(l.stops, func(c *read.Collector, stop func()) bool {
		gone := !slices.Contains(collectors, c)
		if gone {
			stop()
		}
		return gone
	})
	if l.stops == nil {
		l.stops = map[*read.Collector]func(){}
	}
	for _, c := range collectors {
		if l.stops[c] == nil {
			l.stops[c] = Listen(c, (*attach.Conn).Listen, log.With(zap.Stringer("via", c.Snapshot().Via)))
		}
	}
}

// Close ends them all.
func (l *Listeners) Close() { l.Follow(nil, nil) }

// Listen starts a goroutine that keeps up the subscriptions, and one that follows
// the hints. The function returned unsubscribes and ends both.
func Listen(collector Collector, open Opener, log *zap.Logger) (stop func()) {
	s := &subscriber{collector: collector, open: open, log: log, hints: newHints(collector)}
	ctx, cancel := context.WithCancel(context.Background())
	var goroutines sync.WaitGroup
	goroutines.Go(func() { s.keepSubscribed(ctx) })
	goroutines.Go(func() { s.hints.keepFollowing(ctx) })
	return func() {
		cancel()
		goroutines.Wait()
	}
}

type subscriber struct {
	collector Collector
	open      Opener
	log       *zap.Logger
	hints     *hints

	client *mad.Client // nil while nothing listens
	// mayBeSubscribed says that the SA may have accepted a subscription.
	mayBeSubscribed bool
	seen            circumstances
	due             time.Time
	retry           pace.Backoff
	// outcome is the one that was last logged.
	outcome string
}

// circumstances are those whose change may have cost the subscriptions, or may allow them now.
type circumstances struct {
	uplink  *attach.Conn
	manager mad.LID
	// possible says that the local port is up, and that a subnet manager answers.
	possible bool
}

func (s *subscriber) keepSubscribed(ctx context.Context) {
	defer s.leave()
	for ; ctx.Err() == nil; pace.Sleep(ctx, glance) {
		f := s.collector.Snapshot()
		now := circumstances{s.collector.Uplink(), f.Manager.LID, f.Reachable && f.Managers.Asked && !f.Managers.Missing}
		if now.uplink != s.seen.uplink || f.Standby || s.client != nil && s.client.Err() != nil {
			s.leave()
		}
		if now != s.seen {
			s.seen, s.due = now, time.Time{}
			s.retry.Reset()
		}
		if now.possible && now.uplink != nil && !time.Now().Before(s.due) {
			s.note(ctx, s.subscribe(ctx))
		}
	}
}

func (s *subscriber) subscribe(ctx context.Context) error {
	if s.client == nil {
		client, err := s.open(s.seen.uplink, s.hints.add)
		if err != nil {
			return err
		}
		s.client = client
	}
	for _, trap := range traps {
		_, err := s.client.Do(ctx, mad.Subscribe(trap))
		s.mayBeSubscribed = s.mayBeSubscribed || !mad.IsRefusal(err)
		if err != nil {
			return err
		}
	}
	return nil
}

// note sets the time of the next attempt, and logs an outcome that differs from the last.
func (s *subscriber) note(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil:
		return
	case err == nil:
		s.retry.Reset()
		s.due = time.Now().Add(renewal)
	case s.client == nil:
		s.retry.Fail(firstRetry, lastRefusalRetry)
		s.due = s.retry.Until()
	case mad.IsRefusal(err):
		s.retry.Fail(renewal, lastRefusalRetry)
		s.due = s.retry.Until()
		if !s.mayBeSubscribed { // Another program may have a use for the port's Reports.
			s.leave()
		}
	default:
		s.retry.Fail(firstRetry, renewal)
		s.due = s.retry.Until()
	}
	outcome := "subscribed to the SA's notices"
	if err != nil {
		outcome = "no notices from the SA, so changes show at the next sweep"
	}
	if outcome != s.outcome {
		s.outcome = outcome
		s.log.Info(outcome, zap.Error(err))
	}
}

// leave unsubscribes, or else the SA would log an error for each notice that it cannot deliver.
func (s *subscriber) leave() {
	if s.client == nil {
		return
	}
	if s.mayBeSubscribed {
		ctx, cancel := context.WithTimeout(context.Background(), farewell)
		defer cancel()
		// They go one at a time, since OpenSM at times fails to find a subscription when they come together.
		for _, trap := range traps {
			_, _ = s.client.Do(ctx, mad.Unsubscribe(trap)) // There is nothing more to be done about an SA that does not answer.
		}
	}
	_ = s.client.Close() // The device may already be gone.
	s.client, s.mayBeSubscribed = nil, false
}
