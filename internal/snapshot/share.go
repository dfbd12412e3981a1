package snapshot

import (
	"iter"
	"slices"

	"pmdaib/internal/fabric"
)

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

// excludes reports whether the config leaves a node out.
func (f *Fabric) excludes(node *Node) bool {
	return f.Config.ExcludeNodes.Match(node.Role, node.Name, node.GUID)
}

// JudgesCable reports whether this collector raises the findings of light and bit errors at a port, Foreign or not.
func (f *Fabric) JudgesCable(p *Port) bool {
	if p.Foreign {
		far := f.Ports.At(p.PeerSlot)
		return far != nil && far.JudgesLink() && !f.excludes(p.Node)
	}
	return !f.excludes(p.Node) && (p.JudgesLink() || f.Config.Share.Owns(p.Peer.GUID) || f.excludes(p.Peer))
}

// Diagnosed returns the slots of the ports whose diagnostics this collector reads:
// its own, and the far ends of the cables that it judges.
func (f *Fabric) Diagnosed() []int32 {
	slots := slices.Clip(f.Ports.Listed)
	for slot := range f.Ports.Len() {
		if p := f.Ports.At(slot); p != nil && p.Foreign && f.JudgesCable(p) {
			slots = append(slots, slot)
		}
	}
	return slots
}

// ComparesFirmware reports whether this collector compares that of the whole fabric, as the first of several does.
func (f *Fabric) ComparesFirmware() bool { return f.Config.Share.Index <= 1 }

// OthersDevices yields a cabled port of each device of another share whose firmware this collector compares.
func (f *Fabric) OthersDevices() iter.Seq[*fabric.Port] {
	return func(yield func(*fabric.Port) bool) {
		if !f.ComparesFirmware() || f.Discovery.Topology == nil {
			return
		}
		for _, node := range f.Discovery.Topology.Nodes {
			if f.Config.Share.Owns(node.GUID) || node.IsAggregationNode() || f.excludes(&Node{node.GUID, f.Discovery.Names.Of(node), node.Role()}) {
				continue
			}
			i := slices.IndexFunc(node.Ports, func(port fabric.Port) bool { return port.Peer != nil && port.LID.Assigned() })
			if i >= 0 && !yield(&node.Ports[i]) {
				return
			}
		}
	}
}
