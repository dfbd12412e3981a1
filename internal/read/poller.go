package read

import (
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/pace"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// poller reads ports through one local port. It outlives its device, so that
// totals carry on after a driver is reloaded.
type poller struct {
	*core
	log *zap.Logger
	// confirming lets few GUIDs be asked for at a time, so that the rest can be
	// spared their SMPs if the first ones meet an M_Key.
	confirming *semaphore.Weighted

	fetchRation, ownRation ration // of questions to the SA about keyed nodes

	uplink    *attach.Conn // nil while the device is gone
	local     *node        // nil until there has been an uplink
	nodes     map[mad.GUID]*node
	watched   int        // ports with that role
	collector *Collector // nil without a fabric line
	subnet    subnetView
	doubtedAt instant // when every LID was last put in doubt
	keys      subnetKeys
	uncounted uncounted
	levels    levels
	linkTable linkTable
	registers *registers // nil until one is wanted
	// typical is the median round trip of its nodes, or 0.
	typical time.Duration
	// Retries of silent nodes have a queue of their own, so that they hold up nothing else.
	tending, retrying queue
	// trials holds the keyed nodes that are due to be sent an SMP.
	trials []*node
}

// subnetView is what the local port shows of the subnet.
type subnetView struct {
	at      instant // 0 until it is known
	lid, sm mad.LID
	lmc     uint8
	up      bool
}

// newPoller returns a poller that reads nothing until it is attached.
func newPoller(c *core, log *zap.Logger) *poller {
	return &poller{
		core: c, log: log, nodes: map[mad.GUID]*node{}, levels: levels{}, linkTable: linkTable{turn: pace.NewTurn()},
		confirming: semaphore.NewWeighted(2 * mad.DefaultSMPsInFlight),
		tending:    queue{limit: mad.QueriesInFlight}, retrying: queue{limit: retriesPerSecond},
	}
}

// changed says that there is something new to publish or to save.
func (p *poller) changed() {
	p.unsaved.Send()
	if p.collector != nil {
		p.collector.news.Send()
	}
}

// attach sends all later MADs through the uplink, or none if it is nil.
func (p *poller) attach(uplink *attach.Conn) {
	p.uplink, p.subnet = uplink, subnetView{}
	if p.collector != nil {
		p.collector.attached()
	}
	if uplink == nil {
		return
	}
	if p.local != nil {
		p.local.local = false
	}
	p.local = p.nodeOf(uplink.GUID)
	p.local.local = true
	p.unconfirmAll()
}

func (p *poller) nodeOf(guid mad.GUID) *node {
	if p.nodes[guid] == nil {
		p.nodes[guid] = &node{poller: p, guid: guid}
	}
	return p.nodes[guid]
}

// portOf returns the port with this port GUID and number, and gives it a role.
func (p *poller) portOf(guid mad.GUID, number uint8, r role) *port {
	n := p.nodeOf(guid)
	i := slices.IndexFunc(n.ports, func(port *port) bool { return port.Number == number })
	if i < 0 {
		i = len(n.ports)
		n.ports = append(n.ports, &port{node: n, Port: snapshot.Port{GUID: guid, Number: number, LID: n.lid}})
	}
	n.ports[i].roles |= r
	return n.ports[i]
}

// dropRole forgets a port once it has no role left, and a node once it has no port.
func (p *poller) dropRole(dropped *port, r role) {
	dropped.roles &^= r
	if n := dropped.node; n != nil && dropped.roles == 0 {
		n.ports = slices.DeleteFunc(n.ports, func(other *port) bool { return other == dropped })
		if len(n.ports) == 0 && !n.local {
			delete(p.nodes, n.guid)
		}
	}
}

// watch returns a local or configured port, and starts to poll it if it is new.
func (p *poller) watch(guid mad.GUID, number uint8) *port {
	port := p.portOf(guid, number, 0)
	if !port.is(watched) {
		port.roles |= watched
		port.ownWatch()
		p.watched++
		port.node.schedule()
		p.local.schedule()
	}
	return port
}

func (p *poller) unwatch(port *port) {
	if port.is(watched) {
		p.watched--
		p.disconnect(&port.watch.cable)
		port.watch.cable.doubt()
		p.dropRole(port, watched)
	}
}

// seeSubnet takes the local port's view of the subnet.
func (p *poller) seeSubnet(view subnetView) {
	before := p.subnet
	if view.at < before.at {
		return
	}
	p.subnet = view
	switch {
	case before.at == 0:
		p.changed()
	case before.sm != view.sm:
		p.uplink.Subnet.DoubtManager()
		p.doubtLIDs("the subnet manager has changed")
	case before.lid != view.lid || before.up != view.up:
		p.doubtLIDs("the local port has changed")
	}
}

// doubtLIDs has every node confirmed again before it is next believed.
func (p *poller) doubtLIDs(reason string) {
	p.log.Info("confirming every LID again", zap.String("reason", reason))
	p.work.LIDDoubts++
	if p.uplink != nil {
		p.uplink.ForgetRedirects()
	}
	p.unconfirmAll()
	if p.collector != nil {
		p.collector.rediscoverAll()
	}
}

func (p *poller) unconfirmAll() {
	p.doubtedAt = p.now()
	p.uncounted.hasten()
	for _, n := range p.nodes {
		n.unconfirm()
		n.doubtLevel()
		n.retry.Reset()
		n.schedule()
	}
	p.changed()
}

// measure brings the typical round trip up to date, from some nodes at random.
func (p *poller) measure() {
	samples := make([]time.Duration, 0, 64)
	for _, n := range p.nodes {
		if n.roundTrip() != 0 {
			samples = append(samples, n.roundTrip())
		}
		if len(samples) == cap(samples) {
			break
		}
	}
	if len(samples) > 0 {
		slices.Sort(samples)
		p.typical = samples[(len(samples)-1)/2]
	}
}
