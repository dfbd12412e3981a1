package read

import (
	"cmp"
	"context"

	"go.uber.org/zap"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Probe reads ports once, as the agent would, for a command that says what is in
// the agent's way. It clears nothing unasked, and waits for every node.
type Probe struct {
	poller *poller
}

// NewProbe returns a probe that sends through an uplink.
func NewProbe(uplink *attach.Conn) *Probe {
	p := newPoller(newCore(context.Background()), zap.NewNop())
	p.noBackground = true
	p.attach(uplink)
	return &Probe{p}
}

// Close ends the probe's work, but leaves the uplink's client open.
func (p *Probe) Close() { p.poller.close() }

// Address names a port to probe.
type Address struct {
	GUID   mad.GUID // of the port
	Number uint8
	// Record, if set, is the SA's record of it. Its node then gets no SMP.
	Record *mad.NodeRecord
}

// Outcome is what came of reading a port. Its Best is set if the PortInfo of both ends was read.
type Outcome struct {
	snapshot.Sample
	// Problem is why the port's node cannot be read, or nil.
	Problem error
	// Clearable holds the narrow counters that no wide one replaces.
	Clearable mad.CounterSet
	// Keyed says that the node answers counter queries but not SMPs.
	Keyed bool
	// FarEnd is set if the update asks about the other end of the cable, and that was found.
	FarEnd *Outcome
}

// Read returns an outcome for each address.
func (p *Probe) Read(ctx context.Context, addresses []Address, want snapshot.Update) []Outcome {
	p.poller.mu.Lock()
	defer p.poller.mu.Unlock()
	spot := &spotRead{core: p.poller.core, since: p.poller.now(), patient: true}
	for _, address := range addresses {
		port := p.poller.watch(address.GUID, address.Number)
		spot.targets = append(spot.targets, target{port, want})
		if n, record := port.node, address.Record; record != nil && !n.confirmed() {
			new(visit).begin(n, nil, nil).learnLevel(record.LID())
			n.kind = kindIn(record.Info())
			n.keyed.Fail(lastKeyTrial, lastKeyTrial)
			n.locate(record.LID())
			n.confirm(spot.since)
		}
	}
	spot.read(ctx)

	outcomeOf := func(port *port) Outcome {
		outcome := Outcome{Problem: port.node.problem, Clearable: port.totals.clearable(), Keyed: port.node.keyed.Failed()}
		if port.node.local {
			outcome.Problem = cmp.Or(outcome.Problem, p.poller.uncounted.cause)
		}
		spot.sample(port, &outcome.Sample)
		return outcome
	}
	outcomes := make([]Outcome, len(addresses))
	for i, t := range spot.targets {
		outcomes[i] = outcomeOf(t.port)
		if cable := &t.port.watch.cable; cable.known {
			outcomes[i].FarEnd = new(outcomeOf(cable.peer))
		}
		if o := &outcomes[i]; o.Info != nil && o.FarEnd != nil && o.FarEnd.Info != nil {
			o.Best = o.Info.Offer().Best(o.FarEnd.Info.Offer())
		}
	}
	return outcomes
}

// Clear zeroes some narrow counters of a port that has been read, and returns those
// that fell. Later totals start afresh from the hardware's values, as a new probe's would.
func (p *Probe) Clear(address Address, counters mad.CounterSet) (cleared mad.CounterSet) {
	p.poller.mu.Lock()
	defer p.poller.mu.Unlock()
	port := p.poller.watch(address.GUID, address.Number)
	counters &= port.totals.clearable()
	if counters == 0 || !port.node.reachable() {
		return 0
	}
	before, v := port.totals.last.narrow, new(visit).begin(port.node, nil, nil)
	port.ownClearing()
	v.makeClears([]*portClear{v.narrowClear(port, counters)})
	for counter := range counters.All() {
		if port.totals.last.narrow[counter] < before[counter] {
			cleared |= 1 << counter
		}
	}
	port.totals.carries = nil
	return cleared
}

// ClearFullBlocks is Clear for the counters of uncorrectable FEC blocks that were full when they were read.
func (p *Probe) ClearFullBlocks(address Address) {
	p.poller.mu.Lock()
	defer p.poller.mu.Unlock()
	port := p.poller.watch(address.GUID, address.Number)
	if port.optional == nil || !port.node.reachable() {
		return
	}
	v := new(visit).begin(port.node, nil, nil)
	for g := range snapshot.NumGroups {
		if group := port.optional.current[g]; group != nil && group.Full&g.UncorrectableFields() != 0 {
			port.optional.overdue[g] = group.Full & g.UncorrectableFields()
			v.makeClears([]*portClear{v.groupClear(port, g)})
		}
	}
	port.optional = nil
}
