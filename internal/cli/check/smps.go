package check

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"pmdaib/internal/device/host"
	"pmdaib/internal/read"
	"pmdaib/mad"
)

// findSMPFault reports whether the SMPs sent so far have shown that none leaves
// this machine. If so it says why, and the probe starts afresh without them, so
// that their silence is not taken for an M_Key.
func (p *probe) findSMPFault(ctx context.Context) bool {
	if !p.conn.HasSMI {
		return false
	}
	fault := p.conn.DiagnoseSMPs(ctx)
	if fault == nil || ctx.Err() != nil {
		return false
	}
	p.explainSMPFault(fault)
	p.Close()
	p.conn.HasSMI = false
	p.Probe = read.NewProbe(p.conn)
	return true
}

// explainSMPFault makes only a note of a port without QP0, since the agent loses no value by that.
func (p *probe) explainSMPFault(fault error) {
	if !errors.Is(fault, mad.ErrNoSMI) {
		fix := "see dmesg for errors from the driver or the firmware"
		if errors.Is(fault, unix.EINVAL) {
			fix = p.mKeyAdvice() + "; if the subnet has no M_Key, " + fix
		}
		p.problem(fault.Error(), fix)
		return
	}
	p.note("%v, so links and the topology come from the subnet manager", fault)
	switch device := p.local.Device; {
	case errors.Is(fault, fs.ErrPermission):
		p.note("a security module such as SELinux denies managing the subnet; see its audit log")
	case device.Twin == nil && hasPlanes(device):
		p.note("this adapter sends SMPs through a device of their own, which is missing; `rdma dev add smi-%s type SMI parent %[1]s` makes it until the next boot",
			device.Name)
	}
}

// hasPlanes reports whether a device is a ConnectX-8, which calls itself MT4131, or a later ConnectX.
func hasPlanes(device *host.Device) bool {
	const connectX8, pastConnectX = 4131, 4200
	model, _ := device.Model.Get()
	number, err := strconv.Atoi(strings.TrimPrefix(model, "MT"))
	return err == nil && number >= connectX8 && number < pastConnectX
}
