package fe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	membershipLife = 5 * time.Minute
	failureLife    = 10 * time.Second
)

// partitions answers for a fabric's partitions, which stand in for Omni-Path's
// virtual fabrics. Sweeps do not read them, so it has the collector ask the
// fabric, for one query at a time.
type partitions struct {
	admin   *analysis.Administrator
	subnet  Subnet
	limiter *rate.Limiter // of per-SL queries

	turn      *semaphore.Weighted // guards what follows
	keys      snapshot.PKeys
	failure   error
	expires   time.Time
	levels    map[uint16]uint8 // each partition's SL, as far as asked for
	baselines map[levelID][2]uint64
}

// levelID names one service level of one port.
type levelID struct {
	port  fabric.Place
	level uint8
}

// levelCounters are those that exist per service level.
var levelCounters = [2]struct {
	counter mad.Counter
	group   snapshot.Group
}{{mad.XmitData, snapshot.XmitLevels}, {mad.RcvData, snapshot.RcvLevels}}

// partitionCounters holds what a port has carried on a partition's service level.
type partitionCounters struct {
	analysis.PortCounters
	Name   string
	Level  uint8
	Shared bool // another of the port's partitions uses that level, or may
}

func newPartitions(admin *analysis.Administrator, subnet Subnet) *partitions {
	return &partitions{
		admin: admin, subnet: subnet, limiter: rate.NewLimiter(20, 20), turn: semaphore.NewWeighted(1), baselines: map[levelID][2]uint64{},
	}
}

// inTurn runs f with the membership up to date.
func (p *partitions) inTurn(ctx context.Context, f func() error) error {
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("%w: another query is still reading the partitions", analysis.ErrBusy)
	}
	defer p.turn.Release(1)
	if time.Now().After(p.expires) {
		p.keys, p.failure = p.subnet.ReadPKeys(ctx)
		p.levels, p.expires = map[uint16]uint8{}, time.Now().Add(membershipLife)
		if p.failure != nil {
			p.expires = time.Now().Add(failureLife)
		}
	}
	switch {
	case p.failure == nil:
		return f()
	case p.admin.Snapshot().Reachable:
		return fmt.Errorf("%w: %w", analysis.ErrNotAvailable, p.failure)
	default:
		return fmt.Errorf("%w: the collector is out of touch with the fabric: %w", analysis.ErrNotReady, p.failure)
	}
}

// inPartition is inTurn for one partition, by a name from list or by its P_Key.
func (p *partitions) inPartition(ctx context.Context, image *analysis.Image, name string, f func(uint16, *analysis.Selection) error) error {
	return p.inTurn(ctx, func() error {
		key, err := analysis.FindPartition(p.keys, name)
		if err != nil {
			return err
		}
		return f(key, image.Partition(p.keys, key))
	})
}

// list returns the partitions' names, and how many end ports could not be asked.
func (p *partitions) list(ctx context.Context, image *analysis.Image) (names []string, undecided int, err error) {
	err = p.inTurn(ctx, func() error {
		names, undecided = analysis.PartitionNames(p.keys), image.Partition(p.keys, mad.DefaultPartition).Undecided
		return nil
	})
	return names, undecided, err
}

func (p *partitions) members(ctx context.Context, image *analysis.Image, name string) (selection *analysis.Selection, err error) {
	err = p.inPartition(ctx, image, name, func(_ uint16, members *analysis.Selection) error {
		selection = members
		return nil
	})
	return selection, err
}

// counters reads a port's data counters for a partition's service level. They
// are read now and kept in no image, so there are no deltas.
func (p *partitions) counters(ctx context.Context, image *analysis.Image, name string, lid mad.LID, number uint8, kind analysis.Kind) (c *partitionCounters, err error) {
	if kind == analysis.Deltas || !image.Newest() {
		return nil, fmt.Errorf("%w: per-SL counters are read when asked for, so they have no deltas and no history", analysis.ErrNotAvailable)
	}
	err = p.inPartition(ctx, image, name, func(key uint16, members *analysis.Selection) error {
		slot, err := image.FindPort(lid, number)
		if err != nil {
			return err
		}
		c, err = p.readLevel(ctx, image, key, members, slot)
		if err == nil && kind == analysis.UserTotals {
			baseline := p.baselines[levelID{c.Port.Place(), c.Level}]
			for n, row := range levelCounters {
				c.Values[row.counter] = analysis.Since(baseline[n], c.Values[row.counter])
			}
		}
		return err
	})
	return c, err
}

