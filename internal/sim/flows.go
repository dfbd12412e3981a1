package sim

import (
	"math"
	"slices"
)

// Flow is steady traffic from one host's port to another's, along the forwarding
// tables. It sends nothing while it has no route.
type Flow struct {
	From, To *Port
	// Load is what it tries to send, as a fraction of its sender's link.
	Load float64
}

// Flows is those that were started together.
type Flows struct {
	fabric *Fabric
	list   []Flow
}

// flows is all traffic between hosts.
type flows struct {
	running []*Flows
	// intake holds the fraction of its link's rate at which a slow host receives.
	intake map[*Port]float64
	// channels is how the flows last shared the links, by sending port.
	channels  map[*Port]*channel
	unsettled bool
}

// StartFlows adds traffic to what the links have been set to send.
func (f *Fabric) StartFlows(list ...Flow) *Flows {
	defer f.lock().Unlock()
	started := &Flows{f, slices.Clone(list)}
	f.flows.running, f.flows.unsettled = append(f.flows.running, started), true
	return started
}

// Stop ends the flows.
func (s *Flows) Stop() {
	defer s.fabric.lock().Unlock()
	all := &s.fabric.flows
	all.running, all.unsettled = slices.DeleteFunc(all.running, func(other *Flows) bool { return other == s }), true
}

// StopFlows ends every flow, and lets every host receive at its link's rate.
func (f *Fabric) StopFlows() {
	defer f.lock().Unlock()
	f.flows.running, f.flows.intake, f.flows.unsettled = nil, nil, true
}

// SetIntake makes a host receive no faster than a fraction of its link's rate.
func (p *Port) SetIntake(fraction float64) {
	defer p.fabric().lock().Unlock()
	all := &p.fabric().flows
	if all.intake == nil {
		all.intake = map[*Port]float64{}
	}
	all.intake[p], all.unsettled = fraction, true
}

// Stall returns the share of time for which back-pressure keeps the port from sending.
func (p *Port) Stall() float64 {
	defer p.fabric().lock().Unlock()
	return p.stall
}

// Bottleneck reports whether the link from this port, or the host that it leads
// to, is where back-pressure begins.
func (p *Port) Bottleneck() bool {
	defer p.fabric().lock().Unlock()
	c := p.fabric().flows.channels[p]
	return c != nil && c.bottleneck
}

// Blocked reports whether back-pressure from further on reaches the link from this port.
// The port need not be stalled for that, if the link is as full as the bottleneck.
func (p *Port) Blocked() bool {
	defer p.fabric().lock().Unlock()
	c := p.fabric().flows.channels[p]
	return c != nil && c.blocked
}

// channel is one direction of a link that flows cross.
type channel struct {
	streams []*stream
	room    float64 // bytes a second that the flows may take
	taken   float64 // by the streams whose rate is fixed
	rising  int     // how many streams are not yet fixed
	// blocked says that the buffer at the far end is full.
	blocked, bottleneck bool
}

// level returns the rate of the rising streams at which the channel is full.
func (c *channel) level() float64 { return max(0, c.room-c.taken) / float64(c.rising) }

// stream is a flow on its route.
type stream struct {
	path   []*channel
	demand float64
	fixed  bool
}

func (s *stream) fix(rate float64) {
	s.fixed = true
	for _, c := range s.path {
		c.taken += rate
		c.rising--
	}
}

// hold stops the streams of a channel at a rate. Nothing is dropped, so their
// packets fill the buffers behind them, and whatever else crosses those links
// waits in the same queues.
func (c *channel) hold(rate float64) {
	held := slices.DeleteFunc(slices.Clone(c.streams), func(s *stream) bool { return s.fixed })
	for _, s := range held {
		s.fix(rate)
	}
	for _, s := range held {
		for _, behind := range s.path[:slices.Index(s.path, c)] {
			behind.blocked = true
			if behind.rising > 0 {
				behind.hold(rate)
			}
		}
	}
}

// rounding is the part by which two rates may differ and still be equal.
const rounding = 1e-9

// share raises the rates of all streams together. Each stops at its demand, or
// when a channel that it crosses is full or blocked.
func share(streams []*stream, channels []*channel) {
	for len(channels) > 0 {
		level := math.Inf(1)
		for _, c := range channels {
			level = min(level, c.level())
		}
		level *= 1 + rounding
		satisfied := false
		for _, s := range streams {
			if s.demand <= level {
				s.fix(s.demand)
				satisfied = true
			}
		}
		for _, c := range channels {
			// What a satisfied stream leaves over raises the level, so none is full yet.
			if !satisfied && c.rising > 0 && c.level() <= level {
				c.bottleneck = c.streams[0].path[0] != c // Nothing is behind a host's own link.
				c.hold(c.level())
			}
		}
		streams = slices.DeleteFunc(streams, func(s *stream) bool { return s.fixed })
		channels = slices.DeleteFunc(channels, func(c *channel) bool { return c.rising == 0 })
	}
}

// lay routes the flows. It returns the channels in a fixed order as well.
func (all *flows) lay() (streams []*stream, channels []*channel) {
	all.channels = map[*Port]*channel{}
	for _, group := range all.running {
		for _, flow := range group.list {
			senders, arrives := flow.From.route(flow.To.addressee())
			if !arrives || len(senders) == 0 {
				continue
			}
			s := &stream{demand: flow.Load * senders[0].link.BytesPerSecond()}
			for _, sender := range senders {
				c := all.channels[sender]
				if c == nil {
					c = &channel{room: all.intakeOf(sender.peer)*sender.link.BytesPerSecond() - sender.traffic}
					all.channels[sender], channels = c, append(channels, c)
				}
				c.streams, s.path = append(c.streams, s), append(s.path, c)
				c.rising++
			}
			streams = append(streams, s)
		}
	}
	return streams, channels
}

func (all *flows) intakeOf(port *Port) float64 {
	if fraction, slow := all.intake[port]; slow {
		return fraction
	}
	return 1
}

// settle shares the links among the flows anew, and sets the counters going.
func (f *Fabric) settle() {
	all := &f.flows
	all.unsettled = false
	if len(all.running) == 0 && len(all.channels) == 0 {
		return
	}
	before, now := all.channels, f.now()
	share(all.lay())
	for port := range before {
		if all.channels[port] == nil {
			port.carried, port.stall = 0, 0
			port.setMeters(now)
			port.setStall(0, now)
		}
	}
	for port, c := range all.channels {
		stalledBefore := port.stall > 0
		port.carried, port.stall = c.taken, 0
		if c.blocked || c.bottleneck {
			// It always has something to send, so it waits whenever it does not.
			port.stall = 1 - port.flow()/port.link.BytesPerSecond()
		}
		port.setMeters(now)
		if stalledBefore || port.stall > 0 {
			port.setStall(port.stall, now)
		}
	}
}
