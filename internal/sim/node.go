package sim

import (
	"cmp"
	"iter"
	"time"

	"pmdaib/mad"
)

const (
	mellanox = mad.VendorNVIDIA
	// Made-up GUIDs leave room for a port number in their last byte.
	firstGUID mad.GUID = 0x0002c90300000000
	guidStep  mad.GUID = 0x100
)

// Silence says which MADs a node ignores.
type Silence uint8

// A node that ignores SMPs does not pass on directed ones either. A silent
// switch still forwards what is routed by LID, as that needs no processor.
const (
	Answers Silence = iota
	SilentToSMPs
	Silent
)

// Node is a switch, an adapter or a router. Its exported fields never change.
type Node struct {
	GUID mad.GUID
	Type mad.NodeType

	fabric *Fabric
	index  int    // in Fabric.nodes
	ports  []Port // by number; only a switch has a real port 0

	name          string
	systemGUID    mad.GUID
	vendorID      uint32
	deviceID      uint16
	enhancedPort0 bool
	capabilities  mad.PortCapabilities
	model         Model
	vendor        *device // nil until it is needed

	off         bool
	silence     Silence
	delay       time.Duration
	busy        int
	redirects   bool
	mKey, pmKey mad.Key
	protected   bool
	violations  int

	smps, queries, inFlight int
}

// NodeSpec describes a node to add. Each zero field has a default.
type NodeSpec struct {
	Name  string
	Type  mad.NodeType // an adapter
	Ports int          // one
	GUID  mad.GUID     // one that is free
	Link  mad.Link     // the best that its ports can do; 4x HDR
	Model Model        // ModelNew

	DeviceID uint16 // that of the chips that introduced its speed
}

// AddNode adds a node without cables. See [Port.Connect].
func (f *Fabric) AddNode(spec NodeSpec) *Node {
	defer f.lock().Unlock()
	return f.addNode(spec)
}

func (f *Fabric) addNode(spec NodeSpec) *Node {
	if spec.GUID == 0 {
		for spec.GUID = firstGUID + mad.GUID(len(f.nodes)+1)*guidStep; f.byGUID[spec.GUID] != nil; {
			spec.GUID += guidStep
		}
	}
	n := &Node{
		GUID: spec.GUID, Type: cmp.Or(spec.Type, mad.NodeCA),
		fabric: f, index: len(f.nodes), ports: make([]Port, cmp.Or(spec.Ports, 1)+1),
		name: spec.Name, systemGUID: spec.GUID, vendorID: mellanox, model: cmp.Or(spec.Model, ModelNew),
	}
	link := knownOr(spec.Link, mad.Link{Width: mad.Width4x, Speed: mad.HDR})
	n.deviceID, n.enhancedPort0 = cmp.Or(spec.DeviceID, deviceID(n.Type, link.Speed)), n.IsSwitch()
	offer := offerUpTo(link)
	n.noteOffer(offer)
	for i := range n.ports {
		n.ports[i] = Port{Node: n, Number: uint8(i), link: link, offer: offer}
	}
	for port := range n.addressed() {
		f.setPortGUID(port, n.GUID+mad.GUID(port.Number))
	}
	f.nodes, f.byGUID[n.GUID] = append(f.nodes, n), n
	f.subnet.recabled = true
	return n
}

func (f *Fabric) setPortGUID(port *Port, guid mad.GUID) {
	if f.byPortGUID[port.GUID] == port {
		delete(f.byPortGUID, port.GUID)
	}
	port.GUID = guid
	// A made-up GUID never displaces one that is real.
	if f.byPortGUID[guid] == nil || guid != port.Node.GUID+mad.GUID(port.Number) || port.Number == 0 {
		f.byPortGUID[guid] = port
	}
	if port.Node.IsSwitch() {
		for i := range port.Node.ports {
			port.Node.ports[i].GUID = guid
		}
	}
}

// deviceID returns that of a chip whose generation introduced the speed.
func deviceID(nodeType mad.NodeType, speed mad.Speed) uint16 {
	adapter, chip := uint16(0x673c), uint16(0xbd36)
	switch speed {
	case mad.FDR10, mad.FDR:
		adapter, chip = 0x1003, 0xc738
	case mad.EDR:
		adapter, chip = 0x1017, 0xcf08
	case mad.HDR:
		adapter, chip = 0x101b, 0xd2f0
	case mad.NDR:
		adapter, chip = 0x1021, 0xd2f2
	case mad.XDR:
		adapter, chip = 0x1023, 0xd2f4
	}
	if nodeType == mad.NodeSwitch {
		return chip
	}
	return adapter
}

