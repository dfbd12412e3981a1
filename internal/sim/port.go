package sim

import (
	"fmt"
	"slices"
	"time"

	"pmdaib/mad"
)

// Port is one port of a node. Its exported fields never change.
type Port struct {
	Node   *Node
	GUID   mad.GUID // on a switch, port 0's
	Number uint8

	// Only a switch's port 0 and the ports of other nodes have these.
	lmc    uint8
	pathSL uint8 // of the paths that lead to it
	lid    mad.LID
	island int32    // shared by the ports that reach each other by LID
	pKeys  []uint16 // nil for the default

	peer     *Port // at the other end of the cable
	lastPeer *Port // before the cable was pulled
	link     mad.Link
	offer    mad.Offer
	active   bool // the subnet manager has brought the link up
	fecMode  FECMode

	traffic  float64 // bytes a second that it sends while the link is active
	carried  float64 // and those of the flows that cross it
	stall    float64 // the share of time for which they wait
	counters counters
	sets     int
	cleared  mad.CounterSet
}

// FECMode is the forward error correction of a link.
type FECMode uint8

// Modes. Those from NoFEC on follow PortInfoExtended's order.
const (
	FECBySpeed FECMode = iota // RSFEC at EDR, RS544FEC above and none below
	NoFEC
	FirecodeFEC
	RSFEC
	LowLatencyRSFEC
	RS544FEC
)

// offerUpTo returns what a port enables whose best link is given.
func offerUpTo(link mad.Link) mad.Offer {
	offer := mad.Offer{Widths: mad.WidthSet(mad.Width1x | link.Width), Speeds: 1<<(link.Speed+1) - 1<<mad.SDR}
	if link.Width == mad.Width4x && link.Speed >= mad.HDR {
		offer.Widths |= mad.WidthSet(mad.Width2x)
	}
	return offer
}

func (p *Port) fabric() *Fabric { return p.Node.fabric }

func (p *Port) linkUp() bool { return p.peer != nil && !p.Node.off && !p.peer.Node.off }

// addressee returns the port whose LID stands for this one.
func (p *Port) addressee() *Port {
	if p.Node.IsSwitch() {
		return &p.Node.ports[0]
	}
	return p
}

// String returns NODE:PORT, as [Fabric.FindPort] takes it.
func (p *Port) String() string { return fmt.Sprintf("%s:%d", p.Node.Name(), p.Number) }

// LID returns the LID at which the port's counters are read, or 0.
func (p *Port) LID() mad.LID {
	defer p.fabric().lock().Unlock()
	return p.addressee().lid
}

// Peer returns the other end of the port's cable, or nil.
func (p *Port) Peer() *Port {
	defer p.fabric().lock().Unlock()
	return p.peer
}

// Link returns the width and speed, or the zero Link while it is down.
func (p *Port) Link() mad.Link {
	defer p.fabric().lock().Unlock()
	if !p.linkUp() {
		return mad.Link{}
	}
	return p.link
}

// Pull takes the cable out. Both ends count it in LinkDowned.
func (p *Port) Pull() {
	defer p.fabric().lock().Unlock()
	p.pull()
}

func (p *Port) pull() {
	far, wasUp := p.peer, p.linkUp()
	if far == nil {
		return
	}
	now := p.fabric().now()
	for _, end := range [...]*Port{p, far} {
		if wasUp {
			end.counters.add(standard(mad.LinkDowned), 1)
		}
		end.lastPeer, end.peer = end.peer, nil
		end.retrain(now)
	}
}

// Restore puts back the cable that was last pulled from the port, and reports
// whether there was one.
func (p *Port) Restore() bool {
	defer p.fabric().lock().Unlock()
	if p.peer != nil || p.lastPeer == nil {
		return false
	}
	p.connect(p.lastPeer)
	return true
}

// Connect cables two distinct physical ports, pulling any cable that either
// has. The link trains to the best that both have enabled.
func (p *Port) Connect(far *Port) {
	defer p.fabric().lock().Unlock()
	p.connect(far)
}

