package read

import (
	"slices"

	"pmdaib/internal/device/host"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// A local port's counters come from sysfs while MADs cannot read them: its device
// will not open, or it answers no counter query, as a limited member of the default
// partition does not. The kernel reads the same hardware, so the totals carry on.

// narrowInSysfs holds the counters of an InfiniBand port that the kernel takes from PortCounters.
const narrowInSysfs = mad.NarrowCounters &^ mad.TrafficCounters

// cannotAsk reports whether a polled local port is known to give no counters by MAD.
func (p *hostPort) cannotAsk() bool {
	poller := p.state.node.poller
	return poller.uplink == nil || poller.uncounted.trial.Failed()
}

// needsFiles reports whether a fetch that began at a time is to read a polled local
// port's counters from sysfs. It does not wait for the verdict on the first query.
func (p *hostPort) needsFiles(since instant) bool {
	subnet, totals := p.state.node.poller.subnet, &p.state.totals
	isUndecided := !totals.byMAD() && (subnet.at == 0 || subnet.up) && totals.readSince(since) == 0
	return p.cannotAsk() || isUndecided
}

func (m *Monitor) noteSources() {
	for _, p := range m.ports {
		if p.Local != nil && p.polled() {
			p.ByMAD = !p.cannotAsk() && !p.state.totals.fromFiles
		}
	}
}

// readUnpolledLinks reads those that no background visit will, so that their loss can be known.
func (m *Monitor) readUnpolledLinks() {
	ports := slices.DeleteFunc(slices.Clone(m.ports), func(p *hostPort) bool { return p.Local == nil || p.polled() && !p.cannotAsk() })
	m.readSysfs(ports, snapshot.Needs{Update: snapshot.PortInfo})
	for _, p := range ports {
		m.takeSysfsLink(p)
	}
}

func wantStatus(status *host.Status) {
	for _, value := range []interface{ Want() }{
		status.State, status.PhysicalState, status.Link, status.GID, status.LID,
		status.SMLID, status.LMC, status.Capabilities, status.ActiveMTU,
	} {
		value.Want()
	}
}

// takeSysfsLink records a local port's link as last read from sysfs, and
// reports whether that is known. A port that is down has no rate, whatever it claims.
func (m *Monitor) takeSysfsLink(p *hostPort) bool {
	state, known := p.Local.State.Get()
	if !known {
		return false
	}
	physical, _ := p.Local.PhysicalState.Get()
	var link mad.Link
	if state > mad.StateDown {
		link, _ = p.Local.Link.Get()
	}
	before := p.state.Port
	p.state.setLink(state, physical, link)
	if p.state.Port != before {
		m.unsaved.Send()
	}
	return true
}

// readSysfs reads some ports, and all else that has been wanted.
func (m *Monitor) readSysfs(ports []*hostPort, needs snapshot.Needs) {
	for _, p := range ports {
		if needs.Update&snapshot.PortInfo != 0 {
			wantStatus(&p.Local.Status)
		}
		for counter := range needs.Counters.All() {
			p.Local.Counter(counter).Want()
		}
	}
	since := m.now()
	m.unlocked(m.source.Read)
	for _, p := range ports {
		// A reply to a MAD may have overtaken the files.
		if needs.Counters != 0 && (!p.polled() || p.needsFiles(since)) {
			m.addSysfsCounters(p, needs.Counters)
		}
	}
}

func (m *Monitor) addSysfsCounters(p *hostPort, counters mad.CounterSet) {
	var (
		values          [mad.NumCounters]uint64
		have, saturated mad.CounterSet
	)
	for counter := range counters.All() {
		reading, ok := p.Local.Counter(counter).Get()
		if ok {
			values[counter] = reading.Value
			have |= 1 << counter
		}
		if reading.Saturated {
			saturated |= 1 << counter
		}
	}
	state := p.state
	defer m.saveIfMoved(state, state.totals.mark(nil))
	downed, waits := state.totals.total(mad.LinkDowned), state.totals.hardware(mad.XmitWait)
	state.totals.inBytes = !p.polled()
	var narrow mad.CounterSet
	if p.polled() {
		narrow = narrowInSysfs
	}
	cleared := state.totals.addFiles(values, have, narrow, saturated, m.now())
	if cleared != 0 {
		m.work.ClearsSeen++
		state.noteWaitClear(cleared, waits)
	}
	if !have.Has(mad.LinkDowned) || saturated.Has(mad.LinkDowned) {
		return
	}
	if state.totals.hasDowned {
		state.countDowned(state.totals.total(mad.LinkDowned) - downed)
	}
	state.totals.hasDowned, state.saved = true, nil
	if state.totals.total(mad.LinkDowned) != downed {
		m.unsaved.Send()
	}
}
