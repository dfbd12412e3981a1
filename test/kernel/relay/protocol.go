package relay

import (
	"unsafe"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// This file mirrors ../module/protocol.h, which explains the fields.

const controlPath = "/dev/ib_relay"

// Quirks are ways in which a port differs from the usual one.
type Quirks uint32

const (
	// NoQP0 makes the kernel refuse to register anybody for SMPs.
	NoQP0 Quirks = 1 << iota
	// RefusesSMPs lets a program register for SMPs, and then fails each one. The
	// mlx5 driver does so on a function to which the firmware gives no SMI.
	RefusesSMPs
	// NeedsGRH makes the kernel refuse every address without a global route header.
	NeedsGRH
)

type description struct {
	nodeGUID, systemGUID, portGUID mad.GUID
	subnetPrefix                   uint64
	quirks                         Quirks
	capabilities                   uint32
	lid, smLID                     mad.LID
	state                          mad.PortState
	physicalState                  mad.PhysicalState
	width, speed                   uint8
	pKeys                          pKeyTable
	name                           [64]byte
}

type pKeyTable [32]uint16

// plugRequest is RELAY_PLUG. It holds the size of a description, so the module refuses one of another size.
const plugRequest = 1<<30 | unsafe.Sizeof(description{})<<16 | 'r'<<8 | 1

// describe returns what the kernel is to know of a simulated port.
func describe(port *sim.Port, quirks Quirks) *description {
	node, info, link := port.NodeInfo(), port.PortInfo(), port.Link()
	d := &description{
		nodeGUID: node.GUID(), systemGUID: node.SystemGUID(), portGUID: node.PortGUID(),
		subnetPrefix: info.Get(mad.PortGIDPrefix),
		quirks:       quirks, capabilities: info.Capabilities().Mask(),
		lid: info.LID(), smLID: info.SMLID(),
		state: info.State(), physicalState: info.PhysicalState(),
		// The kernel takes PortInfo's code for a width, and has one bit for each speed.
		width: uint8(link.Width), speed: 1 << (link.Speed - mad.SDR),
	}
	copy(d.pKeys[:], port.PKeys())
	copy(d.name[:], port.Node.Name())
	return d
}

type frame struct {
	command, length         uint32
	localQP, remoteQP, qKey uint32
	remoteLID               mad.LID
	pKeyIndex               uint16
	mad                     [mad.Size]byte
}

func (f *frame) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(f)), unsafe.Sizeof(*f)) }

func (f *frame) header() mad.Header {
	header, _ := mad.ParseHeader(f.mad[:])
	return header
}
