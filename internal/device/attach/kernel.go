package attach

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"pmdaib/internal/device/host"
	"pmdaib/mad"
	"pmdaib/umad"
)

// kernel is the backend of real devices.
type kernel struct{ host *host.Host }

func (k kernel) devices() ([]*host.Device, error) { return k.host.Devices() }

func (kernel) close() error { return nil }

func (kernel) open(port *host.Port) (Link, error) {
	nodes, err := port.Nodes()
	if err != nil {
		return Link{}, err
	}
	link, err := openLink(nodes)
	link.openForReports = func(*host.Subnet) (mad.Transport, error) {
		port, err := umad.Open(nodes.General, umad.Options{Classes: []mad.Class{mad.ClassSA}, Reports: true})
		if errors.Is(err, unix.EINVAL) {
			err = fmt.Errorf("%w; another program on this port receives the SA's notices", err)
		}
		return port, err
	}
	return link, err
}

func openLink(nodes host.Nodes) (Link, error) {
	general, err := openNode(nodes.General, mad.ClassPMA, mad.ClassSA, mad.ClassVendor, mad.ClassCongestion)
	if err != nil {
		return Link{}, err
	}
	if nodes.SMP == "" {
		return LinkWithoutSMPs(general, nodes.FirstHop, ErrNoQP0), nil
	}
	// SMPs get a file of their own even on one device, since a write that waits
	// for firmware holds up every other use of its file.
	smp, err := openNode(nodes.SMP, mad.ClassSMP, mad.ClassDirectedSMP)
	if err != nil {
		return Link{}, errors.Join(err, general.Close())
	}
	if refusal := smp.Refusal(mad.ClassDirectedSMP); refusal != nil {
		_ = smp.Close() // nothing was written to it
		return LinkWithoutSMPs(general, nodes.FirstHop, refusal), nil
	}
	return LinkWithSMPs(general, smp, nodes.FirstHop), nil
}

// openNode opens a umad device, and adds the remedy to the usual failures.
func openNode(path string, classes ...mad.Class) (*umad.Port, error) {
	port, err := umad.Open(path, umad.Options{Classes: classes})
	switch {
	case errors.Is(err, unix.EACCES):
		err = fmt.Errorf("%w; run as root, or let a udev rule give your group the device", err)
	case errors.Is(err, unix.EPERM):
		err = fmt.Errorf("%w; run outside the container, or give it the device and the device's network namespace", err)
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%w; the kernel has the device, so in a container pass /dev/infiniband through", err)
	}
	return port, err
}
