package monitor

import (
	"context"
	"time"

	"pmdaib/internal/port"
	"pmdaib/mad"
)

// fetchPace confirms up to 32 GUIDs with every fetch. They travel beside the
// counter queries, so a short config gets them all confirmed at no cost in time.
var fetchPace = port.Pace{Settle: 400 * time.Millisecond, SpotChecks: 32}

// maxAging is 1% of the shortest interval at which rates are promised.
const maxAging = 10 * time.Millisecond

// Needs is what a fetch reads of its ports.
type Needs struct {
	Update port.Update
	// Counters narrows down Update for sysfs, where each one is a file to read.
	Counters mad.CounterSet
}

// Refresh reads the ports, and with them any sysfs values that have been wanted.
// The counters come last, so that nothing slow can age them.
func (m *Monitor) Refresh(ctx context.Context, ports []*Port, needs Needs) {
	since := time.Now()
	for _, p := range ports {
		if !p.ByMAD() && needs.Update&port.PortInfo != 0 {
			p.wantStatus()
		}
	}
	m.ReadFiles()
	sysfsStart := time.Now()
	m.readSysfsCounters(ports, needs.Counters)

	madStart := time.Now()
	if groups := m.group(ports, needs.Update); len(groups) > 0 {
		port.RefreshTogether(ctx, groups, fetchPace)
	}
	if needs.Update&port.PortInfo != 0 {
		m.fillStatusFromSysfs(ports, since)
	}
	// A straggler has aged the files by more than reading them again ages the rest.
	if time.Since(madStart) > max(maxAging, 2*madStart.Sub(sysfsStart)) && ctx.Err() == nil {
		m.readSysfsCounters(ports, needs.Counters)
	}
}

func (m *Monitor) group(ports []*Port, want port.Update) []port.Group {
	if want == 0 {
		return nil
	}
	for i := range m.groups {
		m.groups[i].Targets = m.groups[i].Targets[:0]
	}
	used := 0
	for _, p := range ports {
		if !p.ByMAD() {
			continue
		}
		i := 0
		for i < used && m.groups[i].Poller != p.poller {
			i++
		}
		if i == used {
			if used++; used > len(m.groups) {
				m.groups = append(m.groups, port.Group{})
			}
			m.groups[i].Poller = p.poller
		}
		target := port.Target{Port: p.State, Want: want}
		if p.Local != nil {
			target.Want &^= port.Name // sysfs has it
		}
		m.groups[i].Targets = append(m.groups[i].Targets, target)
	}
	return m.groups[:used]
}

func (p *Port) wantStatus() {
	status := &p.Local.Status
	for _, value := range []interface{ Want() }{
		status.State, status.PhysicalState, status.Link, status.GID, status.LID,
		status.SMLID, status.LMC, status.Capabilities, status.ActiveMTU,
	} {
		value.Want()
	}
}

// fillStatusFromSysfs takes the link of each local port that has no PortInfo,
// because it takes no MADs, ignored the SMP or is planarized.
func (m *Monitor) fillStatusFromSysfs(ports []*Port, since time.Time) {
	var lacking []*Port
	m.State.Lock()
	for _, p := range ports {
		if p.Local != nil && p.State.Info(since) == nil {
			if lacking = append(lacking, p); p.ByMAD() {
				p.wantStatus()
			}
		}
	}
	m.State.Unlock()
	if len(lacking) == 0 {
		return
	}
	m.ReadFiles()

	m.State.Lock()
	defer m.State.Unlock()
	for _, p := range lacking {
		if link, up, known := p.SysfsLink(); known {
			p.State.SetLink(up, link, time.Now())
		}
	}
}

// SysfsLink returns a local port's link as last read from sysfs. A port that is
// down has the zero Link, whatever rate it claims.
func (p *Port) SysfsLink() (link mad.Link, up, known bool) {
	state, known := p.Local.State.Get()
	if up = known && state > mad.StateDown; up {
		link, _ = p.Local.Link.Get()
	}
	return link, up, known
}

func (m *Monitor) readSysfsCounters(ports []*Port, counters mad.CounterSet) {
	var read []*Port
	for _, p := range ports {
		if counters != 0 && m.readsSysfs(p) {
			read = append(read, p)
			for counter := range counters.All() {
				p.Local.Counter(counter).Want()
			}
		}
	}
	if len(read) == 0 {
		return
	}
	m.ReadFiles()

	now := time.Now()
	m.State.Lock()
	defer m.State.Unlock()
	for _, p := range read {
		var (
			values          [mad.NumCounters]uint64
			have, saturated mad.CounterSet
		)
		for counter := range counters.All() {
			if reading, ok := p.Local.Counter(counter).Get(); ok {
				values[counter] = reading.Value
				if have |= 1 << counter; reading.Saturated {
					saturated |= 1 << counter
				}
			}
		}
		if p.State.Observe(&values, have, saturated, now) {
			m.Policy.ClearsSeen.Add(1)
		}
	}
}

func (m *Monitor) readsSysfs(p *Port) bool {
	return !p.ByMAD() && m.sources[idOf(p.Local, p.Via)].sysfs != nil
}
