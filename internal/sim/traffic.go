package sim

import (
	"math/rand/v2"
	"time"

	"pmdaib/mad"
)

// PacketSize is the bytes in each simulated packet.
const PacketSize = 2048

// SetTraffic sets the bytes a second that the port sends and its peer receives.
// They flow while the link is active, and no faster than it allows.
func (p *Port) SetTraffic(bytesPerSecond float64) {
	defer p.fabric().lock().Unlock()
	p.traffic = bytesPerSecond
	p.retune(p.fabric().now())
}

// SetLoad is SetTraffic for a fraction of the link's present capacity.
func (p *Port) SetLoad(fraction float64) {
	defer p.fabric().lock().Unlock()
	p.setLoad(fraction, p.fabric().now())
}

func (p *Port) setLoad(fraction float64, now time.Duration) {
	p.traffic = fraction * p.link.BytesPerSecond()
	p.retune(now)
}

// Traffic returns the bytes a second that the port is sending.
func (p *Port) Traffic() float64 {
	defer p.fabric().lock().Unlock()
	return p.flow()
}

// flow is the rate from this port to its peer.
func (p *Port) flow() float64 {
	if !p.active {
		return 0
	}
	return min(p.traffic+p.carried, p.link.BytesPerSecond())
}

// retune follows a change in what the link sends or can send.
func (p *Port) retune(now time.Duration) {
	p.fabric().flows.unsettled = true
	p.setMeters(now)
}

// setMeters sets those of both directions at the one instant, so that the two
// ends of a cable count exactly alike.
func (p *Port) setMeters(now time.Duration) {
	if !p.linkUp() {
		p.counters.setFlow(mad.XmitData, mad.XmitPkts, 0, now)
		p.counters.setFlow(mad.RcvData, mad.RcvPkts, 0, now)
		return
	}
	for _, from := range [...]*Port{p, p.peer} {
		from.counters.setFlow(mad.XmitData, mad.XmitPkts, from.flow(), now)
		from.peer.counters.setFlow(mad.RcvData, mad.RcvPkts, from.flow(), now)
	}
}

func (c *counters) setFlow(data, packets mad.Counter, bytesPerSecond float64, now time.Duration) {
	c.setRate(standard(data), bytesPerSecond/mad.DataUnit, now)
	c.setRate(standard(packets), bytesPerSecond/PacketSize, now)
}

// Transfer sends that many bytes, a multiple of mad.DataUnit, within an instant.
// The port counts them, and so does its peer if the link is up.
func (p *Port) Transfer(bytes uint64) {
	defer p.fabric().lock().Unlock()
	words, packets := bytes/mad.DataUnit, (bytes+PacketSize-1)/PacketSize
	p.counters.add(standard(mad.XmitData), words)
	p.counters.add(standard(mad.XmitPkts), packets)
	if p.linkUp() {
		p.peer.counters.add(standard(mad.RcvData), words)
		p.peer.counters.add(standard(mad.RcvPkts), packets)
	}
}

// SetLoad fills the same fraction of every link, in both directions.
func (f *Fabric) SetLoad(fraction float64) {
	f.setLoads(func() float64 { return fraction })
}

// SetVariedLoad gives each direction of each link a steady load of its own,
// from half of mean to one and a half times it.
func (f *Fabric) SetVariedLoad(mean float64, seed uint64) {
	random := newRandom(seed)
	f.setLoads(func() float64 { return mean * (0.5 + random.Float64()) })
}

func (f *Fabric) setLoads(next func() float64) {
	defer f.lock().Unlock()
	now := f.now()
	for _, node := range f.nodes {
		for port := range node.linked() {
			port.setLoad(next(), now)
		}
	}
}

func newRandom(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }
