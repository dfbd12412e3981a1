package read

import (
	"cmp"
	"errors"
	"fmt"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

var (
	errOtherNode = errors.New("another node has its LID")
	errUnknown   = errors.New("the subnet manager does not know this port GUID")
	// errAskingSA says nothing of the node itself.
	errAskingSA = errors.New("asking the subnet manager who has its LID")
)

func (v *visit) locateIfLost() error {
	if v.lid != 0 {
		return nil
	}
	return v.locate()
}

// locate finds the node's LID: by directed route where one is known, since that
// needs no SM, and else from the SA.
func (v *visit) locate() error {
	n := v.node
	lid, err := mad.LID(0), mad.ErrNoLID
	if v.local {
		lid, err = v.localLID()
	} else if n.hasRoute && !v.noSMPs {
		lid, err = v.lidByRoute(n.route)
	}
	if err != nil && n.isLookedUp() && !v.local {
		lid, err = v.lidFromSA()
	}
	if err == nil && !lid.Assigned() {
		err = mad.ErrNoSM
	}
	if err == nil {
		v.aim(lid)
		n.locate(lid)
	}
	return err
}

func (v *visit) lidByRoute(route mad.Route) (mad.LID, error) {
	reply, err := v.ask(mad.DirectedGet(route, mad.AttrNodeInfo, 0))
	if err != nil {
		return 0, err
	}
	if (*mad.NodeInfo)(reply.Data).PortGUID() != v.node.guid {
		return 0, mad.ErrNoLID
	}
	// Modifier 0 is port 0 of a switch, and the port that answers of an adapter.
	reply, err = v.ask(mad.DirectedGet(route, mad.AttrPortInfo, 0))
	if err != nil {
		return 0, err
	}
	return (*mad.PortInfo)(reply.Data).LID(), nil
}

func (v *visit) lidFromSA() (mad.LID, error) {
	reply, err := v.ask(mad.NodeByPortGUID(v.node.guid))
	if errors.Is(err, mad.StatusNoRecords) {
		return 0, errUnknown
	}
	if err != nil {
		return 0, fmt.Errorf("asking the subnet manager for its LID: %w", err)
	}
	lid := (*mad.NodeRecord)(reply.Data).LID()
	v.learnLevel(lid)
	return lid, nil
}

// localLID asks the local port, or else the kernel, what it knows of the subnet.
func (v *visit) localLID() (mad.LID, error) {
	v.queries = v.queries[:0]
	v.planUplink()
	if err := v.exchange(); err != nil {
		return 0, err
	}
	return v.takeUplink(), nil
}

// takeUplink passes on what the exchange has learnt of the local port, and returns its LID.
func (v *visit) takeUplink() mad.LID {
	info := &v.uplinkItem.info
	view := subnetView{at: v.uplinkItem.infoAt, lid: info.Port.LID(), sm: info.Port.SMLID(), lmc: info.Port.LMC(), up: info.Port.State() >= mad.StateArmed}
	if view.at == 0 {
		v.unlocked(func() {
			view.lid, _ = v.uplink.Subnet.Address()
			view.sm, _ = v.uplink.Subnet.Manager()
			view.lmc = v.uplink.Subnet.LMC()
		})
		view.at, view.up = v.now(), view.lid.Assigned()
	}
	if v.poller.uplink == v.uplink {
		v.seeSubnet(view)
		v.commitUplink()
	}
	if errors.Is(v.smpFailure, mad.ErrTimeout) {
		if v.ignoredSMP(view.lid, v.smpFailure) != nil {
			// It answers nothing, so the kernel's view serves until a trial SMP gets through.
			v.noSMPs = true
			v.node.keyed.Fail(firstRetry, firstRetry)
		}
		v.smpFailure = nil
	}
	return view.lid
}

// identify asks for the GUID before the counters too, if no discovery has described the node
// or its LID is in doubt. That LID may be another node's, and have come back by the time of the later question.
func (v *visit) identify() error {
	n := v.node
	if v.local && v.nodeType == 0 && !v.noSMPs { // Its counters can be read without knowing its kind, so a failure is no error.
		if reply, err := v.ask(mad.DirectedGet("", mad.AttrNodeInfo, 0)); err == nil {
			v.kind = kindIn((*mad.NodeInfo)(reply.Data))
		}
	}
	isNew, isDoubted := v.nodeType == 0 && !v.local, n.confirmedAt != 0 && !n.confirmed()
	if !isNew && !isDoubted {
		return nil
	}
	// A hung node must not hold one of the few places for SMPs. The local port is asked without a LID, and may have a new one.
	if isDoubted && !v.local && v.readsCounters() {
		if _, err := v.askCapabilities(); err != nil {
			return err
		}
	}
	if err := v.confirm(); err != nil {
		return err
	}
	if isNew {
		v.kind = kindIn(v.info)
	}
	v.confirmedAt, v.info = 0, nil
	return nil
}

// confirm makes sure that the node is the one at the visit's LID.
func (v *visit) confirm() (err error) {
	asked, isThere := v.now(), false
	if v.local {
		var lid mad.LID
		lid, err = v.localLID()
		isThere = lid == v.lid
	} else {
		v.info, err = v.whoIsThere()
		isThere = err == nil && v.info.PortGUID() == v.node.guid
	}
	if !isThere {
		return cmp.Or(err, errOtherNode)
	}
	v.confirmedAt = asked
	return nil
}

// whoIsThere returns the NodeInfo of whoever has the visit's LID.
func (v *visit) whoIsThere() (_ *mad.NodeInfo, err error) {
	if !v.round.forClient() { // A fetch is small, and must not queue behind a sweep.
		v.unlocked(func() { err = v.confirming.Acquire(v.ctx, 1) })
		if err != nil {
			return nil, err
		}
		defer v.confirming.Release(1)
		v.noSMPs = v.node.refusesSMPs()
	}
	if !v.noSMPs {
		reply, err := v.ask(mad.SMPGet(v.lid, mad.AttrNodeInfo, 0))
		if err == nil {
			v.node.acceptedSMP()
			return (*mad.NodeInfo)(reply.Data), nil
		}
		if err := v.ignoredSMP(v.lid, err); err != nil {
			return nil, err
		}
	}
	if v.sweepsWithoutSA() {
		return nil, errUnconfirmed
	}
	reply, err := v.ask(mad.NodeByLID(v.lid))
	if errors.Is(err, mad.StatusNoRecords) {
		return nil, errOtherNode
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errAskingSA, err)
	}
	return (*mad.NodeRecord)(reply.Data).Info(), nil
}

func (v *visit) readsCounters() bool {
	return v.wanted&(snapshot.PerfData|snapshot.OptionalData) != 0 && (!v.local || !v.uncounted.trial.Failed())
}

// readCapabilities learns what the node's performance agent offers.
func (v *visit) readCapabilities() error {
	if v.capabilities != nil || !v.readsCounters() {
		return nil
	}
	mask, err := v.askCapabilities()
	if err != nil {
		return err
	}
	if v.local && v.uplink.UnadvertisedXmitWait {
		mask |= mad.PMAXmitWait
	}
	v.capabilities, v.newCapabilities = &capabilities{mask: mask, sources: sourcesOf(mask)}, true
	return nil
}

func (v *visit) askCapabilities() (mad.PMACapabilities, error) {
	reply, err := v.ask(mad.PMAGet(v.lid, mad.AttrClassPortInfo, 0))
	if err != nil {
		v.uplink.Subnet.DoubtPKeys() // No node answers after the SM has moved the P_Key.
		return 0, fmt.Errorf("asking for its counters' capabilities: %w", err)
	}
	return mad.ParsePMACapabilities(reply.Data), nil
}
