// Package sim is a simulated InfiniBand subnet that answers real MAD bytes.
//
// A [Fabric] comes from a topology or a generator. Clients reach it in process
// through [Port.Attach], which works inside a testing/synctest bubble, or
// through an ibsim.Server. Counters follow from the clock and set rates, so an
// idle fabric costs nothing and runs no goroutine.
//
// Every exported method is safe to call while clients are at work. One lock
// guards the whole fabric; unexported methods expect it to be held.
package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// Fabric is one subnet. It starts with a subnet manager at its origin, active
// links, no traffic, no faults and no round trip.
type Fabric struct {
	origin *Port
	epoch  time.Time

	mu         sync.Mutex
	nodes      []*Node
	byGUID     map[mad.GUID]*Node
	byPortGUID map[mad.GUID]*Port
	subnet     subnet
	routing    routing
	flows      flows
	roundTrip  time.Duration
	faults     Faults
	random     *rand.Rand
	load       load
}

func newFabric() *Fabric {
	return &Fabric{
		epoch:      time.Now(),
		byGUID:     map[mad.GUID]*Node{},
		byPortGUID: map[mad.GUID]*Port{},
		subnet:     subnet{owners: make([]*Port, lidCount)},
		load:       load{Stats: Stats{MADs: map[Kind]int{}}},
	}
}

// New returns a fabric cabled as a topology, with its GUIDs, names and link
// rates, and its LIDs where it has them. Every node is a [ModelNew].
func New(topology *fabric.Topology) *Fabric {
	f := newFabric()
	for _, from := range topology.Nodes {
		node := f.addNode(NodeSpec{Name: from.Description, Type: from.Type, Ports: from.PortCount(), GUID: from.GUID, Link: bestLink(from)})
		node.systemGUID, node.vendorID, node.deviceID = from.SystemGUID, from.VendorID, from.DeviceID
		node.enhancedPort0 = from.EnhancedPort0
		for port := range node.addressed() {
			original := &from.Ports[port.Number]
			f.setPortGUID(port, cmp.Or(original.GUID, port.GUID))
			port.lmc = original.LMC
			f.subnet.claim(port, original.LID)
		}
	}
	at := func(port *fabric.Port) *Port { return &f.byGUID[port.Node.GUID].ports[port.Number] }
	for port := range topology.LinkedPorts() {
		end := at(port)
		end.peer, end.link = at(port.Peer), knownOr(port.Link, slowLink)
		end.offer = port.Offer
		if !end.offer.Best(end.offer).Known() {
			end.offer = offerUpTo(end.link)
		}
		end.Node.noteOffer(end.offer)
	}
	f.origin = f.nodes[0].firstPort()
	if topology.Origin != nil {
		f.origin = at(topology.Origin).addressee()
	}
	f.startSM(f.origin)
	return f
}

// slowLink stands in where a topology gives no rate, as it does in ibsim.
var slowLink = mad.Link{Width: mad.Width4x, Speed: mad.SDR}

func knownOr(link, otherwise mad.Link) mad.Link {
	if link.Known() {
		return link
	}
	return otherwise
}

func bestLink(node *fabric.Node) mad.Link {
	best := slowLink
	for port := range node.LinkedPorts() {
		if port.Link.Known() {
			best.Speed = max(best.Speed, port.Link.Speed)
		}
	}
	return best
}

// lock takes the fabric's lock, as in `defer f.lock().Unlock()`.
func (f *Fabric) lock() locked {
	f.mu.Lock()
	return locked{f}
}

type locked struct{ fabric *Fabric }

// Unlock first lets the flows follow whatever has changed.
func (l locked) Unlock() {
	if l.fabric.flows.unsettled {
		l.fabric.settle()
	}
	l.fabric.mu.Unlock()
}

// now is read under the lock, so that it never precedes a change of rate.
func (f *Fabric) now() time.Duration { return time.Since(f.epoch) }

// Origin returns the port at which a client attaches unless it names another.
func (f *Fabric) Origin() *Port { return f.origin }

// Nodes returns every node, powered or not.
func (f *Fabric) Nodes() []*Node {
	defer f.lock().Unlock()
	return slices.Clone(f.nodes)
}

// LinkedPorts returns both ends of every link that is up.
func (f *Fabric) LinkedPorts() []*Port {
	defer f.lock().Unlock()
	var ports []*Port
	for _, node := range f.nodes {
		ports = slices.AppendSeq(ports, node.linked())
	}
	return ports
}

// NodeByGUID returns the node with that GUID, or nil.
func (f *Fabric) NodeByGUID(guid mad.GUID) *Node {
	defer f.lock().Unlock()
	return f.byGUID[guid]
}

// FindNode returns a node by its description, its GUID with 0x, or its ID in a
// topology file, such as H-0002c90300001000. Of several that share a
// description it returns the first.
func (f *Fabric) FindNode(name string) (*Node, error) {
	defer f.lock().Unlock()
	if len(name) > 2 && slices.Contains([]string{"0X", "S-", "H-", "R-"}, strings.ToUpper(name[:2])) {
		if guid, err := mad.ParseGUID(name[2:]); err == nil && f.byGUID[guid] != nil {
			return f.byGUID[guid], nil
		}
	}
	for _, node := range f.nodes {
		if strings.TrimSpace(node.name) == strings.TrimSpace(name) {
			return node, nil
		}
	}
	return nil, fmt.Errorf("no node is called %q", name)
}

// FindPort returns the port named NODE:PORT. NODE alone means a switch's port 0
// or an adapter's first cabled port.
func (f *Fabric) FindPort(name string) (*Port, error) {
	node, err := f.FindNode(name)
	if err == nil {
		defer f.lock().Unlock()
		return node.firstPort(), nil
	}
	colon := strings.LastIndexByte(name, ':')
	number, badNumber := strconv.Atoi(name[colon+1:])
	if colon < 0 || badNumber != nil {
		return nil, err
	}
	node, err = f.FindNode(name[:colon])
	if err != nil {
		return nil, err
	}
	if port := node.Port(number); port != nil {
		return port, nil
	}
	return nil, fmt.Errorf("%q has no port %d", name[:colon], number)
}

// Node is FindNode for a name that is known to exist. It panics otherwise.
func (f *Fabric) Node(name string) *Node { return must(f.FindNode(name)) }

// Port is FindPort for a name that is known to exist. It panics otherwise.
func (f *Fabric) Port(name string) *Port { return must(f.FindPort(name)) }

func must[T any](found T, err error) T {
	if err != nil {
		panic("sim: " + err.Error())
	}
	return found
}

// SetRoundTrip sets how long every reply takes.
func (f *Fabric) SetRoundTrip(roundTrip time.Duration) {
	defer f.lock().Unlock()
	f.roundTrip = roundTrip
}
