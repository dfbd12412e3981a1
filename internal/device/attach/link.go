package attach

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"pmdaib/internal/device/host"
	"pmdaib/mad"
)

// ErrNoQP0 is the cause for a port that the kernel describes as having none.
var ErrNoQP0 = fmt.Errorf("%w: it has no QP0", mad.ErrNoSMI)

// A Link is an open way through a port, with what is known of its SMPs.
type Link struct {
	transport mad.Transport
	firstHop  uint8
	noSMI     error  // why it carries no SMPs, or nil
	spool     *spool // nil unless the SMPs go through the kernel
	// openForReports opens a further way, at which the SA's Reports arrive. It is nil if there is none.
	openForReports func(*host.Subnet) (mad.Transport, error)
}

// LinkWithoutSMPs returns the link of a port that takes only counter and SA
// queries, for a cause that matches [mad.ErrNoSMI].
func LinkWithoutSMPs(general mad.Transport, firstHop uint8, cause error) Link {
	return Link{transport: general, firstHop: firstHop, noSMI: cause}
}

// LinkWithSMPs returns the link of a port whose SMPs have a file of their own.
func LinkWithSMPs(general, smp mad.Transport, firstHop uint8) Link {
	spool := newSpool(smp)
	return Link{transport: joinTwins(general, spool), firstHop: firstHop, spool: spool}
}

// SMPFault returns why SMPs do not leave this machine, or nil if they do as far
// as is known. An SMP that goes unanswered then says nothing of any M_Key. If
// the error matches [mad.ErrNoSMI], no SMP will ever leave. It is safe for
// concurrent use, and never waits.
func (c *Conn) SMPFault() error {
	if c.link.spool == nil {
		return c.link.noSMI
	}
	return c.link.spool.fault()
}

// DiagnoseSMPs is SMPFault for a caller that can wait. An SMP for the local port
// fails alike on an adapter whose firmware is at fault and on one that may send
// none. Only an SMP for the neighbour tells the two apart, so this sends one if need be.
func (c *Conn) DiagnoseSMPs(ctx context.Context) error {
	fault := c.SMPFault()
	if fault == nil || errors.Is(fault, mad.ErrNoSMI) {
		return fault
	}
	request := mad.DirectedGet(mad.Route([]byte{c.FirstHop}), mad.AttrNodeInfo, 0)
	request.Tries = 1
	_, _ = c.Do(ctx, request) // What matters is whether it could be sent.
	return cmp.Or(c.SMPFault(), fault)
}