// clear restarts the user's totals of counters, and leaves the hardware alone.
func (p *partitions) clear(ctx context.Context, image *analysis.Image, name string, lid mad.LID, number uint8, counters mad.CounterSet) error {
	return p.inPartition(ctx, image, name, func(key uint16, members *analysis.Selection) error {
		slots, err := image.FindPorts(lid, number)
		for _, slot := range slots {
			if number == mad.AllPorts && !members.Has(slot) {
				continue
			}
			c, err := p.readLevel(ctx, image, key, members, slot)
			if err != nil {
				return err
			}
			id := levelID{c.Port.Place(), c.Level}
			baseline := p.baselines[id]
			for n, row := range levelCounters {
				if counters.Has(row.counter) {
					baseline[n] = c.Values[row.counter]
				}
			}
			p.baselines[id] = baseline
		}
		return err
	})
}

func (p *partitions) readLevel(ctx context.Context, image *analysis.Image, key uint16, members *analysis.Selection, slot int32) (*partitionCounters, error) {
	port := image.Ports().At(slot)
	if !members.Has(slot) {
		return nil, fmt.Errorf("%w: LID %d port %d is not in partition %s", analysis.ErrNoPort, port.LID, port.Number, members.Name)
	}
	if err := p.limiter.Wait(ctx); err != nil {
		return nil, fmt.Errorf("%w: too many queries of per-SL counters", analysis.ErrBusy)
	}
	level, err := p.levelOf(ctx, image, key)
	if err != nil {
		return nil, fmt.Errorf("%w: the SA gives no path in partition %s, so its SL is unknown: %w", analysis.ErrNotAvailable, members.Name, err)
	}

	c := &partitionCounters{PortCounters: analysis.PortCounters{Port: port}, Name: members.Name, Level: level}
	sample := p.subnet.ReadLevels(ctx, port.Place())
	for _, row := range levelCounters {
		if !sample.Groups.Has(row.group) {
			return nil, fmt.Errorf("%w: LID %d has no per-SL counters, which are optional, or does not answer (partition %s uses SL %d)",
				analysis.ErrNotAvailable, port.LID, c.Name, level)
		}
		group := sample.Optional[row.group]
		c.Values[row.counter] = uint64(group.Values[level]) * mad.DataUnit
		if group.Full>>level&1 != 0 {
			c.Saturated |= 1 << row.counter
		} else {
			c.Valid |= 1 << row.counter
		}
	}
	if c.Valid == 0 {
		return nil, fmt.Errorf("%w: the 32-bit counters of SL %d are full; perfquery -X -r and -S -r clear them", analysis.ErrNotAvailable, level)
	}

	endPort := port.Place()
	if port.IsSwitch() {
		endPort = port.PeerPlace()
	}
	c.Shared = slices.ContainsFunc(p.keys[endPort], func(other uint16) bool {
		otherLevel, err := p.levelOf(ctx, image, other&^mad.FullMember)
		return other&^mad.FullMember != key && (err != nil || otherLevel == level)
	})
	return c, nil
}

func (p *partitions) levelOf(ctx context.Context, image *analysis.Image, key uint16) (uint8, error) {
	if level, found := p.levels[key]; found {
		return level, nil
	}
	for slot := range image.Ports().Len() {
		port := image.Ports().At(slot)
		if port == nil || !slices.Contains(p.keys[port.Place()], key|mad.FullMember) {
			continue
		}
		level, err := p.subnet.ServiceLevel(ctx, port.LID, key)
		if err == nil {
			p.levels[key] = level
		}
		return level, err
	}
	return 0, errors.New("it has no full member")
}