// noteOffer sets the capability bits without which a client would not believe
// the offer.
func (n *Node) noteOffer(offer mad.Offer) {
	const (
		trapsSLMapAndSystemGUID mad.PortCapabilities = 0x848
		has2x                   mad.PortCapabilities = 0x0010 << 32
		hasHDR                  mad.PortCapabilities = 0x0020 << 32
		hasNDR                  mad.PortCapabilities = 0x0400 << 32
		hasXDR                  mad.PortCapabilities = 0x1000 << 32
	)
	since := [...]mad.PortCapabilities{
		mad.SDR: trapsSLMapAndSystemGUID,
		mad.FDR: mad.PortHasExtSpeeds,
		mad.EDR: mad.PortHasMask2 | mad.PortHasInfoExtended,
		mad.HDR: has2x | hasHDR,
		mad.NDR: hasNDR,
		mad.XDR: mad.PortHasExtSpeeds2 | hasXDR,
	}
	for _, bits := range since[:min(offer.Speeds.Fastest(), mad.XDR)+1] {
		n.capabilities |= bits
	}
}

// IsSwitch reports whether the node forwards packets.
func (n *Node) IsSwitch() bool { return n.Type == mad.NodeSwitch }

// PortCount returns the number of physical ports.
func (n *Node) PortCount() int { return len(n.ports) - 1 }

// Port returns the port with that number, or nil.
func (n *Node) Port(number int) *Port {
	if number < 0 || number >= len(n.ports) || number == 0 && !n.IsSwitch() {
		return nil
	}
	return &n.ports[number]
}

func portsWhere(ports []Port, keep func(*Port) bool) iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		for i := range ports {
			if keep(&ports[i]) && !yield(&ports[i]) {
				return
			}
		}
	}
}

func (n *Node) linked() iter.Seq[*Port] { return portsWhere(n.ports[1:], (*Port).linkUp) }

// addressed yields the ports that can have a LID of their own.
func (n *Node) addressed() iter.Seq[*Port] {
	return portsWhere(n.ports, func(p *Port) bool { return (p.Number == 0) == n.IsSwitch() })
}

func (n *Node) firstPort() *Port {
	for port := range n.addressed() {
		if port.Number == 0 || port.peer != nil {
			return port
		}
	}
	return &n.ports[1]
}

// Name returns the node description.
func (n *Node) Name() string {
	defer n.fabric.lock().Unlock()
	return n.name
}

// Rename sets the node description, of which 64 bytes are kept.
func (n *Node) Rename(name string) {
	defer n.fabric.lock().Unlock()
	n.name = mad.Description([]byte(name))
}

// SetEnhancedPort0 says whether a switch's port 0 has counters.
func (n *Node) SetEnhancedPort0(enhanced bool) {
	defer n.fabric.lock().Unlock()
	n.enhancedPort0 = enhanced
}

// SetSilence makes the node ignore MADs, while its links stay up and counting.
func (n *Node) SetSilence(silence Silence) {
	defer n.fabric.lock().Unlock()
	n.silence = silence
}

// SetDelay makes the node's replies take that much longer than the round trip.
func (n *Node) SetDelay(delay time.Duration) {
	defer n.fabric.lock().Unlock()
	n.delay = delay
}

// SetBusy makes the node answer its next counter queries with BUSY.
func (n *Node) SetBusy(queries int) {
	defer n.fabric.lock().Unlock()
	n.busy = queries
}

// SetRedirect makes the node send counter queries on to another of its QPs.
func (n *Node) SetRedirect(redirect bool) {
	defer n.fabric.lock().Unlock()
	n.redirects = redirect
}

// SetMKey gives the node an M_Key. If protected, it ignores SMPs that bear
// another, and counts them. If not, it answers and PortInfo reveals the key.
func (n *Node) SetMKey(key mad.Key, protected bool) {
	defer n.fabric.lock().Unlock()
	n.mKey, n.protected = key, protected && key != 0
}

// SetPMKey gives the node a PM_Key, or none for 0. It then ignores the counter
// queries that bear another, but still describes its agent to anyone.
func (n *Node) SetPMKey(key mad.Key) {
	defer n.fabric.lock().Unlock()
	n.pmKey = key
}

// KeyViolations returns how many MADs the node has refused for their key.
func (n *Node) KeyViolations() int {
	defer n.fabric.lock().Unlock()
	return n.violations
}

// PowerOff removes the node from the fabric: its links go down.
func (n *Node) PowerOff() {
	defer n.fabric.lock().Unlock()
	n.setPower(false)
}

// PowerOn brings the node back with its cables and LIDs, and counters at zero.
func (n *Node) PowerOn() {
	defer n.fabric.lock().Unlock()
	n.setPower(true)
}

// Reboot is PowerOff and PowerOn within one instant.
func (n *Node) Reboot() {
	defer n.fabric.lock().Unlock()
	n.setPower(false)
	n.setPower(true)
}

func (n *Node) setPower(on bool) {
	if n.off != on {
		return
	}
	now := n.fabric.now()
	for port := range n.linked() {
		if port.peer.Node != n {
			port.peer.counters.add(standard(mad.LinkDowned), 1)
			port.peer.noteDown(mad.DownLostLock)
		}
	}
	n.off = !on
	if on {
		n.boot(now)
	}
	for i := range n.ports {
		port := &n.ports[i]
		if on {
			port.counters.clearAll(now)
		}
		port.retrain(now)
		if port.peer != nil {
			port.peer.retrain(now)
		}
	}
}
