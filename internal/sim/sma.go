package sim

import (
	"encoding/binary"
	"time"

	"pmdaib/mad"
)

const (
	subnetPrefix = 0xfe80 << 48
	revision     = 0xa0
	mtu4096      = 5
	fourVLs      = 3
)

// follow walks a directed route and fills in its way back. It returns the port
// by which the SMP enters its last node, or nil if it does not get there.
func follow(from *Port, smp *[mad.Size]byte) *Port {
	hops := int(mad.SMPHopCount.Get(smp[:]))
	if hops > mad.MaxHops || mad.SMPSourceLID.Get(smp[:]) != uint64(mad.PermissiveLID) {
		return nil
	}
	at := from
	for hop := 1; hop <= hops; hop++ {
		node := at.Node
		exit := node.Port(int(smp[mad.RouteOffset+hop]))
		forwards := node.IsSwitch() && (hop == 1 || node.silence == Answers)
		if exit == nil || !exit.linkUp() || !forwards && (hop > 1 || exit != from) {
			return nil
		}
		at = exit.peer
		smp[mad.RouteOffset+mad.MaxHops+1+hop] = at.Number
	}
	return at
}

// entrance returns the port by which a packet routed by LID comes in.
func (p *Port) entrance(from *Port) *Port {
	if p.Node.IsSwitch() && p != from {
		for port := range p.Node.linked() {
			return port
		}
	}
	return p
}

// answerSMP writes the reply's attribute. It reports false for a wrong M_Key.
func (p *Port) answerSMP(header mad.Header, smp *[mad.Size]byte) (mad.Status, bool) {
	node := p.Node
	if node.protected && mad.Key(mad.SMPKey.Get(smp[:])) != node.mKey {
		node.violations++
		return 0, false
	}
	if header.Method != mad.MethodGet {
		return mad.StatusUnsupportedMethod, true
	}

	data := (*[mad.SMPDataSize]byte)(smp[mad.DataOffset:])
	clear(data[:])
	switch attribute := header.Attribute; {
	case attribute == mad.AttrNodeDescription:
		copy(data[:], node.name)
	case attribute == mad.AttrNodeInfo:
		*data = p.nodeInfo()
	case attribute == mad.AttrSwitchInfo && node.IsSwitch():
		*data = node.switchInfo()
	case node.IsSwitch() && (attribute == mad.AttrLinearForwardingTable || attribute == mad.AttrVendorGeneralInfo || attribute == mad.AttrAdaptiveRoutingInfo):
		return node.answerAboutRoutes(header, data), true
	case attribute == mad.AttrSMInfo && p.addressee().runsSM():
		*data = p.addressee().smInfo()
	case attribute == mad.AttrPKeyTable:
		if block := uint16(header.Modifier); block != 0 {
			return mad.StatusBadValue, true
		}
		*data = p.pKeyBlock()
	default:
		return p.answerAboutPort(header, data), true
	}
	return 0, true
}

func (p *Port) answerAboutPort(header mad.Header, data *[mad.SMPDataSize]byte) mad.Status {
	const extendedSpeedsWanted = 1 << 31
	port := p.sibling(int(header.Modifier &^ extendedSpeedsWanted))
	switch {
	case !p.hasPortAttribute(header.Attribute):
		return mad.StatusUnsupportedAttribute
	case port == nil:
		return mad.StatusBadValue
	case header.Attribute == mad.AttrPortInfo:
		*data = port.portInfo()
		mad.PortLocalPort.Set(data[:], uint64(p.Number))
	case header.Attribute == mad.AttrPortInfoExtended:
		mad.ExtendedHasFECMode.Set(data[:], 1)
		mad.ExtendedFECMode.Set(data[:], uint64(port.fec()-NoFEC))
	default:
		enabled := uint64(port.offer.Speeds >> mad.FDR10 & 1)
		mad.VendorSpeedSupported.Set(data[:], enabled)
		mad.VendorSpeedEnabled.Set(data[:], enabled)
		if port.linkUp() && port.link.Speed == mad.FDR10 {
			mad.VendorSpeedActive.Set(data[:], 1)
		}
	}
	return 0
}

func (p *Port) hasPortAttribute(attribute mad.Attribute) bool {
	switch attribute {
	case mad.AttrPortInfoExtended:
		return p.Node.capabilities.Has(mad.PortHasInfoExtended)
	case mad.AttrVendorPortInfo:
		info := p.nodeInfo()
		return info.MayRunFDR10()
	}
	return attribute == mad.AttrPortInfo
}

// sibling returns a port of the same node, or nil. On an adapter, 0 is this one.
func (p *Port) sibling(number int) *Port {
	if number == 0 && !p.Node.IsSwitch() {
		return p
	}
	return p.Node.Port(number)
}

