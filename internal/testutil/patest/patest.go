// Package patest feeds a performance administrator with made-up sweeps.
package patest

import (
	"fmt"
	"slices"
	"time"

	"pmdaib/internal/analysis"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// Interval is the time from one sweep to the next.
const Interval = 10 * time.Second

// HDR is the rate of every link, which carries 25,000 MB/s.
var HDR = mad.Link{Width: mad.Width4x, Speed: mad.HDR}

// Counts holds what a port counts in one sweep.
type Counts map[mad.Counter]uint64

// Port is a port and its behaviour. A test may change any field between sweeps.
type Port struct {
	analysis.Port
	Counts  Counts
	Reading analysis.Reading // At is set by each sweep
	Late    time.Duration    // how far into a sweep the port is read
	Silent  bool

	peer *Port
}

// Fabric is a made-up fabric and its administrator.
type Fabric struct {
	*analysis.Administrator
	Ports []*Port // in the order of the description
	Now   time.Time
}

// New returns a fabric with no ports.
func New() *Fabric { return &Fabric{Administrator: analysis.New(0), Now: time.Now().Add(-time.Hour)} }

// Node is what a cable plugs into.
type Node struct {
	GUID mad.GUID
	Name string
	LID  mad.LID
	Type mad.NodeType
}

// Cable adds both ends of a link.
func (f *Fabric) Cable(a Node, portOfA uint8, b Node, portOfB uint8) (*Port, *Port) {
	add := func(node Node, number uint8) *Port {
		port := &Port{Reading: analysis.Reading{Valid: mad.AllCounters}, Port: analysis.Port{
			GUID: node.GUID, Name: node.Name, LID: node.LID, Type: node.Type, Number: number, Link: HDR, Best: HDR, MTU: 5,
		}}
		f.Ports = append(f.Ports, port)
		return port
	}
	one, other := add(a, portOfA), add(b, portOfB)
	one.peer, other.peer = other, one
	return one, other
}

// Port returns the port at an address.
func (f *Fabric) Port(lid mad.LID, number uint8) *Port {
	return f.Ports[slices.IndexFunc(f.Ports, func(p *Port) bool { return p.LID == lid && p.Number == number })]
}

// Description returns the ports as a collector would describe them.
func (f *Fabric) Description() []analysis.Port {
	places := make(map[*Port]int32, len(f.Ports))
	for place, port := range f.Ports {
		places[port] = int32(place)
	}
	described := make([]analysis.Port, len(f.Ports))
	for n, port := range f.Ports {
		described[n] = port.Port
		described[n].Peer = analysis.NoPeer
		if place, found := places[port.peer]; found {
			described[n].Peer = place
		}
	}
	return described
}

// Sweep describes the ports, and records so many sweeps.
func (f *Fabric) Sweep(times int) {
	f.Describe(f.Description())
	for range times {
		f.Advance()
		f.RecordNow()
	}
}

// Advance lets one Interval pass.
func (f *Fabric) Advance() {
	f.Now = f.Now.Add(Interval)
	for _, port := range f.Ports {
		for counter, count := range port.Counts {
			port.Reading.Totals[counter] += count
		}
		port.Reading.At = f.Now.Add(port.Late)
	}
}

var managers = []analysis.Manager{{PortGUID: 0x2c90300001101, Name: "node1", LID: 11}}

// RecordNow records the ports as they stand.
func (f *Fabric) RecordNow() {
	f.Record(analysis.Sweep{Start: f.Now, Duration: 250 * time.Millisecond, Managers: managers}, func(n int, reading *analysis.Reading) {
		if !f.Ports[n].Silent {
			*reading = f.Ports[n].Reading
		}
	})
}

// Small returns an idle fabric like that of ibtest.SmallTopology: leaf1 and
// leaf2 have LIDs 1 and 2 and are joined on ports 7 and 8, and node1 to node4,
// with LIDs 11 to 14, are on their ports 1 and 2.
func Small() *Fabric {
	f := New()
	leaves := []Node{{0x2c9030000a100, "leaf1", 1, mad.NodeSwitch}, {0x2c9030000a200, "leaf2", 2, mad.NodeSwitch}}
	for n := range 4 {
		node := Node{0x2c90300001100 + mad.GUID(n)<<8, fmt.Sprint("node", n+1), mad.LID(11 + n), mad.NodeCA}
		f.Cable(node, 1, leaves[n/2], uint8(1+n%2))
	}
	f.Cable(leaves[0], 7, leaves[1], 7)
	f.Cable(leaves[0], 8, leaves[1], 8)
	return f
}

// Troubled returns Small after three sweeps with one fault of each kind.
func Troubled() *Fabric {
	f := Small()
	f.Port(1, 7).Counts = Counts{mad.XmitData: 225e9, mad.XmitPkts: 55e6} // 90%, 5,500 kpkt/s
	f.Port(2, 7).Counts = Counts{mad.RcvData: 225e9, mad.RcvPkts: 55e6}
	f.Port(2, 1).Counts = Counts{mad.SymbolErrors: 30, mad.RcvErrors: 2} // integrity 500
	f.Port(1, 2).Counts = Counts{mad.XmitData: 8e9, mad.XmitWait: 25e7}  // 3.2%, congestion 2,000
	f.Port(1, 8).Counts = Counts{mad.VL15Dropped: 2}                     // SMA congestion 200
	f.Port(14, 1).Counts = Counts{mad.RcvConstraintErrors: 3}            // security 3, for its peer
	f.Port(2, 8).Counts = Counts{mad.RcvSwitchRelayErrors: 7}            // routing 7
	f.Sweep(3)
	return f
}

// Busy returns a fabric of 40-port switches whose every port has run at up to
// its full rate for months, and has some errors to its name.
func Busy(ports int) *Fabric {
	f := New()
	switches := (ports + 39) / 40
	end := func(n int) (Node, uint8) {
		s := n % switches
		return Node{0x2c9030000a000 + mad.GUID(s), fmt.Sprintf("MF0;switch-%04d:MQM8700/U1", s), mad.LID(1 + s), mad.NodeSwitch}, uint8(1 + n/switches)
	}
	for n := 0; n < ports; n += 2 {
		a, portOfA := end(n)
		b, portOfB := end(n + 1)
		f.Cable(a, portOfA, b, portOfB)
	}
	for n, port := range f.Ports {
		bytes := 25e9 + uint64(n)*2654435761%225e9
		port.Counts = Counts{
			mad.XmitData: bytes, mad.RcvData: bytes, mad.XmitPkts: bytes / 2048, mad.RcvPkts: bytes / 2048,
			mad.MulticastXmitPkts: 500, mad.MulticastRcvPkts: 500, mad.XmitWait: bytes / uint64(100+n%997),
		}
		for counter, count := range port.Counts {
			port.Reading.Totals[counter] = count << 19
		}
		port.Reading.Totals[mad.LinkDowned], port.Reading.Totals[mad.XmitDiscards] = 3, 1000
	}
	return f
}

// Like returns an idle fabric that is cabled as a simulated one.
func Like(subnet *sim.Fabric) *Fabric {
	f := New()
	node := func(p *sim.Port) Node { return Node{p.Node.GUID, p.Node.Name(), p.LID(), p.Node.Type} }
	cabled := map[*sim.Port]bool{}
	for _, port := range subnet.LinkedPorts() {
		if peer := port.Peer(); !cabled[peer] {
			cabled[port] = true
			f.Cable(node(port), port.Number, node(peer), peer.Number)
		}
	}
	return f
}
