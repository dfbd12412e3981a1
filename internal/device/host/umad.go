package host

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Why a port takes no MADs.
var (
	// ErrNotInfiniBand holds for as long as the device keeps its Generation.
	ErrNotInfiniBand = errors.New("MADs need a physical InfiniBand port")
	ErrCaptured      = errors.New("a captured sysfs tree has no devices to open; unset " + RootVariable + " to use this machine's")
	ErrNoUmad        = errors.New("it has no umad device; load the module with `modprobe ib_umad`")
)

// Nodes are the device files through which a port takes MADs.
type Nodes struct {
	// General carries counter and SA queries.
	General string
	// SMP is General, or the file of a twin, or "" for a port without QP0.
	SMP string
	// FirstHop is the number of the port that SMP belongs to.
	FirstHop uint8
}

// Nodes finds the port's device files, or says why it has none. Their numbers
// change when a driver is reloaded, so ask again before each open. It may Read.
func (p *Port) Nodes() (Nodes, error) {
	if p.Kind != InfiniBand {
		return Nodes{}, fmt.Errorf("its kind is %s, and %w", p.Kind, ErrNotInfiniBand)
	}
	if p.Device.host.Captured() {
		return Nodes{}, ErrCaptured
	}
	return p.findNodes()
}

func (p *Port) findNodes() (Nodes, error) {
	nodes := Nodes{General: p.umadNode(), FirstHop: p.Number}
	switch {
	case nodes.General == "":
		return Nodes{}, ErrNoUmad
	case !p.noSMI:
		nodes.SMP = nodes.General
	case p.Device.Twin != nil:
		if plane := p.plane(); plane != nil {
			nodes.SMP, nodes.FirstHop = plane.umadNode(), plane.Number
		}
	}
	return nodes, nil
}

func (p *Port) umadNode() string {
	dir := p.Device.host.classDir + "/infiniband_mad/"
	for _, name := range list(dir) {
		// Its neighbour issmN would announce a subnet manager if opened.
		if strings.HasPrefix(name, "umad") && readWord(dir+name+"/ibdev") == p.Device.Name &&
			readWord(dir+name+"/port") == strconv.Itoa(int(p.Number)) {
			return "/dev/infiniband/" + name
		}
	}
	return ""
}
