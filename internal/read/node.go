package read

import (
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// identity is how far a node is known to be at its LID. Only the methods in this
// file change it.
//
//	            a LID is found          its GUID comes from that LID
//	unlocated ─────────────────▶ located ───────────────────────▶ confirmed
//	  ▲  │                        │    ▲      every LID is in doubt │ ▲ │ │
//	  │  │                        │    └────────────────────────────┘ │ │ │
//	  │  └───── no reply ─────────┤       a retry is answered         │ │ │
//	  │                           ▼   ┌───────────────────────────────┘ │ │
//	  │                          silent ◀────────── no reply ───────────┘ │
//	  └───────────────── another GUID comes from its LID ─────────────────┘
//
// Counters are read from a located node too, but join the totals only once it
// is confirmed. Fetches and sweeps pass a silent node by. Apart from all that, a
// node may seem to want a key; see keys.go.
type identity uint8

const (
	unlocated identity = iota
	located
	confirmed
	silent
)

// Waits between attempts to reach a silent node.
const firstRetry, lastRetry = 250 * time.Millisecond, 30 * time.Second

// node is what answers at one LID: a switch, or one port of an adapter or router.
type node struct {
	poller *poller
	guid   mad.GUID // the port GUID, which a switch's ports share
	ports  []*port
	local  bool // it is the poller's own port

	state       identity
	lid         mad.LID
	confirmedAt instant
	levelUntil  instant      // when the service level of its path is in doubt
	problem     error        // why it is silent
	retry       pace.Backoff // of a silent node
	excused     bool         // it has not been tried since its link came back
	keyed       pace.Backoff // failed while it seems to want an M_Key
	awaitsTrial bool         // it is among its poller's trials
	// route is a directed one to the node, if hasRoute is set.
	route    mad.Route
	hasRoute bool

	kind
	portCapabilities mad.PortCapabilities
	// capabilities is nil until it has been asked. It and support are replaced, never changed.
	capabilities *capabilities
	support      *support
	sum          *errorSum
	name         string
	namedAt      instant

	// roundTrips holds the shortest round trip of each of its last two visits.
	roundTrips [2]time.Duration
	slow       bool
	tickQuery  tickQuery
	// overdue says what a visit that a fetch gave up on is still reading.
	overdue snapshot.Update
	// sweeping says that a sweep's visit is under way.
	sweeping bool
	// clearing is closed when the clear under way ends, and is nil without one.
	clearing chan struct{}
	background
}

// kind is what a node's NodeInfo says that it is. It is zero until then.
type kind struct {
	nodeGUID    mad.GUID
	nodeType    mad.NodeType
	mayRunFDR10 bool
	// sumLacksErrors is set for SwitchX, which leaves symbol errors out of the sum over its ports.
	sumLacksErrors bool
	// familyTick is what is published of the chip, if it is of a knownFamily.
	familyTick  mad.Tick
	knownFamily bool
}

func kindIn(info *mad.NodeInfo) kind {
	const switchX = 0xc738
	device := uint16(info.Get(mad.NodeDeviceID))
	tick, known := mad.FamilyTick(device)
	return kind{info.GUID(), info.Type(), info.MayRunFDR10(), device == switchX, tick, known}
}

func (k *kind) isSwitch() bool { return k.nodeType == mad.NodeSwitch }

// capabilities is what a node's performance agent offers.
type capabilities struct {
	mask    mad.PMACapabilities
	sources sources
}

func (n *node) confirmed() bool { return n.state == confirmed }

// isLookedUp reports whether the node finds its own LID, from the SA if need be.
// The others are left to discovery, which is kinder to the SA after a change of all LIDs.
func (n *node) isLookedUp() bool {
	return n.local || slices.ContainsFunc(n.ports, func(p *port) bool { return p.is(watched | neighbour) })
}

// roundTrip is the lesser of two, so that one stall of this machine makes no node look slow.
func (n *node) roundTrip() time.Duration {
	if n.roundTrips[1] == 0 {
		return n.roundTrips[0]
	}
	return min(n.roundTrips[0], n.roundTrips[1])
}

// judgeSpeed records whether the node is much slower than the typical one.
func (n *node) judgeSpeed() {
	slow := n.roundTrip() > slowBeyond(n.poller.typical)
	if slow && !n.slow {
		n.poller.log.Warn("node answers slowly, so fetches may go without its traffic", zap.Stringer("guid", n.guid), zap.Duration("round_trip", n.roundTrip()))
	}
	n.slow = slow
}

// reachable reports whether the local link lets MADs get to the node.
func (n *node) reachable() bool {
	p := n.poller
	return p.uplink != nil && (n.local || p.subnet.up || p.subnet.at == 0)
}

func (n *node) forgetCapabilities() {
	n.capabilities, n.support, n.sum, n.tickQuery = nil, nil, nil, tickQuery{}
}

// locate records the LID at which the node is said to be.
func (n *node) locate(lid mad.LID) {
	if lid == n.lid && n.state != unlocated {
		return
	}
	if n.lid != 0 && n.lid != lid {
		n.lose()
	}
	if n.lid != lid {
		n.trustLevel()
	}
	n.lid = lid
	for _, port := range n.ports {
		port.LID = lid
	}
	if n.state != silent {
		n.state = located
	}
}

// confirm records that the node's GUID came from its LID.
func (n *node) confirm(at instant) {
	if n.state == silent {
		n.poller.log.Info("node answers again", zap.Stringer("guid", n.guid))
		n.changed()
	}
	if n.state != confirmed && n.confirmedAt != 0 { // The end of the first sweep publishes the first confirmations.
		n.poller.changed()
	}
	n.state, n.confirmedAt, n.problem, n.excused = confirmed, at, nil, false
}

// unconfirm has the node asked for its GUID at its next visit.
func (n *node) unconfirm() {
	if n.state == confirmed {
		n.state = located
	}
}

// lose records that the node is not at its LID. If it was known to be there,
// nobody else's LID can be trusted either.
func (n *node) lose() {
	if n.state == confirmed {
		n.poller.doubtLIDs("a LID has changed hands")
	}
	if n.state != silent {
		n.state = unlocated
	}
	n.forgetCapabilities() // They, too, may have come from whoever has the LID now.
	for _, port := range n.ports {
		port.mayBeForeign = true
	}
}

// silence leaves the node to the background until it answers again.
func (n *node) silence(cause error) {
	wasSilent := n.state == silent && !n.excused
	n.state, n.problem, n.excused = silent, cause, false
	n.forgetCapabilities()          // It may come back with new firmware.
	if errors.Is(cause, ErrPMKey) { // Each try may raise a trap.
		n.retry.Fail(firstRetry, lastPMKeyTrial)
	} else {
		n.retry.Fail(firstRetry, lastRetry)
	}
	if !n.local && !errors.Is(cause, errAskingSA) {
		n.keyed.Reset() // Discovery avoids a keyed node, and so would never find its new LID.
	}
	if !wasSilent {
		n.poller.log.Warn("no counters from node", zap.Stringer("guid", n.guid), zap.Error(cause))
		n.changed()
	}
	n.schedule()
}

// excuse has a silent node whose link has come back tried at once, and not counted as silent until then.
func (n *node) excuse() {
	if n.state == silent {
		n.excused = true
		n.retry.Reset()
		n.stopTimer()
	}
}

// changed follows the node's falling silent or coming back, either of which may
// mean that its cables have changed.
func (n *node) changed() {
	for _, port := range n.ports {
		if port.watch != nil && n.state == silent {
			port.watch.cable.doubt()
		}
	}
	if c := n.poller.collector; c != nil {
		c.nodeChanged(n)
	}
	n.poller.changed()
}
