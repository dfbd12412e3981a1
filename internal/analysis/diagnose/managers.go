package diagnose

import (
	"fmt"
	"slices"
	"time"

	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// maxManagers bounds how many are remembered. A subnet has a few.
const maxManagers = 256

// managers is what is remembered of the subnet managers, by port GUID.
type managers struct {
	master mad.GUID
	known  []mad.GUID
}

// sightManagers leaves them to the first of several collectors.
func sightManagers(l *look) {
	if l.Config.Share.Index > 1 || !l.Managers.Asked {
		return
	}
	if l.Managers.Missing {
		l.sightMissingManager()
		return
	}
	m, masters := &l.tracker.managers, slices.DeleteFunc(slices.Clone(l.Managers.Listed), func(sm snapshot.ListedManager) bool { return !sm.IsMaster })
	if len(masters) > 1 {
		l.sightRivals(masters)
	}
	if l.Manager.Known && l.Manager.GUID != m.master {
		if m.master != 0 {
			l.sightNewMaster(m.master, l.Manager.GUID)
		}
		m.master = l.Manager.GUID
	}
	// Those of the first day are taken to be meant, as a standby usually is.
	isFirstList := len(m.known) == 0
	for _, sm := range l.Managers.Listed {
		if slices.Contains(m.known, sm.GUID) || len(m.known) == maxManagers {
			continue
		}
		m.known = append(m.known, sm.GUID)
		if !isFirstList && !sm.IsMaster {
			l.sightNewStandby(sm)
		}
	}
}

// managersUnknown holds after a restart, until the subnet manager has been asked.
func managersUnknown(l *look, _ *finding.Finding) bool { return !l.Managers.Asked }

// managerEnd names the port with a GUID, which stands for its node if that is unknown.
func (l *look) managerEnd(guid mad.GUID) finding.End {
	for port := range l.topology.LinkedPorts() {
		if port.GUID == guid {
			return finding.EndOf(port, l.Discovery.Names).Node()
		}
	}
	for _, p := range l.ports() {
		if p.GUID == guid {
			return l.end(p.Node, 0)
		}
	}
	return finding.End{GUID: guid}
}

func (l *look) sightManager(what string, patience time.Duration, describe func() finding.Finding) {
	l.sight(finding.SubnetManager, fmt.Sprintf("%s/%s", finding.SubnetManager, what), patience, describe)
}

func (l *look) sightMissingManager() {
	l.sightManager("missing", l.outlastLosses(0), func() finding.Finding {
		f := finding.Finding{
			Severity: finding.Critical, Text: "No subnet manager answers.",
			Evidence: []finding.Figure{figure("lid", int(l.Manager.LID), "no reply comes from its LID, %d", l.Manager.LID)},
			Advice:   "Start it. Until then, no link that comes up is activated, and no route avoids one that fails.",
		}
		if !l.Manager.LID.Assigned() {
			f.Evidence[0].Text = "none has configured the collector's port"
		}
		if last := l.tracker.managers.master; last != 0 {
			f.Ends = []finding.End{l.managerEnd(last)}
			f.Text = fmt.Sprintf("No subnet manager answers. The last one ran on %v.", f.Ends[0])
		}
		return f
	})
}

func (l *look) sightRivals(masters []snapshot.ListedManager) {
	l.sightManager("rivals", 0, func() finding.Finding {
		f := finding.Finding{
			Severity: finding.Critical, Text: fmt.Sprintf("%d subnet managers each claim to be the master.", len(masters)),
			Advice: "Stop all but one. They do not yield to each other if their SM_Keys differ.",
		}
		for _, sm := range masters[:min(len(masters), maxManagers)] {
			f.Ends = append(f.Ends, l.managerEnd(sm.GUID))
			f.Evidence = append(f.Evidence, figure("priority", int(sm.Priority), "one on %v has priority %d", l.managerEnd(sm.GUID), sm.Priority))
		}
		return f
	})
}

func (l *look) sightNewMaster(before, now mad.GUID) {
	l.sightManager("changed", 0, func() finding.Finding {
		ends := []finding.End{l.managerEnd(now), l.managerEnd(before)}
		return finding.Finding{
			Severity: finding.Warning, Seen: l.Now, Ends: ends, Text: fmt.Sprintf("The master subnet manager has moved from %v to %v.", ends[1], ends[0]),
			Evidence: []finding.Figure{figure("lid", int(l.Manager.LID), "the new one has LID %d", l.Manager.LID)},
			Advice:   "If that was not planned, find out why the old one stopped, and check that the new one has the same routing and partitions.",
		}
	})
}

func (l *look) sightNewStandby(sm snapshot.ListedManager) {
	l.sightManager("new/"+sm.GUID.String(), 0, func() finding.Finding {
		end := l.managerEnd(sm.GUID)
		return finding.Finding{
			Severity: finding.Warning, Seen: l.Now, Ends: []finding.End{end}, Text: fmt.Sprintf("A further subnet manager has started, on %v.", end),
			Evidence: []finding.Figure{figure("priority", int(sm.Priority), "it stands by with priority %d", sm.Priority)},
			Advice:   "Stop it unless it is meant as a standby. It takes over with its own settings if the master stops.",
		}
	})
}
