package check

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"pmdaib/internal/device/host"
	"pmdaib/internal/text/plural"
	"pmdaib/mad"
)

const (
	smAdvice        = "start a subnet manager on one node of the fabric, as with `systemctl start opensm`, or enable the one in a managed switch"
	reseatAdvice    = "reseat the cable at both ends, and replace it if the link stays so"
	partitionAdvice = "make this port a full member of the default partition; in OpenSM's partitions.conf, add `%v=full` to the Default rule"
)

func isUp(p *host.Port) bool {
	state, _ := p.State.Get()
	return state > mad.StateDown
}

func isDown(p *host.Port) bool {
	state, known := p.State.Get()
	return known && state <= mad.StateDown
}

func (c *checker) checkLocal(ctx context.Context, local *host.Port, duty *duty, linkMatters bool) {
	if local.GUID == 0 {
		c.heading("Port %v (%v)", local, local.Kind)
	} else {
		c.heading("Port %v (%v, GUID %v)", local, local.Kind, local.GUID)
	}
	if !duty.monitored {
		c.note("its own counters are not monitored, because the config's port lines do not name it")
		if !duty.named {
			return
		}
	}
	active := c.checkLink(local, linkMatters)
	if active && local.Kind == host.InfiniBand {
		c.checkPKey(local, duty)
	}

	conn, err := c.options.open(c.source, local)
	if err != nil {
		c.withoutMADs(local, duty, err)
		return
	}
	defer conn.Close()
	probe := c.newProbe(conn, local)
	defer probe.close()
	if !active {
		if lid, _ := local.LID.Get(); duty.monitored && lid.Assigned() {
			probe.checkOwnCounters(ctx, duty, false)
		} else if duty.monitored {
			c.note("its state is reported, but counter queries need a LID")
		}
		c.stranded(duty, "the link is not active", "see above")
		return
	}
	probe.run(ctx, duty)
}

// checkLink reports whether the link is active.
func (c *checker) checkLink(local *host.Port, matters bool) bool {
	state, known := local.State.Get()
	physical, physicalKnown := local.PhysicalState.Get()
	switch {
	case !known:
		c.problem("the kernel does not give the state of the link", "see dmesg for errors from the driver or the firmware")
	case state == mad.StateActive:
		facts := "the link is active"
		if link, ok := local.Link.Get(); ok && link.Known() {
			facts += fmt.Sprintf(" at %g Gb/s", link.Gbps())
		}
		if lid, _ := local.LID.Get(); lid.Assigned() {
			facts += fmt.Sprintf(", with LID %d", lid)
		}
		c.ok("%s", facts)
		if planes := local.PlaneRates(); planes.Uneven() {
			c.problem("a plane is slow or down: they run at "+planes.String(), reseatAdvice)
		}
		return true
	case state > mad.StateDown:
		fix := smAdvice
		if local.Kind == host.OmniPath {
			fix = "start the fabric manager, opafm, on one node of the fabric"
		}
		c.problem(fmt.Sprintf("the link is up but %v: no subnet manager has activated it", state), fix)
	case local.LinkLayer == "Ethernet":
		c.problemIf(matters, "the link is down", "check the cable and the switch, and that `ip link` shows the interface as up")
	case physical == mad.PhysicalDisabled:
		c.problemIf(matters, "the link is down: the port is disabled", "enable it, as with ibportstate; a port whose cable is unsupported may disable itself")
	case physicalKnown:
		c.problemIf(matters, fmt.Sprintf("the link is down (%v)", physical), "check the cable, and that the switch port is powered and enabled")
	default:
		c.problemIf(matters, "the link is down", "check the cable and the switch")
	}
	return false
}

func (c *checker) checkPKey(local *host.Port, duty *duty) {
	fix := fmt.Sprintf(partitionAdvice, local.GUID)
	switch local.NewSubnet().Membership() {
	case host.NoMember:
		c.problem("the P_Key table has neither 0xffff nor 0x7fff, so counter and SA queries are dropped", fix)
	case host.LimitedMember:
		c.problemIf(duty.fabric, "the port is a limited member of the default partition (P_Key 0x7fff), so only full members answer its counter queries", fix)
	}
}

// withoutMADs describes a port that cannot be opened.
func (c *checker) withoutMADs(local *host.Port, duty *duty, err error) {
	cause, fix := fmt.Sprintf("%v ports take no MADs", local.Kind), "name an InfiniBand port after via"
	switch {
	case errors.Is(err, host.ErrNotInfiniBand):
	case errors.Is(err, host.ErrCaptured):
		cause, fix = "a captured tree takes no MADs", "unset "+host.RootVariable
	default:
		// These errors end with their remedy.
		text, remedy, found := strings.Cut(err.Error(), "; ")
		switch {
		case errors.Is(err, fs.ErrPermission):
			remedy += "; under pmcd the agent runs as root"
		case !found:
			remedy = "see dmesg for errors from the driver"
		}
		c.problem(text, remedy)
		cause, fix = "the port cannot be opened", "see above"
	}
	if duty.monitored {
		c.checkSysfsCounters(local, cause)
	}
	c.stranded(duty, cause, fix)
}

// stranded reports the config lines that depend on a port that is of no use.
func (c *checker) stranded(duty *duty, cause, fix string) {
	if len(duty.remote) > 0 {
		c.problem(fmt.Sprintf("%s cannot be reached: %s", plural.Of(len(duty.remote), "configured port"), cause), fix)
	}
	if duty.fabric {
		c.problem("the fabric cannot be swept: "+cause, fix)
	}
}

func (c *checker) checkSysfsCounters(local *host.Port, cause string) {
	for counter := range mad.AllCounters.All() {
		local.Counter(counter).Want()
	}
	c.source.Read()
	var (
		read int
		full mad.CounterSet
	)
	for counter := range mad.AllCounters.All() {
		if reading, ok := local.Counter(counter).Get(); ok {
			read++
			if reading.Saturated {
				full |= 1 << counter
			}
		}
	}
	if read+len(local.HW.All) == 0 {
		c.note("sysfs has no counters for it, and %s", cause)
		return
	}
	c.ok("its counters come from sysfs (%d standard, %d of the driver's own), because %s", read, len(local.HW.All), cause)
	if full != 0 {
		c.problem("stuck at their maximum, and so without a value: "+counterNames(full),
			"sysfs cannot clear a counter; use `pmdaib perfquery -R` or the fabric's own tools")
	}
}

func counterNames(set mad.CounterSet) string {
	var names []string
	for counter := range set.All() {
		names = append(names, counter.String())
	}
	return some(names)
}
