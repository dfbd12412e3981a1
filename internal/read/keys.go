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
	// secondLook comes before those trials, since a node that was briefly silent looks the same.
	secondLook = 2 * time.Second
	// keyedInARow is how many nodes, with none answering in between, show that
	// the whole subnet has a key.
	keyedInARow = 8
)

// lastPMKeyTrial is shorter than lastKeyTrial, since nothing stands in for the counters meanwhile.
const lastPMKeyTrial = 15 * time.Minute

// ErrPMKey is the problem of a node that says that it can have a PM_Key, and ignores all other counter queries.
var ErrPMKey = errors.New("it describes its counters but does not give them, so it probably has a PM_Key that the config lacks")

var errKeyed = errors.New("it has an M_Key that the config does not give")

// subnetKeys spares the nodes of a keyed subnet from each being tried in turn.
type subnetKeys struct {
	inARow int
	keyed  pace.Backoff
}

// Only the SA can say whose a keyed node's readings are, and the whole subnet
// depends on the SA. So such questions are rationed, and a reading that goes
// without is dropped rather than believed.
const (
	// rationGap allows 200 questions a second, and up to rationSaved's worth of them at once.
	rationGap, rationSaved = 5 * time.Millisecond, 10 * time.Second
	// longestUnasked gives the nodes that come last in every round their turn too.
	longestUnasked = time.Minute
)

var errUnconfirmed = errors.New("the subnet manager has not said whose reading it is")

// ration holds the time by which the questions so far would have been asked, one rationGap apart.
type ration struct{ spentUntil instant }

// take reports whether one more question may be asked, and counts it if so.
func (r *ration) take(now instant) bool {
	if r.spentUntil-now >= rationSaved {
		return false
	}
	r.spentUntil = max(r.spentUntil, now) + rationGap
	return true
}

// isRationed leaves out what the background would not ask for again in time: a look at a link, or 32-bit traffic that is about to fill.
func (v *visit) isRationed() bool {
	cannotWait := v.round == nil && (v.readsIdentity() || v.sources().narrowTraffic())
	return v.noSMPs && !cannotWait && v.node.confirmed() && v.now()-v.node.confirmedAt < longestUnasked
}

// confirmOnRation is [visit.confirm] for a reading that can be done without. A pause of the SA costs
// only that reading too, or else every busy node would be reported as silent.
func (v *visit) confirmOnRation() error {
	if !v.ration().take(v.now()) {
		return errUnconfirmed
	}
	err := v.confirm()
	if errors.Is(err, errAskingSA) {
		return errUnconfirmed
	}
	return err
}

// isSASilent reports whether a visit has failed only because the SA did not answer.
func isSASilent(err error) bool { return errors.Is(err, errAskingSA) && errors.Is(err, mad.ErrTimeout) }

// sweepsWithoutSA spares a sweep a timeout for each busy node, which would hold up the readings that need no SA.
func (v *visit) sweepsWithoutSA() bool {
	return v.round != nil && !v.round.forClient() && v.collector != nil && v.collector.managers.Missing
}

// ration keeps fetches from using up what the sweeps and the background need.
func (v *visit) ration() *ration {
	if v.round.forClient() {
		return &v.fetchRation
	}
	return &v.ownRation
}

// refusesSMPs reports whether the node is to get no SMPs.
func (n *node) refusesSMPs() bool {
	p := n.poller
	return p.uplink == nil || !p.uplink.HasSMI || errors.Is(p.uplink.SMPFault(), mad.ErrNoSMI) || n.keyed.Failed() || p.keys.keyed.Failed() && !n.local
}

// hasPortKeys reports whether no SMP may be sent down a cable to see who is there, as each port has its own M_Key.
func (p *poller) hasPortKeys() bool {
	return p.uplink != nil && p.uplink.Keyring().VariesByPort(mad.ClassSMP)
}

// keyedForLong tells a key from a node that ignored SMPs while it was starting.
// A trial that is a minute late has waited for a minute of others that failed.
func (n *node) keyedForLong() bool {
	return n.keyed.Delay() > firstKeyTrial || n.awaitsTrial && n.keyed.Failed() && time.Since(n.keyed.Until()) > firstKeyTrial
}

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
		n.keyed.Fail(secondLook, secondLook)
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

