package notices

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"pmdaib/internal/fabric"
	"pmdaib/internal/pace"
	"pmdaib/mad"
)

// A switch's trap does not say which port has changed, so each of them costs an
// SMP. What a storm brings beyond these limits is left to the sweeps.
const (
	linksPerSecond, linksAtOnce = 256, 1024
	// A node that was looked at within lately cannot use up the second half of
	// linksAtOnce, so that one flapping link does not delay the news of another.
	lately = 10 * time.Second
	// rest gathers a burst of notices into one look.
	rest = 250 * time.Millisecond
	// mostWaiting bounds the subjects that are remembered for the next look.
	mostWaiting = 4096
)

// subject is a notice without its trap, so that it counts once however often it is told of.
type subject struct {
	lid  mad.LID
	port mad.GUID
}

// hints turns notices into looks at the fabric.
type hints struct {
	collector Collector
	allowance *rate.Limiter
	lookedAt  map[mad.GUID]time.Time
	wake      pace.Signal

	mu sync.Mutex
	// waiting says of each subject whether a link of its has changed.
	waiting map[subject]bool
}

func newHints(collector Collector) *hints {
	return &hints{
		collector: collector, allowance: rate.NewLimiter(linksPerSecond, linksAtOnce), lookedAt: map[mad.GUID]time.Time{},
		wake: pace.NewSignal(), waiting: map[subject]bool{},
	}
}

func (h *hints) add(notice mad.Notice) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if about := (subject{notice.LID, notice.Port}); about != (subject{}) && len(h.waiting) < mostWaiting {
		h.waiting[about] = h.waiting[about] || notice.Trap != mad.TrapNodeChanged
		h.wake.Send()
	}
}

func (h *hints) take() map[subject]bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	taken := h.waiting
	h.waiting = map[subject]bool{}
	return taken
}

func (h *hints) keepFollowing(ctx context.Context) {
	for h.wake.Wait(ctx, time.Time{}); ctx.Err() == nil; h.wake.Wait(ctx, time.Time{}) {
		now := time.Now()
		maps.DeleteFunc(h.lookedAt, func(_ mad.GUID, at time.Time) bool { return now.Sub(at) > lately })
		for node, links := range h.resolve(h.take()) {
			_, repeats := h.lookedAt[node]
			if repeats && h.allowance.TokensAt(now) < linksAtOnce/2 || !h.allowance.AllowN(now, max(1, len(links))) {
				continue
			}
			h.lookedAt[node] = now
			h.collector.LookAt(node, links)
		}
		pace.Sleep(ctx, rest)
	}
}

// resolve returns the nodes that were told of, each with the switch ports that
// show the state of its links. It passes over a subject that it does not know:
// a new node's switch raises a trap too, and a virtual port is of no interest.
func (h *hints) resolve(subjects map[subject]bool) map[mad.GUID][]fabric.Place {
	nodes, ports := map[mad.GUID][]fabric.Place{}, h.collector.Snapshot().Ports
	for slot := range ports.Len() {
		port := ports.At(slot)
		if port == nil {
			continue
		}
		linkByLID, byLID := subjects[subject{lid: port.LID}]
		linkByGUID, byGUID := subjects[subject{port: port.GUID}]
		if !byLID && !byGUID {
			continue
		}
		links := nodes[port.Node.GUID]
		switch {
		case linkByLID && port.IsSwitch():
			links = append(links, port.Place())
		case linkByGUID && port.Peer != nil: // It may have left, and only the far end can then answer.
			links = append(links, port.PeerPlace())
		}
		nodes[port.Node.GUID] = links
	}
	return nodes
}
