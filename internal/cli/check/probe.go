package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/internal/monitor"
	"pmdaib/internal/port"
	"pmdaib/mad"
)

// patientPace waits for every node, where a fetch would go on without the slow ones.
var patientPace = port.Pace{Settle: 10 * time.Minute}

// probe asks the fabric through one local port, with the agent's own poller.
type probe struct {
	*checker
	conn   *attach.Conn
	state  sync.Mutex // the poller's
	poller *port.Poller
	// refused stops all further SMPs, as each one that is refused raises a trap.
	refused bool
}

// outcome is what came of reading a port.
type outcome struct {
	err                   error // nil if it was read
	read, clearable, full mad.CounterSet
	refusesSMPs           bool
	peer                  *port.Port
}

var errNoCounters = errors.New("no reply to a query for its counters")

func (c *checker) newProbe(conn *attach.Conn, local *host.Port) *probe {
	p := &probe{checker: c, conn: conn}
	p.poller = port.NewPoller(&p.state, port.NewPolicy(), zap.NewNop()) // a new policy clears nothing
	p.locked(func() { p.poller.Attach(monitor.NewUplink(conn, local)) })
	return p
}

func (p *probe) close() { p.poller.Close() }

func (p *probe) locked(f func()) {
	p.state.Lock()
	defer p.state.Unlock()
	f()
}

func (p *probe) run(ctx context.Context, duty *duty) {
	hasSA := p.checkManager(ctx)
	if !p.conn.HasSMI {
		p.note("the port cannot send SMPs, so links and the topology come from the subnet manager")
	}
	p.checkOwnCounters(ctx, duty, true)
	if ctx.Err() != nil {
		return
	}
	needSA := *duty
	if duty.fabric && p.conn.HasSMI && !p.refused {
		p.ok("the fabric can be discovered from here by SMPs; `pmdaib discover` shows it")
		needSA.fabric = false
	}
	if !hasSA {
		p.stranded(&needSA, "the subnet manager does not answer", "see above")
		return
	}
	if needSA.fabric {
		p.ok("the fabric can be discovered from here, from the subnet manager's records")
	}
	if len(duty.remote) > 0 {
		p.checkRemote(ctx, duty.remote)
	}
}

// checkManager reports whether the subnet administrator answers.
func (p *probe) checkManager(ctx context.Context) bool {
	sm, _ := p.conn.Subnet.Manager()
	lid, _ := p.conn.Subnet.Address()
	_, err := p.conn.Do(ctx, mad.NodeByLID(lid))
	switch {
	case err == nil:
		p.ok("the subnet manager at LID %d answers", sm)
	case ctx.Err() != nil:
	case p.conn.Subnet.Membership() == host.NoMember:
		p.problem(fmt.Sprintf("the subnet manager at LID %d cannot be asked: %v", sm, err), "see the P_Key above")
	default:
		p.problem(fmt.Sprintf("the subnet manager at LID %d does not answer (%v); links stay active without one, but none can come up", sm, err), smAdvice)
	}
	return err == nil
}

// read refreshes the ports, and again those that were only slow.
func (p *probe) read(ctx context.Context, ports []*port.Port, want port.Update) []outcome {
	const attempts = 3
	since, outcomes := time.Now(), make([]outcome, len(ports))
	targets := make([]port.Target, len(ports))
	for i, state := range ports {
		targets[i] = port.Target{Port: state, Want: want}
	}
	for i := 0; i < attempts && len(targets) > 0; i++ {
		p.poller.Refresh(ctx, targets, patientPace)
		p.locked(func() {
			targets = slices.DeleteFunc(targets, func(t port.Target) bool {
				return t.Port.Node.Problem() != nil || t.Port.Counters.Read(since) != 0
			})
		})
	}
	p.locked(func() {
		for i, state := range ports {
			outcomes[i] = outcomeOf(state)
		}
	})
	return outcomes
}

func outcomeOf(state *port.Port) outcome {
	counters := &state.Counters
	o := outcome{
		read: counters.Valid() | counters.Saturated(), clearable: counters.Clearable(), full: counters.Saturated(),
		refusesSMPs: state.Node.RefusesSMPs(), peer: state.Peer(),
	}
	if o.read == 0 {
		if o.err = state.Node.Problem(); o.err == nil {
			o.err = errNoCounters
		}
	}
	return o
}

