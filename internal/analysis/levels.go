package analysis

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"pmdaib/mad"
)

// levelID names one service level of one port.
type levelID struct {
	port  portID
	level uint8
}

// levelCounters are those that exist per service level.
var levelCounters = [2]mad.Counter{mad.XmitData, mad.RcvData}

// PartitionCounters holds what a port has carried on a partition's service level.
type PartitionCounters struct {
	PortCounters
	Name   string
	Level  uint8
	Shared bool // another of the port's partitions uses that level, or may
}

// Counters reads a port's data counters for a partition's service level. They
// are read now and kept in no image, so there are no Deltas.
func (p *Partitions) Counters(ctx context.Context, image *Image, name string, lid mad.LID, number uint8, kind Kind) (*PartitionCounters, error) {
	if kind == Deltas || !image.newest {
		return nil, fmt.Errorf("%w: per-SL counters are read when asked for, so they have no deltas and no history", ErrNotAvailable)
	}
	if err := p.begin(ctx, image); err != nil {
		return nil, err
	}
	defer p.turn.Release(1)
	c, err := p.readLevel(ctx, image, name, lid, number)
	if err == nil && kind == UserTotals {
		baseline := p.baselines[levelID{c.Port.id(), c.Level}]
		for n, counter := range levelCounters {
			c.Values[counter] = since(baseline[n], c.Values[counter])
		}
	}
	return c, err
}

// Clear restarts the UserTotals of Counters, and leaves the hardware alone.
func (p *Partitions) Clear(ctx context.Context, image *Image, name string, lid mad.LID, number uint8, counters mad.CounterSet) error {
	if err := p.begin(ctx, image); err != nil {
		return err
	}
	defer p.turn.Release(1)
	key, err := p.find(name)
	if err != nil {
		return err
	}
	ports, err := image.findPorts(lid, number)
	if err != nil {
		return err
	}
	members := p.selection(image, key)
	for _, index := range ports {
		if number == mad.AllPorts && !members.has[index] {
			continue
		}
		c, err := p.readLevel(ctx, image, name, lid, image.topology.port(index).Number)
		if err != nil {
			return err
		}
		id := levelID{c.Port.id(), c.Level}
		baseline := p.baselines[id]
		for n, counter := range levelCounters {
			if counters.Has(counter) {
				baseline[n] = c.Values[counter]
			}
		}
		p.baselines[id] = baseline
	}
	return nil
}

func (p *Partitions) readLevel(ctx context.Context, image *Image, name string, lid mad.LID, number uint8) (*PartitionCounters, error) {
	key, err := p.find(name)
	if err != nil {
		return nil, err
	}
	index, err := image.findPort(lid, number)
	if err != nil {
		return nil, err
	}
	if !p.selection(image, key).has[index] {
		return nil, fmt.Errorf("%w: LID %d port %d is not in partition %s", ErrNoPort, lid, number, mad.PartitionName(key))
	}
	client := p.client()
	if client == nil {
		return nil, fmt.Errorf("%w: the collector's port is not open", ErrNotReady)
	}
	if err := p.limiter.Wait(ctx); err != nil {
		return nil, fmt.Errorf("%w: too many queries of per-SL counters", ErrBusy)
	}

	c := &PartitionCounters{Name: mad.PartitionName(key)}
	c.Port = image.topology.port(index)
	if c.Level, err = p.levelOf(ctx, client, image.topology, key); err != nil {
		return nil, fmt.Errorf("%w: the SA gives no path in partition %s, so its SL is unknown: %w", ErrNotAvailable, c.Name, err)
	}
	replies, err := p.readAllLevels(ctx, client, c.Port)
	if err != nil {
		return nil, fmt.Errorf("%w (partition %s uses SL %d)", err, c.Name, c.Level)
	}
	field := mad.XmitDataSL.Fields[c.Level] // both attributes have one layout
	for n, counter := range levelCounters {
		value := field.Get(replies[n])
		c.Values[counter] = value * mad.DataUnit
		if value == field.Max() {
			c.Saturated |= 1 << counter
		} else {
			c.Valid |= 1 << counter
		}
	}
	if c.Valid == 0 {
		return nil, fmt.Errorf("%w: the 32-bit counters of SL %d are full; perfquery -X -r and -S -r clear them", ErrNotAvailable, c.Level)
	}

	endPort := c.Port
	if endPort.Type == mad.NodeSwitch {
		endPort = image.topology.port(endPort.Peer)
	}
	c.Shared = slices.ContainsFunc(p.keys[endPort.id()], func(other uint16) bool {
		if other &^= mad.FullMember; other == key {
			return false
		}
		level, err := p.levelOf(ctx, client, image.topology, other)
		return err != nil || level == c.Level
	})
	return c, nil
}

// attrUnassigned is a performance attribute that no device has.
const attrUnassigned mad.Attribute = 0x00FE

// readAllLevels returns the attributes that hold levelCounters. No capability
// bit announces them, and the mlx5 driver answers every attribute that it does
// not know with PortCounters. So a node is believed only if it refuses something.
func (p *Partitions) readAllLevels(ctx context.Context, client *mad.Client, port *Port) (replies [2][]byte, err error) {
	lacking := fmt.Errorf("%w: LID %d has no per-SL counters, which are optional", ErrNotAvailable, port.LID)
	if p.noLevels[port.GUID] {
		return replies, lacking
	}
	for n, layout := range [...]*mad.Layout{mad.XmitDataSL, mad.RcvDataSL} {
		reply, err := client.Do(ctx, layout.Get(port.LID, port.Number))
		if status := mad.Status(0); errors.As(err, &status) && status.Unsupported() {
			p.noLevels[port.GUID] = true
			return replies, lacking
		}
		if err != nil {
			return replies, fmt.Errorf("%w: LID %d gave no per-SL counters, which are optional: %w", ErrNotAvailable, port.LID, err)
		}
		replies[n] = reply.Data
	}
	if _, err := client.Do(ctx, mad.PMAGet(port.LID, attrUnassigned, port.Number)); err == nil {
		p.noLevels[port.GUID] = true
		return replies, lacking
	}
	return replies, nil
}

// Fields of a PathRecord, and their bits in the component mask.
var (
	pathDestination = mad.Field{Offset: 320, Width: 16}
	pathSource      = mad.Field{Offset: 336, Width: 16}
	pathPKey        = mad.Field{Offset: 400, Width: 16}
	pathLevel       = mad.Field{Offset: 428, Width: 4}
)

const (
	pathRecordSize    = 64
	pathByLIDsAndPKey = 1<<4 | 1<<5 | 1<<13
)

// levelOf asks the SA for the SL of a path from a full member to itself.
func (p *Partitions) levelOf(ctx context.Context, client *mad.Client, t *topology, key uint16) (uint8, error) {
	if level, found := p.levels[key]; found {
		return level, nil
	}
	member := slices.IndexFunc(t.byAddress, func(index int32) bool {
		return slices.Contains(p.keys[t.port(index).id()], key|mad.FullMember)
	})
	if member < 0 {
		return 0, errors.New("it has no full member")
	}
	lid := uint64(t.port(t.byAddress[member]).LID)
	template := make([]byte, pathRecordSize)
	pathSource.Set(template, lid)
	pathDestination.Set(template, lid)
	pathPKey.Set(template, uint64(key|mad.FullMember))
	reply, err := client.Do(ctx, mad.SAGet(mad.AttrPathRecord, pathByLIDsAndPKey, template))
	if err != nil {
		return 0, err
	}
	p.levels[key] = uint8(pathLevel.Get(reply.Data))
	return p.levels[key], nil
}
