package fe

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"pmdaib/mad"
)

// The SA shares a process with the subnet manager, so all clients together get
// little of its time. A table with no filter costs it far more than one record.
const (
	saQueriesPerSecond = 50
	saBurst            = 200
	wholeTableCost     = 25
	saTimeout          = 10 * time.Second // for a whole table to arrive
)

// relay passes a query that changes nothing to the fabric's own SA. The only
// key that goes with it is the client's.
func (s *Server) relay(ctx context.Context, fabric *Fabric, request, reply *frame) error {
	if request.BaseVersion != 1 || request.ClassVersion != mad.ClassSA.Version() {
		return fmt.Errorf("%w: this fabric's SA takes only InfiniBand's format", mad.StatusBadVersion)
	}
	relayed := mad.SAGet(request.Attribute, request.ComponentMask, request.payload[:min(len(request.payload), mad.SADataSize)])
	relayed.SAKey = mad.Key(binary.BigEndian.Uint64(request.Key[:]))
	cost := 1
	relayed.Method = request.Method
	switch request.Method {
	case mad.MethodGet:
	case mad.MethodGetTable, mad.MethodGetTraceTable:
		relayed.Timeout, relayed.Tries = saTimeout, 2
		if request.ComponentMask&^mad.ByOptions == 0 {
			cost = wholeTableCost
		}
	default:
		return fmt.Errorf("%w: only queries are passed to the SA", mad.StatusUnsupportedMethod)
	}
	if err := s.saLimiter.WaitN(ctx, cost); err != nil {
		return errors.New("too many SA queries are waiting; try again")
	}
	answer, err := fabric.subnet.AskSA(ctx, relayed)
	if err != nil {
		return err
	}
	reply.payload, reply.Stride = answer.Data, uint16(answer.Stride/8)
	return nil
}