func (p *probe) checkOwnCounters(ctx context.Context, duty *duty, active bool) {
	var state *port.Port
	// Only watched ports are polled in the background, which a check has no use for.
	p.locked(func() { state = p.poller.Port(p.conn.GUID, p.conn.Port, port.Discovered) })
	own := p.read(ctx, []*port.Port{state}, port.PerfData)[0]
	switch {
	case ctx.Err() != nil:
		return
	case own.err != nil:
		p.problemIf(active, "the port's own counters cannot be read: "+own.err.Error(), p.silenceAdvice("see dmesg for errors from the driver or the firmware"))
		return
	case duty.monitored:
		p.ok("its counters are read by MADs")
		p.describeWidths("", []outcome{own})
	}
	if own.refusesSMPs && p.conn.HasSMI {
		p.suspectKey("the port")
	} else if active {
		p.checkNeighbour(ctx, state)
	}
}

func (p *probe) checkNeighbour(ctx context.Context, own *port.Port) {
	if own.Number == 0 {
		p.note("it is a switch's management port, which has no cable")
		return
	}
	peer := p.read(ctx, []*port.Port{own}, port.Traffic|port.Switch|port.PeerName)[0].peer
	if ctx.Err() != nil {
		return
	}
	if peer == nil {
		p.problem("the port at the other end of the cable is unknown: neither it nor the subnet manager answers", p.silenceAdvice("check the switch"))
		return
	}
	far := p.read(ctx, []*port.Port{peer}, port.Traffic)[0]
	name := ""
	p.locked(func() {
		name = fmt.Sprintf("port %d of %v", peer.Number, peer.Node.GUID)
		if description, ok := peer.Node.Description(time.Time{}); ok {
			name += fmt.Sprintf(" %q", description)
		}
	})
	switch {
	case ctx.Err() != nil:
	case far.err != nil:
		p.problem(fmt.Sprintf("the cable leads to %s, whose counters cannot be read: %v", name, far.err), p.silenceAdvice("check that node's management processor"))
	default:
		p.ok("the cable leads to %s, which answers counter queries", name)
		if far.refusesSMPs && p.conn.HasSMI {
			p.suspectKey("that node")
		}
	}
}

// silenceAdvice blames the P_Key where it may be the cause.
func (p *probe) silenceAdvice(otherwise string) string {
	if member := p.conn.Subnet.Membership(); member == host.NoMember || member == host.LimitedMember {
		return fmt.Sprintf(partitionAdvice, p.conn.GUID)
	}
	return otherwise
}

func (p *probe) suspectKey(who string) {
	p.refused = true
	fix := "put the subnet manager's m_key in a file that only root can read, and set `mkey_file = FILE` in the config"
	if p.hasKey {
		fix = "the key in " + p.keyFile() + " is not accepted; compare it with the subnet manager's m_key"
	}
	p.problem(who+" answers counter queries but not SMPs, so it probably has an M_Key; no more SMPs are sent", fix)
}

// describeWidths says what becomes of the narrow counters of ports that were read.
func (p *probe) describeWidths(where string, outcomes []outcome) {
	var narrow, full mad.CounterSet
	for _, o := range outcomes {
		narrow, full = narrow|o.clearable, full|o.full
	}
	clears, what := p.config.Clear >= config.ClearPorts, "narrow counters"+where+" ("+counterNames(narrow)+")"
	traffic := narrow&mad.TrafficCounters != 0
	if traffic {
		what = "32-bit traffic counters and narrow error counters" + where
	}
	switch {
	case narrow == 0:
		p.ok("every counter%s has 64 bits, so none is ever cleared", where)
	case clears:
		p.note("the agent clears the %s when half full, which other tools will see; `clear = none` forbids that", what)
	default:
		p.problemIf(traffic, "with clear = none, the "+what+" have no value once they fill", "they fill in seconds under load; set `clear = ports`")
	}
	if full != 0 {
		if clears && full&^narrow == 0 {
			p.note("full now%s, until the agent clears them: %s", where, counterNames(full))
		} else {
			p.problem("stuck at their maximum"+where+", and so without a value: "+counterNames(full), "set `clear = ports`, or clear them once with `pmdaib perfquery -R`")
		}
	}
}