// postpone makes the wait for a trial four times the last.
func postpone(wait *pace.Backoff, shortest, longest time.Duration) {
	wait.Fail(shortest, longest)
	wait.Fail(shortest, longest)
}

// tryKey has the node sent one SMP, if the wait for it or for the whole subnet is over. A trial that fails holds its place
// until it times out. So they go one at a time and apart from the visits, or many at once would stall the sweeps and the clears.
func (n *node) tryKey() {
	switch p := n.poller; {
	case n.local: // All other SMPs may depend on it.
		n.makeTrial()
	case !n.awaitsTrial && n.trialIsDue():
		n.awaitsTrial, p.trials = true, append(p.trials, n)
		if len(p.trials) == 1 {
			p.start(p.makeTrials)
		}
	}
}

// makeTrials leaves a node in the queue during its trial, which shows that this goroutine is running.
func (p *poller) makeTrials() {
	for ; len(p.trials) > 0 && p.ctx.Err() == nil; p.trials = p.trials[1:] {
		n := p.trials[0]
		n.makeTrial()
		n.awaitsTrial = false
		n.schedule()
	}
}

func (n *node) trialWait() *pace.Backoff {
	if n.local || n.keyed.Failed() {
		return &n.keyed
	}
	return &n.poller.keys.keyed
}

func (n *node) trialIsDue() bool {
	return n.trialWait().Due() && n.poller.nodes[n.guid] == n && n.reachable() && (n.state != silent || errors.Is(n.problem, errAskingSA))
}

// makeTrial lengthens the wait only if it sends the SMP, since a longer wait stands for a trial that has failed.
func (n *node) makeTrial() {
	if !n.trialIsDue() {
		return
	}
	if wait := n.trialWait(); wait.Delay() == secondLook {
		wait.Fail(firstKeyTrial, lastKeyTrial)
	} else {
		postpone(wait, firstKeyTrial, lastKeyTrial)
	}
	request := mad.SMPGet(n.lid, mad.AttrNodeInfo, 0)
	if n.local {
		request = mad.DirectedGet("", mad.AttrNodeInfo, 0)
	}
	request.To = n.guid
	if n.poller.answers(n.poller.uplink, request) {
		n.acceptedSMP()
	}
}

// followKeys reads the files of each port's keys, if they have changed.
func (m *Monitor) followKeys() {
	hasNewMKey, hasNewPMKey := m.portKeys.Ring.Watch(mad.ClassSMP), m.portKeys.Ring.Watch(mad.ClassPMA)
	changed := m.portKeys.Follow(m.config.PortKeyFiles)
	problems := errors.Join(m.portKeys.Problems()...)
	if problems != nil && problems.Error() != m.keyProblems {
		m.options.Log.Error("keys not read", zap.Error(problems))
	}
	m.keyProblems = errorText(problems)
	if changed {
		m.options.Log.Info("the ports have new keys")
		for _, u := range m.uplinks {
			m.locked(func() { u.keysChanged(hasNewMKey, hasNewPMKey) })
		}
	}
}

// keysChanged gives a fresh trial to the nodes that have a new key. The files
// change whenever a host joins, and any other node would only raise more traps.
func (p *poller) keysChanged(hasNewMKey, hasNewPMKey func(mad.GUID) bool) {
	anyNewMKey := hasNewMKey(0)
	for _, n := range p.nodes {
		if hasNewMKey(n.guid) {
			anyNewMKey = true
			n.keyed.Reset()
		}
		if hasNewPMKey(n.guid) {
			n.retry.Reset()
			if n.local {
				p.uncounted.hasten()
			}
		}
		n.schedule()
	}
	if !anyNewMKey {
		return
	}
	p.keys = subnetKeys{}
	if p.collector != nil {
		p.collector.discovery.hidden.Reset()
		p.collector.rediscoverAll()
	}
}

// whySilent tells a node that has just described its counters, and yet gives none, from a dead one.
func (v *visit) whySilent() error {
	if v.newCapabilities && v.capabilities.mask.Has(mad.PMAHasKey) && !v.answered {
		return ErrPMKey
	}
	return mad.ErrTimeout
}
