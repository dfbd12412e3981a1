package ibsim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"pmdaib/mad"
)

// controlTimeout bounds a control call, which a live simulator answers at once.
const controlTimeout = 10 * time.Second

var errRefused = errors.New("refused by the simulator")

// attachment is a client's slot in a simulator, and the control calls on it.
type attachment struct {
	node        string
	slot        uint32
	wholeTables bool

	mu      sync.Mutex // held for the length of a call
	control *os.File
}

// attach takes a slot, and returns it with its data socket.
func attach(name string, hello greeting) (*attachment, int, error) {
	node := hello.node
	if len(node) > maxNodeName {
		return nil, -1, fmt.Errorf("node name %q is over %d bytes; give its ID, such as H-0002c90300001000", node, maxNodeName)
	}
	// Other clients use their process ID, which stays below this range.
	hello.id = 1<<30 | rand.Uint32N(1<<30)
	control, err := bindSocket(numberedAddress(name, "ctl", hello.id))
	if err != nil {
		return nil, -1, err
	}
	a := &attachment{control: os.NewFile(uintptr(control), "ibsim control")}
	if err := unix.Connect(control, address(name, "ctl")); err != nil {
		return nil, -1, errors.Join(fmt.Errorf("no simulator is running: %w", err), a.control.Close())
	}
	data, err := bindSocket(numberedAddress(name, "in", hello.id))
	if err != nil {
		return nil, -1, errors.Join(err, a.control.Close())
	}

	reply, err := a.call(callConnect, hello.encode())
	if errors.Is(err, errRefused) {
		err = fmt.Errorf("%w: it has no node %q, or too many clients", err, node)
	}
	if err != nil {
		return nil, -1, errors.Join(err, a.control.Close(), unix.Close(data))
	}
	welcome := decodeGreeting(&reply)
	a.node, a.slot, a.wholeTables = welcome.node, welcome.id, welcome.tables == wholeTablesGranted
	if err := unix.Connect(data, numberedAddress(name, "out", a.slot)); err != nil {
		return nil, -1, errors.Join(err, a.detach(), unix.Close(data))
	}
	return a, data, nil
}

func (a *attachment) call(kind call, data [64]byte) ([64]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	message := newControl(kind, a.slot, data)
	if err := a.control.SetDeadline(time.Now().Add(controlTimeout)); err != nil {
		return data, err
	}
	if _, err := a.control.Write(message[:]); err != nil {
		return data, err
	}
	for {
		if _, err := a.control.Read(message[:]); err != nil {
			return data, err
		}
		// Anything else answers an earlier call, which timed out.
		switch message.call() {
		case kind:
			return *message.data(), nil
		case callFailed:
			return data, errRefused
		}
	}
}

// detach frees the slot. A simulator that has gone has none left to free.
func (a *attachment) detach() error {
	_, _ = a.call(callDisconnect, [64]byte{})
	return a.control.Close()
}

// Node returns the simulator's name for the node.
func (a *attachment) Node() string { return a.node }

// Vendor identifies the node's adapter.
func (a *attachment) Vendor() (Vendor, error) {
	data, err := a.call(callVendor, [64]byte{})
	return decodeVendor(&data), err
}

// NodeInfo returns the node's attribute of that name, without sending a MAD.
func (a *attachment) NodeInfo() (mad.NodeInfo, error) { return a.call(callNodeInfo, [64]byte{}) }

// PortInfo returns the attribute of that name for one of the node's ports,
// without sending a MAD. Zero means the port at which the client is attached.
func (a *attachment) PortInfo(port uint8) (mad.PortInfo, error) {
	return a.call(callPortInfo, [64]byte{port})
}

// PKeys returns the first 32 P_Keys of the attached port, big-endian.
func (a *attachment) PKeys() ([64]byte, error) { return a.call(callPKeys, [64]byte{}) }
