package analysis

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"pmdaib/mad"
)

const (
	membershipLife = 5 * time.Minute
	failureLife    = 10 * time.Second
	// A node that ignores an SMP may be guarded by an M_Key, and then each one raises a trap.
	silenceLife = time.Hour
	// After so many silent nodes and no answer, the whole fabric is taken to be guarded.
	maxSilentAtFirst = 8

	keysPerBlock   = 32
	keyRecordSize  = 72
	keyRecordTable = 8 // where the block starts in a PKeyTableRecord
)

// Partitions answers for a fabric's partitions, which stand in for Omni-Path's
// virtual fabrics. Sweeps do not read them: it asks the fabric when it is
// asked, for one query at a time.
type Partitions struct {
	client  func() *mad.Client
	limiter *rate.Limiter // of per-SL queries

	turn        *semaphore.Weighted // guards what follows
	keys        map[portID][]uint16 // of each end port that could be read
	failure     error
	expires     time.Time
	silentUntil map[portID]time.Time
	levels      map[uint16]uint8 // each partition's SL, as far as asked for
	noLevels    map[mad.GUID]bool
	baselines   map[levelID][2]uint64
}

// NewPartitions returns a reader that asks through client, which returns nil
// while the local port is not open.
func NewPartitions(client func() *mad.Client) *Partitions {
	return &Partitions{
		client: client, limiter: rate.NewLimiter(20, 20), turn: semaphore.NewWeighted(1),
		silentUntil: map[portID]time.Time{}, baselines: map[levelID][2]uint64{},
	}
}

// List returns the partitions' names, Default first, and how many end ports
// could not be asked.
func (p *Partitions) List(ctx context.Context, image *Image) (names []string, undecided int, err error) {
	if err := p.begin(ctx, image); err != nil {
		return nil, 0, err
	}
	defer p.turn.Release(1)
	return p.names(), p.selection(image, mad.DefaultPartition).Undecided, nil
}

// Select returns a partition's end ports, and the switch ports that they are
// cabled to. The name is one from List, or a P_Key.
func (p *Partitions) Select(ctx context.Context, image *Image, name string) (*Selection, error) {
	if err := p.begin(ctx, image); err != nil {
		return nil, err
	}
	defer p.turn.Release(1)
	key, err := p.find(name)
	if err != nil {
		return nil, err
	}
	return p.selection(image, key), nil
}

// begin takes the turn, unless it fails, with the membership up to date.
func (p *Partitions) begin(ctx context.Context, image *Image) error {
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("%w: another query is still reading the partitions", ErrBusy)
	}
	if time.Now().After(p.expires) {
		p.keys, p.failure = p.read(ctx, image.topology)
		p.levels, p.noLevels = map[uint16]uint8{}, map[mad.GUID]bool{}
		p.expires = time.Now().Add(membershipLife)
		if p.failure != nil {
			p.expires = time.Now().Add(failureLife)
		}
	}
	err := p.failure
	if err != nil {
		p.turn.Release(1)
	}
	return err
}

func (p *Partitions) names() []string {
	seen := map[uint16]bool{}
	for _, keys := range p.keys {
		for _, key := range keys {
			seen[key&^mad.FullMember] = true
		}
	}
	var names []string
	for _, key := range slices.Sorted(maps.Keys(seen)) {
		if key == mad.DefaultPartition {
			names = slices.Insert(names, 0, mad.PartitionName(key))
		} else {
			names = append(names, mad.PartitionName(key))
		}
	}
	return names
}

func (p *Partitions) find(name string) (uint16, error) {
	key, err := strconv.ParseUint(name, 0, 16)
	if strings.EqualFold(name, mad.PartitionName(mad.DefaultPartition)) {
		key, err = mad.DefaultPartition, nil
	}
	key &^= mad.FullMember
	if names := p.names(); err != nil || !slices.Contains(names, mad.PartitionName(uint16(key))) {
		return 0, fmt.Errorf("%w: %q; there are %s", ErrNoPartition, name, strings.Join(names, ", "))
	}
	return uint16(key), nil
}

func isEndPort(port *Port) bool { return port != nil && port.Type != mad.NodeSwitch && !port.Down }

func holds(keys []uint16, key uint16) bool {
	return slices.Contains(keys, key) || slices.Contains(keys, key|mad.FullMember)
}

func (p *Partitions) selection(image *Image, key uint16) *Selection {
	t := image.topology
	s := &Selection{Name: mad.PartitionName(key), topology: t, has: make([]bool, t.ends)}
	for _, l := range t.links {
		for _, ends := range [...]link{l, {l.far, l.near}} {
			port, peer := t.port(ends.near), t.port(ends.far)
			if !isEndPort(port) {
				continue
			}
			switch keys, known := p.keys[port.id()]; {
			case !known:
				s.Undecided++
			case holds(keys, key):
				s.has[ends.near] = true
				s.has[ends.far] = s.has[ends.far] || peer != nil && peer.Type == mad.NodeSwitch
			}
		}
	}
	return s
}

