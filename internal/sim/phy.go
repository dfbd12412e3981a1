package sim

import (
	"math"
	"math/rand/v2"
	"time"

	"pmdaib/mad"
)

// How light and errors go together. A healthy lane receives 0 dBm.
const (
	healthyRawBER = 1e-8
	// decadesPerDB is how fast the raw BER of a lane grows as it dims.
	decadesPerDB = 0.4
	// FatalLoss is how many dB a lane can lose before its link drops. The module's own alarm lies just beyond.
	FatalLoss = 10
	// fatalRawBER goes with that loss. FEC leaves fatalEffectiveBER of it, and far less of a little less.
	fatalRawBER, fatalEffectiveBER, fecSteepness = 1e-4, 1e-10, 6
	// headStart is how long a link has been as it is when it is first read.
	headStart = 3 * time.Hour
	day       = 24 * time.Hour
)

// BER holds the bit error ratios before FEC, after it, and after retransmission too.
type BER struct{ Raw, Effective, Symbol float64 }

// condition is what a new cable puts right.
type condition struct {
	cable       Cable
	ber         BER
	fades       [4]fade
	temperature float64 // 0 for the usual
}

// fade is a loss of light in dB that may grow.
type fade struct {
	loss, perDay float64
	since        time.Duration
}

func (f fade) at(now time.Duration) float64 {
	return f.loss + f.perDay*float64(max(0, now-f.since))/float64(day)
}

// phy is the receiving side of a port. Its counts are brought up to date when they are needed.
type phy struct {
	condition
	started          bool
	settled, cleared time.Duration
	phyCounts
	// reason is why the link went down, for as long as LinkDowned stands at downs.
	reason mad.DownReason
	downs  uint64
}

type phyCounts struct {
	bits, effective, symbol float64
	raw                     [4]float64
	// worstBlock is the most symbols that FEC has had to correct in one.
	worstBlock int
}

func (p *Port) phy() *phy {
	device := p.Node.device()
	if device.phys == nil {
		device.phys = make([]phy, len(p.Node.ports))
	}
	return &device.phys[p.Number]
}

// settledPhy comes before a change, so that it does not reach into the past. It
// does for a port that nobody has read yet, which is to show its fault at once.
func (p *Port) settledPhy() *phy {
	if p.phy().started {
		p.settle(p.fabric().now())
	}
	return p.phy()
}

func (p *Port) settle(now time.Duration) {
	const longestStep = 10 * time.Minute
	phy := p.phy()
	if !phy.started {
		phy.started = true
		phy.settled, phy.cleared = now-headStart, now-headStart
		p.receive(now, headStart)
		phy.settled = now
	}
	for phy.settled < now {
		step := min(now-phy.settled, longestStep)
		p.receive(phy.settled+step/2, step)
		phy.settled += step
	}
}

// receive counts what arrives in a while, under the conditions of one moment.
func (p *Port) receive(at, length time.Duration) {
	if !p.linkUp() {
		return
	}
	phy, lanes := p.phy(), min(p.link.Width.Lanes(), 4)
	bits, worst := 8*p.link.BytesPerSecond()*length.Seconds(), 0.0
	for lane := range lanes {
		ratio := max(phy.ber.Raw, healthyRawBER) * math.Pow(10, decadesPerDB*min(p.loss(lane, at), FatalLoss))
		phy.raw[lane] += min(ratio, 0.5) * bits / float64(lanes)
		worst = max(worst, ratio)
	}
	uncorrected := fatalEffectiveBER * math.Pow(min(1, worst/max(1, phy.ber.Raw/healthyRawBER)/fatalRawBER), fecSteepness)
	phy.bits += bits
	phy.effective += bits * (phy.ber.Effective + uncorrected)
	phy.symbol += bits * phy.ber.Symbol
	if !p.vendorFEC().HasPLR() {
		phy.symbol += bits * uncorrected
	}
	// Each tenfold rise in raw errors fills two more bins.
	phy.worstBlock = max(phy.worstBlock, 3+int(math.Round(2*math.Log10(worst/healthyRawBER))))
	if phy.effective >= 1 {
		phy.worstBlock = math.MaxInt8
	}
}

