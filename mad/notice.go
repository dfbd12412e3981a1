package mad

import "encoding/binary"

// The SA passes a trap on to its subscribers as a Report of a Notice.
const (
	AttrNotice     Attribute = 0x0002
	AttrInformInfo Attribute = 0x0003

	MethodReport     Method = 0x06
	MethodReportResp Method = 0x86
)

// Trap is the number of a generic notice.
type Trap uint16

// The traps that tell of a change in the topology.
const (
	TrapPortJoined  Trap = 64
	TrapPortLeft    Trap = 65
	TrapLinkChanged Trap = 128 // at some port of a switch
	TrapNodeChanged Trap = 144 // its description or its capabilities
)

// Notice is what a trap says. It names its subject by either LID or port GUID, and the other is 0.
type Notice struct {
	Trap Trap
	LID  LID
	Port GUID
}

// ParseNotice reads the attribute of a Report. It reports false for any trap but the four above.
func ParseNotice(data []byte) (Notice, bool) {
	const size, generic = 80, 0x80
	if len(data) < size || data[0]&generic == 0 {
		return Notice{}, false
	}
	notice := Notice{Trap: Trap(binary.BigEndian.Uint16(data[4:]))}
	switch notice.Trap {
	case TrapPortJoined, TrapPortLeft:
		notice.Port = GUID(binary.BigEndian.Uint64(data[24:])) // the second half of a GID
	case TrapLinkChanged:
		notice.LID = LID(binary.BigEndian.Uint16(data[10:]))
	case TrapNodeChanged:
		notice.LID = LID(binary.BigEndian.Uint16(data[12:]))
	default:
		return Notice{}, false
	}
	return notice, true
}

// Fields of InformInfo.
var (
	informFirstLID     = Field{128, 16}
	informGeneric      = Field{176, 8}
	informSubscribe    = Field{184, 8}
	informType         = Field{192, 16}
	informTrap         = Field{208, 16}
	informQP           = Field{224, 24}
	informResponseTime = Field{251, 5}
	informProducer     = Field{264, 24}
)

// Subscribe returns the request for a trap's notices, wherever it is raised. Repeating it does no harm.
func Subscribe(trap Trap) Request {
	request := informAbout(trap)
	informSubscribe.Set(request.Data, 1)
	return request
}

// Unsubscribe returns the request that undoes [Subscribe].
func Unsubscribe(trap Trap) Request {
	request := informAbout(trap)
	informQP.Set(request.Data, 1) // The SA has filed the subscription under the QP that it came from.
	return request
}

func informAbout(trap Trap) Request {
	const size, aboutASecond = 36, 18
	data := make([]byte, size)
	informFirstLID.Set(data, uint64(PermissiveLID))
	informGeneric.Set(data, 1)
	informType.Set(data, 0xFFFF)
	informTrap.Set(data, uint64(trap))
	informResponseTime.Set(data, aboutASecond)
	informProducer.Set(data, 0xFFFFFF)
	return Request{Class: ClassSA, Method: MethodSet, Attribute: AttrInformInfo, Data: data}
}

// takeReport answers a Report, which the SA would otherwise send again.
func (c *Client) takeReport(packet *Packet, header Header) {
	if c.options.Noticed == nil || header.Class != ClassSA || header.Attribute != AttrNotice || len(packet.Data) != Size {
		return
	}
	header.Method, header.Status = MethodReportResp, 0
	header.Put(packet.Data)
	answer := Packet{Address: packet.Address, Data: packet.Data}
	answer.QKey = DefaultQKey
	_, _ = c.transport.Send([]Packet{answer}) // A failure is as good as a loss on the wire.
	if notice, known := ParseNotice(packet.Data[SADataOffset:]); known {
		c.options.Noticed(notice)
	}
}
