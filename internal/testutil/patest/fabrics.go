package patest

import (
	"fmt"

	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// Small returns an idle fabric like that of ibtest.SmallTopology: leaf1 and
// leaf2 have LIDs 1 and 2 and are joined on ports 7 and 8, and node1 to node4,
// with LIDs 11 to 14, are on their ports 1 and 2.
func Small() *Fabric {
	f := New()
	leaves := []Node{{0x2c9030000a100, "leaf1", 1, fabric.Switch}, {0x2c9030000a200, "leaf2", 2, fabric.Switch}}
	for n := range 4 {
		node := Node{0x2c90300001100 + mad.GUID(n)<<8, fmt.Sprint("node", n+1), mad.LID(11 + n), fabric.CA}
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
		return Node{0x2c9030000a000 + mad.GUID(s), fmt.Sprintf("MF0;switch-%04d:MQM8700/U1", s), mad.LID(1 + s), fabric.Switch}, uint8(1 + n/switches)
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

// Like returns an idle fabric that has been discovered as a topology.
func Like(topology *fabric.Topology) *Fabric {
	f := New()
	node := func(p *fabric.Port) Node {
		return Node{p.Node.GUID, safetext.Terminal(fabric.Names{}.Of(p.Node)), p.LID, p.Node.Role()}
	}
	cabled := map[*fabric.Port]bool{}
	for port := range topology.LinkedPorts() {
		if !cabled[port.Peer] {
			cabled[port] = true
			f.Cable(node(port), port.Number, node(port.Peer), port.Peer.Number)
		}
	}
	f.Publish(func(next *snapshot.Fabric) {
		next.Discovery = snapshot.Discovery{Topology: topology, Count: 1, At: f.Now}
	})
	return f
}
