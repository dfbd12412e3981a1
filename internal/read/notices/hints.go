package notices

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"pmdaib/internal/fabric"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// A switch's trap does not say which port has changed, so each of them costs a few
// SMPs. What a storm brings beyond these limits is left to the sweeps.
const (
	portsPerSecond, portsAtOnce = 128, 1024
	// A node that was looked at within lately cannot use up the second half of
	// portsAtOnce, so that one flapping link does not delay the news of another.
	lately = 10 * time.Second
	// gathering lets the traps of both ends of a cable share one look, and rest spaces out the looks.
	gathering, rest = 20 * time.Millisecond, 250 * time.Millisecond
	// mostWaiting bounds the notices that are remembered for the next look.
	mostWaiting = 4096
)

// hints turns notices into looks at the fabric.
type hints struct {
	collector Collector
	allowance *rate.Limiter
	lookedAt  map[mad.GUID]time.Time
	wake      pace.Signal

	mu      sync.Mutex
	waiting map[mad.Notice]bool
}

func newHints(collector Collector) *hints {
	return &hints{
		collector: collector, allowance: rate.NewLimiter(portsPerSecond, portsAtOnce), lookedAt: map[mad.GUID]time.Time{},
		wake: pace.NewSignal(), waiting: map[mad.Notice]bool{},
	}
}

func (h *hints) add(notice mad.Notice) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if (notice.LID != 0 || notice.Port != 0) && len(h.waiting) < mostWaiting {
		h.waiting[notice] = true
		h.wake.Send()
	}
}

func (h *hints) take() map[mad.Notice]bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	taken := h.waiting
	h.waiting = map[mad.Notice]bool{}
	return taken
}

func (h *hints) keepFollowing(ctx context.Context) {
	for h.wake.Wait(ctx, time.Time{}); ctx.Err() == nil; h.wake.Wait(ctx, time.Time{}) {
		pace.Sleep(ctx, gathering)
		f := h.collector.Snapshot()
		if nodes := h.afford(f.Discovery.Topology, nodesToldOf(f.Ports, h.take())); len(nodes) > 0 {
			h.collector.LookAt(nodes)
			pace.Sleep(ctx, rest)
		}
	}
}

// afford returns as many of some nodes as the allowance has room for.
func (h *hints) afford(topology *fabric.Topology, wanted map[mad.GUID]bool) (nodes []mad.GUID) {
	now := time.Now()
	maps.DeleteFunc(h.lookedAt, func(_ mad.GUID, at time.Time) bool { return now.Sub(at) > lately })
	for guid := range wanted {
		ports := 1
		switch {
		case topology == nil:
		case topology.Source == fabric.FromSA: // Any look takes its whole tables.
			ports = portsAtOnce
		case topology.Node(guid) != nil:
			ports = topology.Node(guid).PortCount()
		}
		_, repeats := h.lookedAt[guid]
		if (!repeats || h.allowance.TokensAt(now) >= portsAtOnce/2) && h.allowance.AllowN(now, ports) {
			h.lookedAt[guid], nodes = now, append(nodes, guid)
		}
	}
	return nodes
}

// nodesToldOf passes over what is known already, and over a port that it does not
// know: a new node's switch raises a trap too, and a virtual port is of no interest.
func nodesToldOf(ports *snapshot.Ports, notices map[mad.Notice]bool) map[mad.GUID]bool {
	nodes := map[mad.GUID]bool{}
	for slot := range ports.Len() {
		switch p := ports.At(slot); {
		case p == nil:
		case !p.Present:
			if p.Peer != nil && notices[mad.Notice{Trap: mad.TrapPortJoined, Port: p.GUID}] { // Only its neighbour leads to it.
				nodes[p.Peer.GUID] = true
			}
		case notices[mad.Notice{Trap: mad.TrapLinkChanged, LID: p.LID}], notices[mad.Notice{Trap: mad.TrapNodeChanged, LID: p.LID}],
			notices[mad.Notice{Trap: mad.TrapPortLeft, Port: p.GUID}],
			notices[mad.Notice{Trap: mad.TrapPortJoined, Port: p.GUID}] && p.State != mad.StateActive:
			nodes[p.Node.GUID] = true
		}
	}
	return nodes
}
