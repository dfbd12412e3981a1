// Package partitions finds out which ports of a fabric are in which partitions,
// for the queries that ask. Sweeps have no need of that.
package partitions

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"pmdaib/internal/read"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	keysPerBlock   = 32
	keyRecordSize  = 72
	keyRecordTable = 8 // where the block starts in a PKeyTableRecord
)

// Reader reads the partitions of a collector's fabric.
type Reader struct{ *read.Collector }

// AskSA passes a request to the subnet administrator.
func (r Reader) AskSA(ctx context.Context, request mad.Request) (*mad.Reply, error) {
	return r.Ask(ctx, request)
}

// ReadPKeys asks for the P_Key table of every end port. Sweeps do not read them.
func (r Reader) ReadPKeys(ctx context.Context) (snapshot.PKeys, error) {
	var ports []*snapshot.Port
	all := r.Snapshot().Ports
	for slot := range all.Len() {
		if port := all.At(slot); port != nil && !port.IsSwitch() && port.Live() && port.LID.Assigned() {
			ports = append(ports, port)
		}
	}
	keys, saErr := r.keysFromSA(ctx, ports)
	if saErr == nil {
		return keys, nil
	}
	keys, err := r.keysFromPorts(ctx, ports)
	if err != nil {
		return nil, fmt.Errorf("no P_Key tables from the SA (%w) or from the ports (%w)", saErr, err)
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
func (r Reader) keysFromSA(ctx context.Context, ports []*snapshot.Port) (snapshot.PKeys, error) {
	request := mad.SAGetTable(mad.AttrPKeyTableRecord, 0, nil)
	request.Tries, request.Timeout = 1, 3*time.Second
	reply, err := r.AskSA(ctx, request)
	if err != nil {
		return nil, err
	}
	byLID := map[mad.LID][]uint16{}
	for record := range reply.Records(keyRecordSize) {
		lid := mad.LID(mad.RecordLID.Get(record))
		byLID[lid] = appendKeys(byLID[lid], record[keyRecordTable:])
	}
	keys := snapshot.PKeys{}
	for _, port := range ports {
		if held, found := byLID[port.LID]; found {
			keys[port.Place()] = held
		}
	}
	if len(keys) == 0 {
		return nil, mad.StatusNoRecords
	}
	return keys, nil
}

// keysFromPorts leaves out the nodes that are silent or keyed.
func (r Reader) keysFromPorts(ctx context.Context, ports []*snapshot.Port) (snapshot.PKeys, error) {
	var (
		asking errgroup.Group
		mu     sync.Mutex
	)
	keys := snapshot.PKeys{}
	asking.SetLimit(mad.DefaultSMPsInFlight / 2) // The other places stay free for sweeps and fetches.
	for _, port := range ports {
		asking.Go(func() error {
			if held, ok := r.keysOf(ctx, port); ok {
				mu.Lock()
				defer mu.Unlock()
				keys[port.Place()] = held
			}
			return ctx.Err()
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return nil, errors.New("none answers SMPs; is an M_Key set?")
	}
	return keys, nil
}

func (r Reader) keysOf(ctx context.Context, port *snapshot.Port) (held []uint16, ok bool) {
	if ctx.Err() != nil {
		return nil, false
	}
	info := r.Identify(port) // It gives the table's size.
	if info == nil {
		return nil, false
	}
	for block := range (uint32(info.Get(mad.NodePartitionCap)) + keysPerBlock - 1) / keysPerBlock {
		request := mad.SMPGet(port.LID, mad.AttrPKeyTable, block)
		request.To = port.GUID
		reply, err := r.Ask(ctx, request)
		if err != nil {
			return nil, false
		}
		held = appendKeys(held, reply.Data)
	}
	return held, true
}

// ServiceLevel asks the SA for the SL of a path from a full member of a partition to itself.
func (r Reader) ServiceLevel(ctx context.Context, member mad.LID, key uint16) (uint8, error) {
	reply, err := r.AskSA(ctx, mad.PathBetween(member, member, key|mad.FullMember))
	if err != nil {
		return 0, err
	}
	return uint8(mad.PathSL.Get(reply.Data)), nil
}
