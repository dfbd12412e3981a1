package port

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"pmdaib/mad"
)

// Uplink is the local port that a poller sends through.
type Uplink struct {
	Client *mad.Client
	GUID   mad.GUID
	Number uint8
	// FirstHop starts every directed route, and is the port that local SMPs name.
	FirstHop uint8
	// Planarized is set where local SMPs describe one plane of the port, whose
	// width and state are not those of the whole.
	Planarized bool
	// Subnet returns the port's LID and its SM's as the kernel knows them. It
	// serves where the port will not answer an SMP.
	Subnet func() (lid, sm mad.LID)
	// Unanswered is called when a node answers SMPs but not counter queries, as
	// it does after the SM has moved the P_Key.
	Unanswered func()
	// ManagerChanged is called when the port shows another SM.
	ManagerChanged func()
	// UnadvertisedXmitWait is set for a driver that fills the local port's
	// XmitWait without the capability bit.
	UnadvertisedXmitWait bool
}

// Poller reads ports through one local port.
//
// It owns a goroutine for background work, and two pools of short-lived ones
// that find and identify nodes. Close ends them all.
type Poller struct {
	policy *Policy
	log    *zap.Logger
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	wake   chan struct{}

	mu     *sync.Mutex
	uplink *Uplink // nil while the device is gone
	nodes  map[mad.GUID]*Node
	// epoch rises whenever LIDs may have changed hands.
	epoch  uint32
	subnet subnetView
	// A refresh waits for the urgent pool, and never for the other.
	urgent, background pool
	saBan, localSMPBan backOff
	failing            int // nodes with a problem, at the last count
	rounds             uint64
	spotCursor         int
	spare              []*round
}

// subnetView is what the local port shows of the subnet.
type subnetView struct {
	known   bool
	lid, sm mad.LID
	up      bool
}

// NewPoller starts a poller whose ports are guarded by mu. It reads nothing
// until it is attached.
func NewPoller(mu *sync.Mutex, policy *Policy, log *zap.Logger) *Poller {
	p := &Poller{policy: policy, log: log, mu: mu, nodes: map[mad.GUID]*Node{}, epoch: 1, wake: make(chan struct{}, 1)}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.urgent = pool{mu: mu, owner: &p.tasks, limit: 128}
	p.background = pool{mu: mu, owner: &p.tasks, limit: 64}
	p.tasks.Go(p.keepUp)
	return p
}

// Close ends the background work. The mutex must not be held.
func (p *Poller) Close() {
	p.mu.Lock()
	p.uplink = nil
	p.mu.Unlock()
	p.cancel()
	p.tasks.Wait()
}

// Attach sends all later MADs through the uplink, or none if it is nil. Totals
// carry on. The mutex must be held.
func (p *Poller) Attach(uplink *Uplink) {
	p.uplink, p.subnet = uplink, subnetView{}
	if uplink == nil {
		return
	}
	for _, node := range p.nodes {
		node.local = node.GUID == uplink.GUID
		node.problem, node.retry = nil, backOff{}
	}
	p.epoch++
	p.Wake()
}

// Wake makes the background work reconsider what is due.
func (p *Poller) Wake() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Port returns the port with this port GUID and number, and starts to monitor
// it if it is new. The mutex must be held.
func (p *Poller) Port(guid mad.GUID, number uint8, role Role) *Port {
	node := p.node(guid)
	for _, port := range node.ports {
		if port.Number == number && port.role == role {
			return port
		}
	}
	port := &Port{Node: node, Number: number, Timeout: mad.DefaultTimeout, role: role}
	node.ports = append(node.ports, port)
	return port
}

func (p *Poller) node(guid mad.GUID) *Node {
	node := p.nodes[guid]
	if node == nil {
		node = &Node{GUID: guid, currentEpoch: &p.epoch, local: p.uplink != nil && guid == p.uplink.GUID}
		p.nodes[guid] = node
	}
	return node
}

// Drop stops monitoring a port. The mutex must be held.
func (p *Poller) Drop(port *Port) {
	if port.cable != nil && port.cable.peer != nil {
		p.Drop(port.cable.peer)
	}
	node := port.Node
	node.ports = slices.DeleteFunc(node.ports, func(other *Port) bool { return other == port })
	if len(node.ports) == 0 && p.nodes[node.GUID] == node {
		delete(p.nodes, node.GUID)
	}
}

