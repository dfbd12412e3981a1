package port

// AsSwept returns the port with its counters as the last sweep read them. A
// client that is served from sweeps needs them equally old at every fetch, even
// if the port is read for somebody else in between.
func (p *Port) AsSwept() *Port {
	if p == nil || p.swept == nil {
		return p
	}
	then := *p
	then.Counters = *p.swept
	return &then
}

// keepSwept comes before a reading that is not a sweep's.
func (p *Port) keepSwept() {
	if p.role == Discovered && p.swept == nil {
		p.swept = p.Counters.clone()
	}
}

// setSwept follows a sweep's reading. If a later one has overtaken it, the
// totals are wound back, which a clear between the two makes impossible.
func (p *Port) setSwept(r *reading) {
	narrow := r.narrowAt.received != 0 && r.narrowAt != p.Counters.narrowAt && !r.narrowUnchanged
	wide := r.wideAt.received != 0 && r.wideAt != p.Counters.wideAt
	if p.swept = nil; !narrow && !wide {
		return
	}
	c := p.Counters.clone()
	if narrow {
		for counter := range c.sources.narrow.All() {
			c.narrowRaw[counter] = r.narrow[counter]
		}
		if c.narrowAt = r.narrowAt; p.fellAt > r.narrowAt.sent {
			c.narrowAt = window{}
		}
	}
	if wide {
		for counter := range c.sources.wide.All() {
			if r.wide[counter] < insane {
				c.wideRaw[counter] = r.wide[counter]
			}
		}
		if c.wideAt = r.wideAt; p.fellAt > r.wideAt.sent {
			c.wideAt = window{}
		}
	}
	p.swept = c
}
