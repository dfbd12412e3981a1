package port

import (
	"time"

	"pmdaib/mad"
)

// Node is what answers at one LID: a switch, or one port of an adapter or router.
type Node struct {
	// GUID is the port GUID, which a switch's ports share.
	GUID mad.GUID

	ports []*Port
	local bool

	// Where it is.
	lid      mad.LID
	route    mad.Route
	hasRoute bool

	// Who it is. The LID is trusted while identified is set and epoch is the poller's.
	identified   bool
	epoch        uint32
	currentEpoch *uint32 // the poller's
	info         mad.NodeInfo
	description  string
	describedAt  time.Time
	latency      time.Duration
	slow         bool // its own round trip held up the last round

	// What it can do. Counters are read only while counting is set.
	counting     bool
	capabilities mad.PMACapabilities
	sources      sources
	optional     optionalSupport
	portCaps     mad.PortCapabilities // of a discovered node
	sum          errorSum

	settling bool
	problem  error   // why the last attempt to reach it failed
	retry    backOff // of that attempt
	onlySA   bool    // discovery could not use SMPs either
	smpBan   backOff

	job jobRef // its place in the round being planned
}

// Info returns the node's NodeInfo, which is empty until it has answered.
func (n *Node) Info() *mad.NodeInfo { return &n.info }

// Description returns the node description if it was read at or after since.
func (n *Node) Description(since time.Time) (string, bool) {
	return n.description, !n.describedAt.IsZero() && !n.describedAt.Before(since)
}

// LID returns the node's LID, or 0 if it has not been confirmed.
func (n *Node) LID() mad.LID {
	if !n.identified || n.epoch != *n.currentEpoch {
		return 0
	}
	return n.lid
}

// Problem returns why the node's counters cannot be read, or nil.
func (n *Node) Problem() error { return n.problem }

// RefusesSMPs reports whether the node answers counter queries but not SMPs,
// as it does when it has an M_Key that we lack.
func (n *Node) RefusesSMPs() bool {
	return n.onlySA || !n.smpBan.until.IsZero() && n.smpBan.waiting(time.Now())
}

func (n *Node) isSwitch() bool { return n.info.Type() == mad.NodeSwitch }

// timeout returns the longest that any of its ports waits for a reply.
func (n *Node) timeout() time.Duration {
	var longest time.Duration
	for _, port := range n.ports {
		longest = max(longest, port.Timeout)
	}
	return longest
}

// patience returns how long a refresh waits for one of its replies, at most limit.
func (n *Node) patience(limit time.Duration) time.Duration {
	return min(limit, max(patience, min(2*n.latency, maxPatience)))
}

// backOff spaces out attempts that keep failing.
type backOff struct {
	delay time.Duration
	until time.Time
}

func (b *backOff) waiting(now time.Time) bool { return now.Before(b.until) }

// fail doubles the wait, between the two bounds.
func (b *backOff) fail(now time.Time, shortest, longest time.Duration) {
	b.delay = min(max(2*b.delay, shortest), longest)
	b.until = now.Add(b.delay)
}
