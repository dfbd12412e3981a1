package snapshot

import "pmdaib/internal/fabric"

// JudgesLink reports whether this is the end whose collector judges the errors of
// both, where two collectors share a cable. It is the adapter's if there is one, since
// the far end is then at a switch, and one query can show that none of its ports has new errors.
func (p *Port) JudgesLink() bool {
	switch {
	case p.Foreign:
		return false
	case p.Peer == nil:
		return true
	case p.IsSwitch() == (p.Peer.Role == fabric.Switch):
		return p.CountsLink
	default:
		return !p.IsSwitch()
	}
}
