package ibtest

import (
	"testing"
	"time"

	"pmdaib/internal/device/ibsim"
	"pmdaib/mad"
)

// Script answers a request, given as its header and its attribute, with the
// attribute of the reply. A table holds that one record, padded to 8 bytes.
type Script func(header mad.Header, request []byte) ([]byte, mad.Status)

// ScriptedLID is the LID of a scripted fabric's local port and of its SM.
const ScriptedLID mad.LID = 1

// Scripted returns a fabric in which one function answers for every LID. It
// shows two programs the same bytes, be they ones that no simulator would send.
func Scripted(t testing.TB, script Script) Fabric { return Serve(t, &scripted{script: script}) }

type scripted struct {
	script  Script
	replies *ibsim.Queue
}

func (s *scripted) Accept(_ ibsim.Client, replies *ibsim.Queue) (ibsim.Endpoint, error) {
	return &scripted{s.script, replies}, nil
}

func (*scripted) Node() string                  { return "scripted" }
func (*scripted) Vendor() (ibsim.Vendor, error) { return ibsim.Vendor{}, nil }
func (*scripted) PKeys() ([64]byte, error)      { return [64]byte{0xFF, 0xFF}, nil }
func (*scripted) SetSM(bool) error              { return nil }
func (*scripted) Close() error                  { return nil }

func (*scripted) NodeInfo() (info mad.NodeInfo, _ error) {
	info.Set(mad.NodeTypeField, uint64(mad.NodeCA))
	for _, field := range []mad.Field{mad.NodePortCount, mad.NodeLocalPort, mad.NodeGUID, mad.NodePortGUID} {
		info.Set(field, 1)
	}
	return info, nil
}

func (*scripted) PortInfo(uint8) (info mad.PortInfo, _ error) {
	info.Set(mad.PortLID, uint64(ScriptedLID))
	info.Set(mad.PortSMLID, uint64(ScriptedLID))
	info.Set(mad.PortLocalPort, 1)
	info.Set(mad.PortStateField, uint64(mad.StateActive))
	info.Set(mad.PortPhysicalState, uint64(mad.PhysicalLinkUp))
	return info, nil
}

func (s *scripted) Serve(requests []ibsim.Packet, now time.Time) {
	for i := range requests {
		packet := &s.replies.Add(now).Packet
		*packet = requests[i]
		message := packet.MAD()[:]
		header, _ := mad.ParseHeader(message)
		attribute := message[header.Class.DataOffset():]

		var answer []byte
		if header.Class == mad.ClassDirectedSMP { // only a tool that looks at its own port sends one
			info, _ := s.NodeInfo()
			answer, header.Status = info[:], mad.StatusReturning
		} else {
			answer, header.Status = s.script(header, attribute)
		}
		clear(attribute[copy(attribute, answer):])
		header.Method = header.Method.Response()
		header.Put(message)

		length := mad.Size
		if header.Method == mad.MethodGetTableResp {
			words := (len(answer) + 7) / 8
			mad.SAStride.Set(message, uint64(words))
			length = mad.SADataOffset + 8*words
		}
		packet.SetHeader(requests[i].Path().Reversed(), length)
	}
}
