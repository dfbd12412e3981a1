package diagnose

import (
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// losses is the links that are down, sorted by cause.
type losses struct {
	// cables holds one end of each link that is down while its switches are still there.
	cables []*snapshot.Port
	// switches holds, for each switch that has left the fabric, one end of each link that was lost with it.
	switches map[mad.GUID]map[string]*snapshot.Port
	// hidden holds the nodes behind the gaps of discovery.
	hidden map[mad.GUID]bool
	// miscabled holds the ports that a finding of that kind names.
	miscabled map[fabric.Place]bool
}

// findLosses leaves each to one collector: a switch that is gone to its own, and
// any other link to the one that counts it.
func (l *look) findLosses() *losses {
	if l.losses != nil {
		return l.losses
	}
	l.losses = &losses{switches: map[mad.GUID]map[string]*snapshot.Port{}, hidden: map[mad.GUID]bool{}, miscabled: map[fabric.Place]bool{}}
	for _, gap := range l.topology.Gaps {
		l.losses.hidden[gap.Behind.Node] = true
	}
	for _, mismatch := range l.Miscabling {
		for _, end := range mismatch.Ends {
			l.losses.miscabled[end.Place()] = l.losses.miscabled[end.Place()] || !mismatch.Missing
		}
	}
	var returning []mad.GUID
	for slot := range l.Ports.Len() {
		p := l.Ports.At(slot)
		switch {
		case p == nil || p.Cabled && !p.Down() || !p.Expected || p.Peer == nil:
		case l.usurperOf(p) != nil:
			if p.Down() && !p.Foreign && !l.isRecabled(p) {
				l.losses.cables = append(l.losses.cables, p)
			}
		case !p.Present:
			l.sortAbsent(p)
		case !p.Down():
			if l.isGone(p.Peer) { // Discovery has yet to follow a link that has just come up.
				returning = append(returning, p.Peer.GUID)
			}
		case l.isGone(p.Peer):
			l.addLostSwitch(p.Peer, p)
		case p.Peer.Role == fabric.Switch && !l.outlivedLink(p):
		case p.CountsLink, p.Foreign && l.excludes(p.Node):
			l.losses.cables = append(l.losses.cables, p)
		}
	}
	for _, guid := range returning {
		delete(l.losses.switches, guid)
	}
	return l.losses
}

// sortAbsent takes a port that has left the fabric, where no port that is still there can speak for it.
func (l *look) sortAbsent(p *snapshot.Port) {
	switch {
	case p.Down() && l.isGone(p.Node) && l.topology.Node(p.Peer.GUID) != nil:
		l.addLostSwitch(p.Node, p)
	case p.Silent && l.isGone(p.Peer) && l.excludes(p.Peer) && !l.hasLiveNeighbour(p.Peer):
		l.addLostSwitch(p.Peer, p)
	}
}

// hasLiveNeighbour reports whether a switch that is read, and is still there, had a link to one that is gone.
func (l *look) hasLiveNeighbour(lost *snapshot.Node) bool {
	if l.Baseline == nil || l.Baseline.Node(lost.GUID) == nil {
		return false
	}
	for port := range l.Baseline.Node(lost.GUID).LinkedPorts() {
		far := finding.EndOf(port.Peer, l.Discovery.Names)
		if far.Role == fabric.Switch && l.topology.Node(far.GUID) != nil && !l.Config.ExcludeNodes.Match(far.Role, far.Name, far.GUID) {
			return true
		}
	}
	return false
}

// addLostSwitch takes an excluded one too, since no collector is its own.
func (l *look) addLostSwitch(lost *snapshot.Node, p *snapshot.Port) {
	if !l.Config.Share.Owns(lost.GUID) && !l.excludes(lost) {
		return
	}
	if l.losses.switches[lost.GUID] == nil {
		l.losses.switches[lost.GUID] = map[string]*snapshot.Port{}
	}
	l.losses.switches[lost.GUID][linkID(finding.LinkDown, p)] = p
}

// usurperOf returns the other port that a port's last peer is cabled to now, or nil.
func (l *look) usurperOf(p *snapshot.Port) *fabric.Port {
	if far := l.topology.Port(p.PeerPlace()); far != nil && far.Peer != nil && far.Peer.Place() != p.Place() {
		return far.Peer
	}
	return nil
}

// isRecabled reports whether a port that has lost its peer to another is no
// loss: a cable has moved, or a device has been replaced.
func (l *look) isRecabled(p *snapshot.Port) bool {
	usurper := l.usurperOf(p).Node
	if !p.Present && p.IsSwitch() {
		return true
	}
	return l.losses.miscabled[p.Place()] || p.Peer.Role != fabric.Switch || usurper.GUID == p.Node.GUID ||
		!p.Present && fabric.HostName(l.Discovery.Names.Of(usurper)) == fabric.HostName(p.Node.Name)
}

func (l *look) isGone(node *snapshot.Node) bool {
	return node.Role == fabric.Switch && l.topology.Node(node.GUID) == nil && !l.losses.hidden[node.GUID]
}

// outlivedLink reports whether the switch at the far end is known not to have
// died with the link: it has itself said that it is down, or discovery has been there since.
func (l *look) outlivedLink(p *snapshot.Port) bool {
	far, seen := l.Ports.At(p.PeerSlot), l.topology.Port(p.Place())
	return far != nil && far.Down() && far.Physical != 0 && p.Physical != 0 || seen != nil && !seen.LinkUp()
}
