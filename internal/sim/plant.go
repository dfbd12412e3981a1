package sim

import (
	"errors"
	"slices"

	"pmdaib/mad"
)

// Planted is where Plant put its troubles. No two of them share a cable.
type Planted struct {
	Hot, Bad, Congested *Port
}

// Plant makes one link hot, one cable bad and one port congested. It prefers
// switch ports whose counters are all wide, which never fill during a show.
func (f *Fabric) Plant(seed uint64) (Planted, error) {
	ports := f.LinkedPorts()
	newRandom(seed).Shuffle(len(ports), func(i, j int) { ports[i], ports[j] = ports[j], ports[i] })
	var chosen []*Port
	for _, choosy := range []bool{true, false} {
		for _, port := range ports {
			if len(chosen) == 3 {
				break
			}
			peer := port.Peer()
			ideal := peer != nil && port.Node.IsSwitch() && port.Node.Model() == ModelNew && peer.Node.Model() == ModelNew && port.Link().Width == mad.Width4x
			if (ideal || !choosy) && !slices.Contains(chosen, port) && !slices.Contains(chosen, peer) {
				chosen = append(chosen, port)
			}
		}
	}
	if len(chosen) < 3 {
		return Planted{}, errors.New("planting needs a fabric of three cables or more")
	}
	planted := Planted{Hot: chosen[0], Bad: chosen[1], Congested: chosen[2]}
	planted.Hot.MakeHot()
	planted.Bad.MakeBad()
	planted.Congested.MakeCongested()
	return planted, nil
}

// MakeHot has the port send at 97% of its link's capacity.
func (p *Port) MakeHot() { p.SetLoad(0.97) }

// MakeBad has the port receive through a failing cable: the link drops to 1x,
// and symbol errors, receive errors, recoveries and FEC errors mount.
func (p *Port) MakeBad() {
	if link := p.Link(); link.Known() {
		p.SetLink(mad.Link{Width: mad.Width1x, Speed: link.Speed})
	}
	// Without this, what the wide link carried would make the narrow one hot.
	p.SetLoad(0.2)
	if peer := p.Peer(); peer != nil {
		peer.SetLoad(0.2)
	}
	const receiveErrors = 5
	p.SetRate(mad.SymbolErrors, 40)
	p.SetRate(mad.RcvErrors, receiveErrors)
	p.SetRate(mad.LinkErrorRecovery, 0.1)
	p.SetFieldRate(mad.RcvErrorDetails, 0, receiveErrors)
	p.SetFieldRate(mad.ExtendedSpeeds, mad.LaneCorrectableBlocks, 2000)
	p.SetFieldRate(mad.ExtendedSpeeds, mad.LaneUncorrectableBlocks, receiveErrors)
	p.SetFieldRate(mad.ExtendedSpeedsRSFEC, mad.RSLaneCorrectedSymbols, 6000)
	p.SetFieldRate(mad.ExtendedSpeedsRSFEC, mad.RSCorrectedSymbols, 6000)
	p.SetFieldRate(mad.ExtendedSpeedsRSFEC, mad.RSCorrectableBlocks, 2000)
	p.SetFieldRate(mad.ExtendedSpeedsRSFEC, mad.RSUncorrectableBlocks, receiveErrors)
}

// MakeCongested has the port wait for credits most of the time that it has
// something to send, and discard packets that have waited too long.
func (p *Port) MakeCongested() {
	const (
		discards        = 2
		headOfQueueLife = 3 // index in XmitDiscardDetails
	)
	p.SetLoad(0.3)
	p.SetStall(0.6)
	p.SetRate(mad.XmitDiscards, discards)
	p.SetFieldRate(mad.XmitDiscardDetails, headOfQueueLife, discards)
}