// Sighting is where discovery found a node.
type Sighting struct {
	LID          mad.LID
	Route        mad.Route
	HasRoute     bool
	Capabilities mad.PortCapabilities
	// FromSA is set if SMPs were not possible, and the SA gave this NodeInfo.
	FromSA *mad.NodeInfo
}

// Sight tells the poller where to look for a node. The LID is still confirmed
// before use, and by the SA if the SA gave it. The mutex must be held.
func (p *Poller) Sight(node *Node, seen Sighting) {
	node.route, node.hasRoute, node.portCaps = seen.Route, seen.HasRoute, seen.Capabilities
	if node.onlySA = seen.FromSA != nil; !seen.LID.Assigned() || seen.LID == node.lid {
		return
	}
	p.moved(node)
	node.lid, node.problem, node.retry = seen.LID, nil, backOff{}
	if node.onlySA && !node.local && node.epoch == 0 { // spare the SA a query for each node that it has just listed
		node.info, node.identified, node.epoch = *seen.FromSA, true, p.epoch
	}
}

// Retry has a silent node tried again at the next refresh, on word that it is
// back. The mutex must be held.
func (p *Poller) Retry(node *Node) { node.problem, node.retry.until = nil, time.Time{} }

// Subnet returns the SM's LID, and whether the local link was up, at the last
// refresh. The mutex must be held.
func (p *Poller) Subnet() (sm mad.LID, up bool) { return p.subnet.sm, p.uplink != nil && p.subnet.up }

// Epoch changes whenever the LIDs have come into doubt. The mutex must be held.
func (p *Poller) Epoch() uint32 { return p.epoch }

// DoubtLIDs withholds every node's readings until its LID is confirmed. The
// mutex must be held.
func (p *Poller) DoubtLIDs(reason string) {
	p.log.Info("confirming every LID again", zap.String("reason", reason))
	p.policy.Doubts.Add(1)
	p.epoch++
	p.saBan = backOff{}
	if p.uplink != nil {
		p.uplink.Client.ForgetRedirects()
	}
	for _, node := range p.nodes {
		node.retry = backOff{}
	}
	p.Wake()
}

// moved records that a node is not at its LID. If it was there in this epoch,
// nobody else's LID can be trusted either.
func (p *Poller) moved(node *Node) {
	if node.epoch == p.epoch {
		p.DoubtLIDs("a LID has changed hands")
	}
	// Its capabilities, too, may have come from whoever has the LID now.
	node.identified, node.counting, node.lid = false, false, 0
	for _, port := range node.ports {
		port.Counters.unverified.narrow, port.Counters.unverified.wide = true, true
	}
}

func (p *Poller) trusts(node *Node) bool { return node.identified && node.epoch == p.epoch }

// seeSubnet takes the local port's view of the subnet.
func (p *Poller) seeSubnet(view subnetView) {
	before := p.subnet
	p.subnet = view
	switch {
	case !before.known || before == view:
	case before.sm != view.sm:
		if p.uplink != nil {
			p.uplink.ManagerChanged()
		}
		p.DoubtLIDs("the subnet manager has changed")
	default:
		p.DoubtLIDs("the local port has changed")
	}
}

// reachable reports whether the local link lets MADs get to the node.
func (p *Poller) reachable(node *Node) bool { return node.local || p.subnet.up || !p.subnet.known }

func viewOf(info *mad.PortInfo) subnetView {
	return subnetView{known: true, lid: info.LID(), sm: info.SMLID(), up: info.State() >= mad.StateArmed}
}

// kernelView is the view of a local port that does not answer SMPs.
func (u *Uplink) kernelView() subnetView {
	lid, sm := u.Subnet()
	return subnetView{known: true, lid: lid, sm: sm, up: lid.Assigned()}
}

func (u *Uplink) localPortInfo() mad.Request {
	return mad.DirectedGet("", mad.AttrPortInfo, uint32(u.FirstHop))
}

func (u *Uplink) toNeighbour() mad.Route { return mad.Route("").Then(u.FirstHop) }
