package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/internal/read"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// probe asks the fabric through one local port, as the agent would.
type probe struct {
	*checker
	*read.Probe
	conn  *attach.Conn
	local *host.Port
	// refused stops all further SMPs, as each one that is refused raises a trap.
	refused bool
}

var errNoCounters = errors.New("no reply to a query for its counters")

func (c *checker) newProbe(conn *attach.Conn, local *host.Port) *probe {
	return &probe{checker: c, Probe: read.NewProbe(conn), conn: conn, local: local}
}

// close ends whichever [read.Probe] is in use by then.
func (p *probe) close() { p.Close() }

func (p *probe) run(ctx context.Context, duty *duty) {
	lid, _ := p.conn.Subnet.Address()
	_, saErr := p.conn.Do(ctx, mad.NodeByLID(lid))
	if errors.Is(saErr, unix.EINVAL) {
		p.explainGRH(duty)
		return
	}
	hasSA := p.checkManager(ctx, saErr)
	if !p.conn.HasSMI {
		p.explainSMPFault(p.conn.SMPFault())
	}
	p.checkOwnCounters(ctx, duty, true)
	if ctx.Err() != nil {
		return
	}
	needSA := *duty
	if duty.fabric && p.conn.HasSMI && !p.refused && !p.portKeys.Ring.VariesByPort(mad.ClassSMP) {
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

// explainGRH describes an active port on which the kernel calls an ordinary address invalid.
func (p *probe) explainGRH(duty *duty) {
	const cause = "the adapter sends only packets with a global route header (GRH), and the agent's MADs have none"
	p.note("%s, so nothing is known of the other end of its cable", cause)
	if duty.monitored {
		p.checkSysfsCounters(p.local, "it takes no MADs")
	}
	p.stranded(duty, cause, "name another port after via, such as one of the adapter's primary function")
}

// checkManager reports whether the subnet administrator has answered.
func (p *probe) checkManager(ctx context.Context, err error) bool {
	sm, _ := p.conn.Subnet.Manager()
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

// failureOf says why a port gave no counters, or is nil if it did.
func failureOf(o *read.Outcome) error {
	if o.Read != 0 {
		return nil
	}
	return cmp.Or(o.Problem, errNoCounters)
}

func (p *probe) readOwn(ctx context.Context, want snapshot.Update) []read.Outcome {
	return p.Read(ctx, []read.Address{{GUID: p.conn.GUID, Number: p.conn.Port}}, want)
}

func (p *probe) checkOwnCounters(ctx context.Context, duty *duty, active bool) {
	own := p.readOwn(ctx, snapshot.PerfData)
	if p.findSMPFault(ctx) {
		own = p.readOwn(ctx, snapshot.PerfData)
	}
	switch err := failureOf(&own[0]); {
	case ctx.Err() != nil:
		return
	case err != nil && !active:
		p.note("the port's own counters cannot be read: %v", err)
		return
	case err != nil:
		p.explainOwnSilence(duty, err)
	case duty.monitored:
		p.ok("its counters are read by MADs")
		p.describeWidths("", own)
	}
	if own[0].Keyed && p.conn.HasSMI {
		p.suspectKey("the port")
	} else if active {
		p.checkNeighbour(ctx)
	}
}

// explainOwnSilence makes a problem only of a cause that it cannot name, since sysfs stands in.
func (p *probe) explainOwnSilence(duty *duty, err error) {
	cause := "it answers no counter query"
	switch member := p.conn.Subnet.Membership(); {
	case member == host.LimitedMember:
		cause = "a limited member of the default partition does not answer even its own counter queries"
	case member == host.NoMember:
		cause = "it is no member of the default partition"
	case errors.Is(err, read.ErrPMKey):
		cause = "it has a PM_Key that the config does not give"
	default:
		p.problem("the port's own counters cannot be read by MADs: "+err.Error(), "see dmesg for errors from the driver or the firmware; or "+p.pmKeyAdvice())
	}
	if duty.monitored {
		p.checkSysfsCounters(p.local, cause)
	}
}

func (p *probe) checkNeighbour(ctx context.Context) {
	if p.conn.Port == 0 {
		p.note("it is a switch's management port, which has no cable")
		return
	}
	far := p.readOwn(ctx, snapshot.Traffic|snapshot.PeerTraffic|snapshot.PeerName)[0].FarEnd
	if ctx.Err() != nil {
		return
	}
	if far == nil {
		p.problem("the port at the other end of the cable is unknown: neither it nor the subnet manager answers", p.silenceAdvice("check the switch"))
		return
	}
	name := fmt.Sprintf("port %d of %v", far.Number, far.GUID)
	if far.Named {
		name += fmt.Sprintf(" %q", far.NodeName)
	}
	if err := failureOf(far); err != nil {
		p.problem(fmt.Sprintf("the cable leads to %s, whose counters cannot be read: %v", name, err), p.adviceOn(err, "check that node's management processor"))
		return
	}
	p.ok("the cable leads to %s, which answers counter queries", name)
	if far.Keyed && p.conn.HasSMI {
		p.suspectKey("that node")
	}
	p.checkRate(ctx)
}

func (p *probe) checkRate(ctx context.Context) {
	own := p.readOwn(ctx, snapshot.PortInfo|snapshot.PeerInfo)[0]
	if degraded, _ := own.Degraded(); degraded {
		p.problem(fmt.Sprintf("the link runs at %v, although both ends have enabled %v", own.Link, own.Best), reseatAdvice)
	}
}

// adviceOn is for a node that gives no counters.
func (p *probe) adviceOn(failure error, otherwise string) string {
	if errors.Is(failure, read.ErrPMKey) {
		return p.pmKeyAdvice()
	}
	return p.silenceAdvice(otherwise)
}

func (p *probe) pmKeyAdvice() string {
	if path := p.portKeyFile(mad.ClassPMA); path != "" {
		return "make sure that " + path + " is the subnet manager's newest, and has the port's PM_Key"
	}
	return "if the subnet manager sets PM_Keys, name its file of them with `guid2pmkey = FILE` in the config"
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
	p.problem(who+" answers counter queries but not SMPs, so it probably has an M_Key; no more SMPs are sent", p.mKeyAdvice())
}

func (p *probe) mKeyAdvice() string {
	fix := "put the subnet manager's m_key in a file that only root can read, and set `mkey_file = FILE` in the config; " +
		"if each port has a key of its own, set `guid2mkey = FILE` instead"
	if path := p.portKeyFile(mad.ClassSMP); path != "" {
		fix = "make sure that " + path + " is the subnet manager's newest, and has the port's M_Key"
	} else if p.hasKey {
		fix = "the key in " + p.keyFile() + " is not accepted; compare it with the subnet manager's m_key, or set `guid2mkey = FILE` if each port has its own"
	}
	return fix
}

// describeWidths says what becomes of the narrow counters of ports that were read.
func (p *probe) describeWidths(where string, outcomes []read.Outcome) {
	var narrow, full mad.CounterSet
	for _, o := range outcomes {
		narrow, full = narrow|o.Clearable, full|o.Saturated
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
		p.problemIf(traffic, "with clear = none, the "+what+" have no value once they fill", "they fill in seconds under load; remove that setting")
	}
	if full != 0 {
		if clears && full&^narrow == 0 {
			p.note("full now%s, until the agent clears them: %s", where, counterNames(full))
		} else {
			p.problem("stuck at their maximum"+where+", and so without a value: "+counterNames(full), "remove the `clear` setting, or clear them once with `pmdaib perfquery -R`")
		}
	}
}
