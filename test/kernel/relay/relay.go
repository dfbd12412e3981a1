// Package relay puts a port of a simulated fabric into the running kernel, as an
// adapter that real programs reach through ib_umad and sysfs. It needs the module
// in ../module, and so runs only in the kernel test's guest.
//
// The module holds the queues and decides nothing. This package is the link
// behind them, and the adapter's firmware.
package relay

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// Adapter is a device that the kernel calls relay0, relay1 and so on.
type Adapter struct {
	control     *os.File
	port        *sim.Port
	description *description
	fabric      *sim.Transport
	// running counts the goroutines, one for each direction. Unplug ends both.
	running sync.WaitGroup

	mu        sync.Mutex
	transfers map[uint64]*transfer // The key is the transaction id.
	mistakes  []error
	longest   int
}

// Plug makes an adapter appear. The port must be an adapter's first, and have a
// link. The kernel goes on seeing the state, LIDs and P_Keys that it has now.
func Plug(port *sim.Port, quirks Quirks) (*Adapter, error) {
	control, err := os.OpenFile(controlPath, os.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	a := &Adapter{
		control: control, port: port, description: describe(port, quirks),
		fabric: port.Attach(), transfers: map[uint64]*transfer{},
	}
	// The kernel asks the firmware about its counters while it registers the device.
	a.running.Go(a.serveKernel)
	a.running.Go(a.serveFabric)
	if err := a.register(); err != nil {
		return nil, errors.Join(fmt.Errorf("register the adapter: %w", err), a.Unplug())
	}
	return a, nil
}

func (a *Adapter) register() error {
	raw, err := a.control.SyscallConn()
	if err != nil {
		return err
	}
	var errno unix.Errno
	err = raw.Control(func(fd uintptr) {
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, plugRequest, uintptr(unsafe.Pointer(a.description)))
	})
	if errno != 0 {
		return errno
	}
	return err
}

// Unplug removes the adapter, whatever is in flight. A second call does nothing.
func (a *Adapter) Unplug() error {
	err := a.control.Close()
	if errors.Is(err, os.ErrClosed) {
		return nil
	}
	err = errors.Join(err, a.fabric.Close())
	a.running.Wait()
	return err
}

// TakeMistakes returns why packets have been dropped since the last call. A
// right packet that the fabric leaves unanswered is no mistake.
func (a *Adapter) TakeMistakes() []error {
	a.mu.Lock()
	defer a.mu.Unlock()
	mistakes := a.mistakes
	a.mistakes = nil
	return mistakes
}

// LongestTable returns the most segments that any SA table has taken.
func (a *Adapter) LongestTable() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.longest
}

// note records any error but those that come of unplugging.
func (a *Adapter) note(err error) {
	if err == nil || errors.Is(err, os.ErrClosed) || errors.Is(err, mad.ErrClosed) {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mistakes = append(a.mistakes, err)
}

func (a *Adapter) tellKernel(frames ...frame) {
	for i := range frames {
		_, err := a.control.Write(frames[i].bytes())
		a.note(err)
	}
}

func (a *Adapter) serveKernel() {
	var next frame
	for {
		if _, err := a.control.Read(next.bytes()); err != nil {
			a.note(err)
			return
		}
		if next.command != 0 {
			a.answerCommand(&next)
		} else {
			a.note(a.send(&next))
		}
	}
}

func (a *Adapter) answerCommand(command *frame) {
	answered := a.port.AnswerLocally(&command.mad)
	if !answered {
		command.length = 0
	}
	a.tellKernel(*command)
}

func (a *Adapter) send(packet *frame) error {
	if err := check(packet, &a.description.pKeys); err != nil {
		return err
	}
	switch {
	case packet.remoteLID == a.description.lid:
		a.loopBack(packet)
	case isRMPPControl(packet):
		a.tellKernel(a.steerTransfer(packet)...)
	default:
		address := mad.Address{LID: packet.remoteLID, QP: packet.remoteQP, QKey: packet.qKey, PKeyIndex: packet.pKeyIndex}
		_, err := a.fabric.Send([]mad.Packet{{Address: address, Data: packet.mad[:]}})
		return err
	}
	return nil
}

// loopBack returns a packet to the port that sent it. The kernel then has the
// firmware answer a request, and sends the reply, which comes through here too.
// A limited member's packet is refused, as both ends then have the limited key.
func (a *Adapter) loopBack(packet *frame) {
	if packet.localQP == 0 || a.description.pKeys[packet.pKeyIndex]&fullMember != 0 {
		a.tellKernel(*packet)
	}
}

func (a *Adapter) serveFabric() {
	for {
		replies, err := a.fabric.Receive()
		if err != nil {
			a.note(err)
			return
		}
		for i := range replies {
			a.tellKernel(a.packetsFor(&replies[i])...)
		}
	}
}

// packetsFor returns a reply as a packet or, if it is a table, its first segment.
func (a *Adapter) packetsFor(reply *mad.Packet) []frame {
	packet := frame{length: mad.Size, localQP: reply.QP, remoteQP: reply.QP, remoteLID: reply.LID}
	if reply.QP != 0 {
		packet.pKeyIndex = uint16(a.description.pKeys.managementIndex())
	}
	header, _ := mad.ParseHeader(reply.Data)
	if header.Method != mad.MethodGetTableResp || header.Status != 0 {
		copy(packet.mad[:], reply.Data)
		return []frame{packet}
	}

	table := newTransfer(packet, reply.Data)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.transfers[header.TID] = table
	a.longest = max(a.longest, len(table.segments))
	return table.upTo(1)
}

func (a *Adapter) steerTransfer(packet *frame) []frame {
	a.mu.Lock()
	defer a.mu.Unlock()
	id := packet.header().TID
	table := a.transfers[id]
	if table == nil {
		return nil
	}
	next, over := table.steer(packet)
	if over {
		delete(a.transfers, id)
	}
	return next
}