func (p *Partitions) read(ctx context.Context, t *topology) (map[portID][]uint16, error) {
	client := p.client()
	if client == nil {
		return nil, fmt.Errorf("%w: the collector's port is not open", ErrNotReady)
	}
	var ports []*Port
	for _, index := range t.byAddress {
		if port := t.port(index); isEndPort(port) && port.LID.Assigned() {
			ports = append(ports, port)
		}
	}
	keys, saErr := keysFromSA(ctx, client, ports)
	if saErr == nil {
		return keys, nil
	}
	keys, err := p.keysFromPorts(ctx, client, ports)
	if err != nil {
		return nil, fmt.Errorf("%w: no P_Key tables from the SA (%w) or from the ports (%w)", ErrNotAvailable, saErr, err)
	}
	return keys, nil
}

func appendKeys(keys []uint16, block []byte) []uint16 {
	for entry := range slices.Chunk(block[:2*keysPerBlock], 2) {
		if key := binary.BigEndian.Uint16(entry); key&^mad.FullMember != 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

// keysFromSA costs one query, but OpenSM refuses it to a client without its key.
func keysFromSA(ctx context.Context, client *mad.Client, ports []*Port) (map[portID][]uint16, error) {
	request := mad.SAGetTable(mad.AttrPKeyTableRecord, 0, nil)
	request.Tries, request.Timeout = 1, 3*time.Second
	reply, err := client.Do(ctx, request)
	if err != nil {
		return nil, err
	}
	byLID := map[mad.LID][]uint16{}
	for record := range reply.Records(keyRecordSize) {
		lid := mad.LID(mad.RecordLID.Get(record))
		byLID[lid] = appendKeys(byLID[lid], record[keyRecordTable:])
	}
	keys := map[portID][]uint16{}
	for _, port := range ports {
		if held, found := byLID[port.LID]; found {
			keys[port.id()] = held
		}
	}
	if len(keys) == 0 {
		return nil, mad.StatusNoRecords
	}
	return keys, nil
}

// keysFromPorts asks a few ports first, so that a guarded fabric is left alone.
func (p *Partitions) keysFromPorts(ctx context.Context, client *mad.Client, ports []*Port) (map[portID][]uint16, error) {
	now := time.Now()
	maps.DeleteFunc(p.silentUntil, func(_ portID, until time.Time) bool { return now.After(until) })
	willing := slices.DeleteFunc(slices.Clone(ports), func(port *Port) bool { return !p.silentUntil[port.id()].IsZero() })

	// The first few are spread over the fabric, lest one dead rack decide for all.
	first := min(maxSilentAtFirst, len(willing))
	for n := range first {
		spread := n * len(willing) / first
		willing[n], willing[spread] = willing[spread], willing[n]
	}
	keys := map[portID][]uint16{}
	for _, part := range [...][]*Port{willing[:first], willing[first:]} {
		batch := client.NewBatch()
		for _, port := range part {
			p.askForKeys(batch, port, keys)
		}
		if err := batch.Wait(ctx); err != nil {
			return nil, err
		}
		if len(keys) == 0 {
			for _, port := range willing {
				p.silentUntil[port.id()] = now.Add(silenceLife)
			}
			return nil, errors.New("none answers SMPs, so they are left alone for an hour; is an M_Key set?")
		}
	}
	return keys, nil
}

// askForKeys adds a port to keys once its whole table has come. NodeInfo gives
// the table's size, and shows that the LID is still this port's.
func (p *Partitions) askForKeys(batch *mad.Batch, port *Port, keys map[portID][]uint16) {
	request := mad.SMPGet(port.LID, mad.AttrNodeInfo, 0)
	request.Tries = 2
	batch.Go(request, func(reply *mad.Reply, err error) {
		if errors.Is(err, mad.ErrTimeout) {
			p.silentUntil[port.id()] = time.Now().Add(silenceLife)
		}
		if err != nil || mad.GUID(mad.NodeGUID.Get(reply.Data)) != port.GUID {
			return
		}
		blocks := (int(mad.NodePartitionCap.Get(reply.Data)) + keysPerBlock - 1) / keysPerBlock
		var held []uint16
		missing := blocks
		for block := range blocks {
			batch.Go(mad.SMPGet(port.LID, mad.AttrPKeyTable, uint32(block)), func(reply *mad.Reply, err error) {
				if err != nil {
					return
				}
				held = appendKeys(held, reply.Data)
				if missing--; missing == 0 {
					keys[port.id()] = held
				}
			})
		}
	})
}
