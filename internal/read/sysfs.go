package read

import (
	"pmdaib/internal/device/host"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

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
	m.unlocked(m.source.Read)
	for _, p := range ports {
		if !p.waiting && needs.Counters != 0 {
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
	downed := state.totals.total(mad.LinkDowned)
	if state.totals.addFiles(&values, have, saturated, m.now()) != 0 {
		m.work.ClearsSeen++
	}
	if !have.Has(mad.LinkDowned) || saturated.Has(mad.LinkDowned) {
		return
	}
	if state.watch.hasDowned {
		state.countDowned(state.totals.total(mad.LinkDowned) - downed)
	}
	state.watch.hasDowned, state.saved = true, nil
	if state.totals.total(mad.LinkDowned) != downed {
		m.unsaved.Send()
	}
}