// NodeInfo returns the attribute as the node gives it through this port.
func (p *Port) NodeInfo() mad.NodeInfo {
	defer p.fabric().lock().Unlock()
	return p.nodeInfo()
}

func (p *Port) nodeInfo() (info mad.NodeInfo) {
	node := p.Node
	info.Set(mad.NodeBaseVersion, 1)
	info.Set(mad.NodeClassVersion, 1)
	info.Set(mad.NodeTypeField, uint64(node.Type))
	info.Set(mad.NodePortCount, uint64(node.PortCount()))
	info.Set(mad.NodeSystemGUID, uint64(node.systemGUID))
	info.Set(mad.NodeGUID, uint64(node.GUID))
	info.Set(mad.NodePortGUID, uint64(p.GUID))
	info.Set(mad.NodePartitionCap, MaxPKeys)
	info.Set(mad.NodeDeviceID, uint64(node.deviceID))
	info.Set(mad.NodeRevision, revision)
	info.Set(mad.NodeLocalPort, uint64(p.Number))
	info.Set(mad.NodeVendorID, uint64(node.vendorID))
	return info
}

// PortInfo returns the port's attribute of that name.
func (p *Port) PortInfo() mad.PortInfo {
	defer p.fabric().lock().Unlock()
	return p.portInfo()
}

func (p *Port) portInfo() (info mad.PortInfo) {
	state, physical, link := mad.StateInit, mad.PhysicalLinkUp, p.link
	switch {
	case p.Number != 0 && !p.linkUp():
		// Real switches leave a plausible rate in a free port.
		state, physical, link = mad.StateDown, mad.PhysicalPolling, mad.Link{Width: mad.Width4x, Speed: mad.QDR}
	case p.active, p.Number == 0 && p.lid != 0:
		state = mad.StateActive
	}
	info.SetLink(link, p.offer)
	info.Set(mad.PortLocalPort, uint64(p.Number))
	info.Set(mad.PortStateField, uint64(state))
	info.Set(mad.PortPhysicalState, uint64(physical))
	info.Set(mad.PortDownDefaultState, uint64(mad.PhysicalPolling))
	info.Set(mad.PortNeighbourMTU, mtu4096)
	info.Set(mad.PortMTUCap, mtu4096)
	info.Set(mad.PortVLCap, fourVLs)
	info.Set(mad.PortOperationalVLs, fourVLs)
	if p.addressee() == p {
		p.putAddress(&info)
	}
	return info
}

// putAddress fills the fields that a switch has only in its port 0.
func (p *Port) putAddress(info *mad.PortInfo) {
	node, subnet := p.Node, &p.fabric().subnet
	capabilities := node.capabilities
	if p.runsSM() {
		capabilities |= mad.PortIsSM
	}
	info.Set(mad.PortCapabilityMask, uint64(capabilities.Mask()))
	info.Set(mad.PortCapabilityMask2, uint64(capabilities>>32))
	info.Set(mad.PortGIDPrefix, subnetPrefix)
	if p.lid != 0 {
		info.Set(mad.PortLID, uint64(p.lid))
		info.Set(mad.PortLMC, uint64(p.lmc))
		info.Set(mad.PortSMLID, uint64(subnet.managerLID))
	}
	info.Set(mad.PortMKey, uint64(node.mKey))
	info.Set(mad.PortMKeyViolations, min(uint64(node.violations), mad.PortMKeyViolations.Max()))
	if node.protected {
		info.Set(mad.PortMKeyProtection, 2)
	}
}

func (n *Node) switchInfo() (info mad.SwitchInfo) {
	mad.SwitchLinearCapacity.Set(info[:], lidCount)
	mad.SwitchLinearTop.Set(info[:], uint64(n.fabric.subnet.topLID()))
	if n.enhancedPort0 {
		mad.SwitchEnhancedPort0.Set(info[:], 1)
	}
	return info
}

func (p *Port) runsSM() bool {
	return p == p.fabric().subnet.manager || p.fabric().subnet.others[p] != 0
}

func (p *Port) smInfo() (info [mad.SMPDataSize]byte) {
	f, state := p.fabric(), uint64(mad.SMMaster)
	if p != f.subnet.manager {
		state = f.subnet.others[p]
	}
	mad.SMGUID.Set(info[:], uint64(p.GUID))
	mad.SMActivity.Set(info[:], uint64((f.now()-f.subnet.started)/time.Second)+1)
	mad.SMState.Set(info[:], state)
	return info
}

func (p *Port) pKeyBlock() (block [mad.SMPDataSize]byte) {
	for i, key := range p.partitions() {
		binary.BigEndian.PutUint16(block[2*i:], key)
	}
	return block
}
