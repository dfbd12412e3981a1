package fabric

import "pmdaib/mad"

// readPort gets a port's PortInfo, and tells QDR from FDR10 where it may be either.
func (e *explorer) readPort(port *Port, then func(ok bool)) {
	route := port.Route()
	e.ask(route, mad.AttrPortInfo, port.Number, func(answer []byte) {
		if answer == nil {
			e.addGap(port, Unread)
			then(false)
			return
		}
		port.setInfo((*mad.PortInfo)(answer))
		if !port.mayBeFDR10() || port.Peer != nil && port.Peer.settlesFDR10() {
			then(true)
			return
		}
		e.ask(route, mad.AttrVendorPortInfo, port.Number, func(answer []byte) {
			port.vendorRead = answer != nil
			port.setFDR10(mad.VendorSpeedEnabled.Get(answer)&1 != 0, mad.RunsFDR10(answer))
			then(true)
		})
	})
}

// mayBeFDR10 reports whether only the vendor's PortInfo can tell the port's speed.
func (p *Port) mayBeFDR10() bool {
	return p.Number != 0 && p.Link.Speed == mad.QDR && !p.vendorRead && p.Info().MayRunFDR10()
}

// settlesFDR10 reports whether the link runs FDR10, or cannot. Otherwise what
// the other end offers decides whether it is degraded.
func (p *Port) settlesFDR10() bool {
	return p.vendorRead && (p.Link.Speed == mad.FDR10 || p.Offer.Speeds&(1<<mad.FDR10) == 0)
}

func (p *Port) setFDR10(enabled, active bool) {
	if enabled || active {
		p.Offer.Speeds |= 1 << mad.FDR10
	}
	if active {
		p.Link.Speed = mad.FDR10
	}
}

// tellsAll reports whether a port's PortInfo makes its peer's needless. Both
// ends run at one rate, which is not degraded if either can do no better.
func (e *explorer) tellsAll(port *Port) bool {
	return !e.options.EveryPort && port.State == mad.StateActive && port.atItsBest() &&
		!port.mayBeFDR10() && !e.history.recabled(port.Peer)
}

func (p *Port) mirror(peer *Port) {
	p.State, p.Physical, p.Link, p.MTU = peer.State, peer.Physical, peer.Link, peer.MTU
}