func (p *Port) connect(far *Port) {
	p.pull()
	far.pull()
	link := knownOr(p.offer.Best(far.offer), slowLink)
	p.peer, p.link, far.peer, far.link = far, link, p, link
	now := p.fabric().now()
	p.retrain(now)
	far.retrain(now)
}

// retrain follows a change in whether the link is up.
func (p *Port) retrain(now time.Duration) {
	subnet := &p.fabric().subnet
	subnet.recabled = true
	p.fabric().reroute()
	p.active = p.linkUp() && subnet.manager != nil
	if p.active {
		subnet.assign(p.addressee())
	}
	p.retune(now)
}

// SetLink changes the width and speed at both ends, without a flap. What they
// have enabled grows to include it, so a lesser link than before is degraded.
func (p *Port) SetLink(link mad.Link) {
	defer p.fabric().lock().Unlock()
	now := p.fabric().now()
	for _, end := range p.ends() {
		end.link = link
		end.offer.Widths |= mad.WidthSet(link.Width)
		end.offer.Speeds |= 1 << link.Speed
		end.Node.noteOffer(end.offer)
	}
	for _, end := range p.ends() {
		end.retune(now)
	}
}

// Retrain is SetLink on a link that is in use, which both ends count as a recovery.
func (p *Port) Retrain(link mad.Link) {
	p.SetLink(link)
	if far := p.Peer(); far != nil {
		p.Add(mad.LinkErrorRecovery, 1)
		far.Add(mad.LinkErrorRecovery, 1)
	}
}

// SetOffer sets the widths and speeds that this end has enabled. The link keeps
// its own until it next trains.
func (p *Port) SetOffer(offer mad.Offer) {
	defer p.fabric().lock().Unlock()
	p.offer = offer
	p.Node.noteOffer(offer)
}

// SetPathSL sets the service level that the SA gives for the paths to the port.
func (p *Port) SetPathSL(level uint8) {
	defer p.fabric().lock().Unlock()
	p.addressee().pathSL = level
}

// SetFEC sets the error correction at both ends, and with it the layout of
// their lane counters.
func (p *Port) SetFEC(mode FECMode) {
	defer p.fabric().lock().Unlock()
	for _, end := range p.ends() {
		end.fecMode = mode
	}
}

func (p *Port) ends() []*Port {
	if p.peer == nil {
		return []*Port{p}
	}
	return []*Port{p, p.peer}
}

func (p *Port) fec() FECMode {
	switch {
	case p.fecMode != FECBySpeed:
		return p.fecMode
	case p.link.Speed > mad.EDR:
		return RS544FEC
	case p.link.Speed == mad.EDR:
		return RSFEC
	}
	return NoFEC
}

// MaxPKeys is the size of a P_Key table.
const MaxPKeys = 32

const managementPKey = 0xffff

var defaultPKeys = []uint16{managementPKey}

// SetPKeys replaces the port's P_Key table with up to MaxPKeys. Counter and SA
// queries pass only within a partition of which one side is a full member, and
// the SA shows a client only the ports with which it shares one.
func (p *Port) SetPKeys(keys ...uint16) {
	defer p.fabric().lock().Unlock()
	p.addressee().pKeys = append([]uint16{}, keys[:min(len(keys), MaxPKeys)]...)
}

func (p *Port) partitions() []uint16 {
	if keys := p.addressee().pKeys; keys != nil {
		return keys
	}
	return defaultPKeys
}

// admits reports whether the port takes a packet that bears a P_Key.
func (p *Port) admits(key uint16) bool {
	return key&^mad.FullMember != 0 && slices.ContainsFunc(p.partitions(), func(own uint16) bool {
		return own|mad.FullMember == key|mad.FullMember && (own|key)&mad.FullMember != 0
	})
}

func (p *Port) sharesPartition(other *Port) bool {
	return p.addressee() == other.addressee() || slices.ContainsFunc(p.partitions(), other.admits)
}