// loss returns how many dB a lane is below its healthy level.
func (p *Port) loss(lane int, at time.Duration) float64 {
	loss := p.phy().fades[lane].at(at)
	if noise := p.Node.device().noise; noise > 0 {
		random := rand.NewPCG(uint64(p.Node.GUID)^uint64(p.Number)<<56^uint64(lane)<<48, uint64(at)*0x9e3779b97f4a7c15)
		loss += noise * (float64(random.Uint64())/(1<<63) - 1)
	}
	return loss
}

// vendorFEC is the link's FEC, in NVIDIA's numbers. The low-latency code goes with PLR from HDR on.
func (p *Port) vendorFEC() mad.FEC {
	if p.fec() == LowLatencyRSFEC && p.link.Speed >= mad.HDR {
		return mad.FECLowLatencyPLR
	}
	return [...]mad.FEC{FirecodeFEC: mad.FECFirecode, RSFEC: mad.FECRS528, LowLatencyRSFEC: mad.FECLowLatency, RS544FEC: mad.FECRS544}[p.fec()]
}

// SetBER sets the ratios at which the port receives errors. A dim lane adds to them.
func (p *Port) SetBER(ber BER) {
	defer p.fabric().lock().Unlock()
	p.settledPhy().ber = ber
}

// ClearBitErrors clears the physical layer's counts, as another tool would.
func (p *Port) ClearBitErrors() {
	defer p.fabric().lock().Unlock()
	p.clearBitErrors()
}

func (p *Port) clearBitErrors() {
	now, phy := p.fabric().now(), p.phy()
	phy.started, phy.settled, phy.cleared, phy.phyCounts = true, now, now, phyCounts{}
}

// DimLane has one of the port's four lanes receive loss dB less light than it
// should, and perDay less each day. Its raw errors grow with that. Once a
// growing loss reaches [FatalLoss], the link flaps, and then does so every hour.
func (p *Port) DimLane(lane int, loss, perDay float64) {
	f := p.fabric()
	defer f.lock().Unlock()
	planted := fade{loss, perDay, f.now()}
	p.settledPhy().fades[lane] = planted
	var drop func()
	drop = func() {
		defer f.lock().Unlock()
		if p.phy().fades[lane] == planted {
			p.flap(mad.DownHighBER)
			time.AfterFunc(time.Hour, drop)
		}
	}
	const longestLife = 3650 // days
	if life := (FatalLoss - loss) / perDay; perDay > 0 && life < longestLife {
		time.AfterFunc(time.Duration(max(life, 0)*float64(day)), drop)
	}
}

// Flap has the port take its link down for a reason, and up again within the instant.
func (p *Port) Flap(reason mad.DownReason) {
	defer p.fabric().lock().Unlock()
	p.flap(reason)
}

func (p *Port) flap(reason mad.DownReason) {
	if p.linkUp() {
		far, link := p.peer, p.link
		p.connect(far)
		p.link, far.link = link, link
		p.noteDown(reason)
		far.noteDown(mad.DownUnknown)
	}
}

func (p *Port) downs() uint64 { return p.counters.metered(standard(mad.LinkDowned), p.fabric().now()) }

func (p *Port) noteDown(reason mad.DownReason) { p.phy().reason, p.phy().downs = reason, p.downs() }

func (p *Port) downReason() mad.DownReason {
	if p.downs() == p.phy().downs {
		return p.phy().reason
	}
	return mad.DownUnplugged
}

// SetModuleTemperature sets that of the module in the port, in °C. Its alarm is at 80.
func (p *Port) SetModuleTemperature(celsius float64) {
	defer p.fabric().lock().Unlock()
	p.phy().temperature = celsius
}

// SetOpticalNoise makes the light of every lane stray at random by up to so many dB, and its raw errors with it.
func (f *Fabric) SetOpticalNoise(decibels float64) {
	defer f.lock().Unlock()
	for _, node := range f.nodes {
		node.device().noise = decibels
	}
}
