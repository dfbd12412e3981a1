package read

import (
	"cmp"
	"errors"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/pace"
	"pmdaib/mad"
)

// A node with an M_Key that we lack answers counter queries, but ignores SMPs
// and raises a trap for each. Such a node is keyed: it gets no SMPs, and the SA
// is asked about it instead. Only a trial in the background, ever more rarely,
// can end that.
//
//	accepts SMPs ── answers counter queries around an SMP that it ignores ──▶ keyed
//	      ▲                                                                    │
//	      └──────────────────── a trial SMP is answered ───────────────────────┘
const (
	firstKeyTrial, lastKeyTrial = time.Minute, 24 * time.Hour
	// keyedInARow is how many nodes, with none answering in between, show that
	// the whole subnet has a key.
	keyedInARow = 8
)

var errKeyed = errors.New("it has an M_Key that the config does not give")

// subnetKeys spares the nodes of a keyed subnet from each being tried in turn.
type subnetKeys struct {
	inARow int
	keyed  pace.Backoff
}

// refusesSMPs reports whether the node is to get no SMPs.
func (n *node) refusesSMPs() bool {
	p := n.poller
	return p.uplink == nil || !p.uplink.HasSMI || errors.Is(p.uplink.SMPFault(), mad.ErrNoSMI) || n.keyed.Failed() || p.keys.keyed.Failed() && !n.local
}

// keyedForLong tells a key from a node that ignored SMPs while it was starting.
func (n *node) keyedForLong() bool { return n.keyed.Delay() > firstKeyTrial }

// likelyCause says why SMPs go unanswered.
func likelyCause(uplink *attach.Conn) zap.Field {
	return zap.NamedError("likely_cause", cmp.Or(uplink.SMPFault(), errKeyed))
}

// ignoredSMP follows an SMP that got no reply. It returns nil if the node has
// turned out to be keyed, so that the SA can be asked instead.
func (v *visit) ignoredSMP(lid mad.LID, cause error) error {
	if !errors.Is(cause, mad.ErrTimeout) {
		return cause
	}
	if _, err := v.ask(mad.PMAGet(lid, mad.AttrClassPortInfo, 0)); err != nil {
		return err
	}
	v.noSMPs = true
	if n := v.node; !n.keyed.Failed() {
		v.log.Warn("node answers counter queries but not SMPs, so it gets no more of those", zap.Stringer("guid", n.guid), likelyCause(v.uplink))
		n.keyed.Fail(firstKeyTrial, lastKeyTrial)
		n.schedule()
		v.keys.inARow++
		if v.keys.inARow == keyedInARow {
			v.keys.keyed.Fail(firstKeyTrial, lastKeyTrial)
		}
	}
	return nil
}

func (n *node) acceptedSMP() {
	if n.keyed.Failed() {
		n.keyed.Reset()
		n.changed()
	}
	if !n.local {
		n.poller.keys = subnetKeys{}
	}
}

// postponeKeyTrial makes the waits 1, 4, 16 and 64 minutes, and so on.
func postponeKeyTrial(wait *pace.Backoff) {
	wait.Fail(firstKeyTrial, lastKeyTrial)
	wait.Fail(firstKeyTrial, lastKeyTrial)
}

// tryKey sends the node one SMP, if the wait for it or for the whole subnet is over.
func (n *node) tryKey() {
	p, wait, request := n.poller, &n.keyed, mad.SMPGet(n.lid, mad.AttrNodeInfo, 0)
	if n.local {
		request = mad.DirectedGet("", mad.AttrNodeInfo, 0)
	} else if !wait.Failed() {
		wait = &p.keys.keyed
	}
	if wait.Due() && n.reachable() && n.state != silent {
		postponeKeyTrial(wait)
		if p.answers(p.uplink, request) {
			n.acceptedSMP()
		}
	}
}
