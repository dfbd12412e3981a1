package sim

import (
	"errors"
	"fmt"
	"time"

	"pmdaib/internal/device/ibsim"
	"pmdaib/mad"
)

// toolTimeout is when a C program is told that its request went unanswered. On
// hardware the kernel tells it, but the shim keeps no time.
const toolTimeout = 200 * time.Millisecond

// endpoint is a port with one client attached.
type endpoint struct {
	port    *Port
	native  bool
	replies *ibsim.Queue
}

// Accept implements ibsim.Handler. A client names its port as for FindPort.
func (f *Fabric) Accept(client ibsim.Client, replies *ibsim.Queue) (ibsim.Endpoint, error) {
	port := f.origin
	if client.Node != "" {
		var err error
		port, err = f.FindPort(client.Node)
		if err != nil {
			return nil, err
		}
	}
	return newEndpoint(port, client.Native, replies), nil
}

func newEndpoint(port *Port, native bool, replies *ibsim.Queue) *endpoint {
	replies.Delivered = port.fabric().delivered
	return &endpoint{port: port.addressee(), native: native, replies: replies}
}

func (e *endpoint) Close() error { return nil }

func (e *endpoint) Node() string {
	letter := [...]byte{mad.NodeCA: 'H', mad.NodeSwitch: 'S', mad.NodeRouter: 'R'}[e.port.Node.Type]
	return fmt.Sprintf("%c-%016x", letter, uint64(e.port.Node.GUID))
}

func (e *endpoint) Vendor() (ibsim.Vendor, error) {
	node := e.port.Node
	return ibsim.Vendor{VendorID: node.vendorID, DeviceID: uint32(node.deviceID), Revision: revision, Firmware: 1}, nil
}

func (e *endpoint) NodeInfo() (mad.NodeInfo, error) { return e.port.NodeInfo(), nil }

func (e *endpoint) PortInfo(number uint8) (mad.PortInfo, error) {
	port := e.port.sibling(int(number))
	if port == nil {
		return mad.PortInfo{}, mad.StatusBadValue
	}
	return port.PortInfo(), nil
}

func (e *endpoint) PKeys() ([64]byte, error) {
	defer e.port.fabric().lock().Unlock()
	return e.port.pKeyBlock(), nil
}

// SetSM refuses, since the fabric has its own manager and takes no SMP Sets.
func (e *endpoint) SetSM(bool) error { return errors.ErrUnsupported }

func (e *endpoint) Serve(requests []ibsim.Packet, now time.Time) {
	defer e.port.fabric().lock().Unlock()
	for i := range requests {
		request := &requests[i]
		header, _ := mad.ParseHeader(request.MAD()[:])
		if header.Method.IsResponse() || e.exchange(request, header, now) || e.native {
			continue
		}
		notice := e.replies.Add(now.Add(toolTimeout))
		notice.Packet = *request
		header.Put(notice.Packet.MAD()[:])
		notice.Packet.SetTimedOut()
	}
}

// exchange turns a request into its reply and queues that, or reports false.
func (e *endpoint) exchange(packet *ibsim.Packet, header mad.Header, now time.Time) bool {
	f := e.port.fabric()
	f.load.count(header)
	if f.lostOneWay(false) {
		return false
	}
	at := e.route(packet, header.Class)
	if at == nil {
		return false
	}
	due, tag := now.Add(f.roundTrip+at.Node.delay), tagNone
	if header.Class == mad.ClassVendor {
		due = due.Add(at.Node.vendorDelay(header, packet.MAD(), now))
	}
	table, answered := e.answer(at, packet, header)
	if !answered || f.lostOneWay(true) {
		return false
	}

	if f.chance(f.faults.Late) {
		due = due.Add(f.faults.LateBy)
	} else {
		tag = f.load.takeOff(header.Class, at.Node)
	}
	if f.chance(f.faults.Reorder) {
		due = due.Add(f.jitter())
	}
	reply := e.replies.Add(due)
	reply.Packet, reply.Long, reply.Tag = *packet, table, tag
	if f.chance(f.faults.Duplicate) {
		twin := e.replies.Add(due.Add(f.jitter()))
		twin.Packet, twin.Long = *packet, table
	}
	return true
}

// route returns the port at which a request arrives, or nil.
func (e *endpoint) route(packet *ibsim.Packet, class mad.Class) *Port {
	f, from := e.port.fabric(), e.port
	if from.Node.off {
		return nil
	}
	if class == mad.ClassDirectedSMP {
		return follow(from, packet.MAD())
	}
	to := f.subnet.owner(packet.Path().DestinationLID)
	switch {
	case to == nil || !f.reaches(from, to):
		return nil
	case class == mad.ClassSMP:
		return to.entrance(from)
	}
	keys, index := from.partitions(), 0
	if e.native {
		index = int(packet.PKeyIndex())
	}
	if index >= len(keys) || !to.admits(keys[index]) {
		return nil
	}
	return to
}

// answer lets a node turn a request into its reply, in place. It also returns
// the whole of a table.
func (e *endpoint) answer(at *Port, packet *ibsim.Packet, header mad.Header) (table []byte, answered bool) {
	f, node, message, path := at.fabric(), at.Node, packet.MAD(), packet.Path()
	switch {
	case header.Class.IsSMP():
		node.smps++
		if node.silence == Answers {
			header.Status, answered = at.answerSMP(header, message)
		}
	case header.Class == mad.ClassPMA:
		node.queries++
		if node.silence != Silent {
			header.Status, answered = f.answerPMA(at, path.DestinationQP, header, message)
		}
	case header.Class == mad.ClassVendor:
		header.Status, answered = node.answerVendor(header, message)
	case header.Class == mad.ClassCongestion && node.silence != Silent:
		header.Status, answered = at.answerCongestionControl(header, message), true
	case header.Class == mad.ClassSA && at == f.subnet.manager && node.silence != Silent:
		header.Status, table = f.answerSA(e.port, header, message)
		answered = true
	}
	if !answered {
		return nil, false
	}

	if header.Class == mad.ClassDirectedSMP {
		header.Status |= mad.StatusReturning
	}
	header.Method = header.Method.Response()
	header.Put(message[:])
	length := mad.Size
	if table != nil {
		header.Put(table)
		length = min(length, len(table))
	}
	packet.SetHeader(path.Reversed(), length)
	return table, true
}
