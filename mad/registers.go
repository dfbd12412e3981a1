package mad

import (
	"bytes"
	"strings"
)

// Attributes of ClassVendor.
const (
	AttrGeneralInfo Attribute = 0x0017
	AttrRegister    Attribute = 0x0051
)

// VendorNVIDIA is the vendor ID of the devices that understand ClassVendor.
const VendorNVIDIA = 0x0002c9

// StatusUnknownRegister answers for a register that the device lacks.
const StatusUnknownRegister Status = 0x0014

// A register travels in blocks, after the block's number. All that is read here lies in the first.
const (
	RegisterOffset    = 4
	RegisterBlockSize = Size - VendorDataOffset - RegisterOffset
)

// GeneralInfoGet returns the request for a device's firmware and capabilities.
func GeneralInfoGet(lid LID) Request {
	return Request{Class: ClassVendor, Method: MethodGet, Attribute: AttrGeneralInfo, LID: lid}
}

// Register is one of NVIDIA's registers, or one page of it. Only a device with
// [InfoHasRegisters] may be asked for any.
type Register struct {
	Name string
	ID   uint16
	// Page has the value PageNumber, in a register that has pages.
	Page       Field
	PageNumber uint8
	// Index picks the port, sensor or fan, in a register that has one of each.
	Index Field
	// ByIBPort says that a port may be named by its InfiniBand number too.
	ByIBPort bool
	// OverI2C says that the device has to ask a module, which is slow.
	OverI2C bool
}

// The registers.
var (
	RegLinkState  = &Register{Name: "PDDR operation", ID: 0x5031, Page: DiagnosticPage, PageNumber: 0, Index: RegisterPort, ByIBPort: true}
	RegModule     = &Register{Name: "PDDR module", ID: 0x5031, Page: DiagnosticPage, PageNumber: 3, Index: RegisterPort, ByIBPort: true, OverI2C: true}
	RegLinkDown   = &Register{Name: "PDDR link down", ID: 0x5031, Page: DiagnosticPage, PageNumber: 6, Index: RegisterPort, ByIBPort: true}
	RegBitErrors  = &Register{Name: "PPCNT statistics", ID: 0x5008, Page: CounterGroup, PageNumber: 0x16, Index: RegisterPort, ByIBPort: true}
	RegPLR        = &Register{Name: "PPCNT PLR", ID: 0x5008, Page: CounterGroup, PageNumber: 0x22, Index: RegisterPort, ByIBPort: true}
	RegHistogram  = &Register{Name: "PPCNT histogram", ID: 0x5008, Page: CounterGroup, PageNumber: 0x23, Index: RegisterPort, ByIBPort: true}
	RegBins       = &Register{Name: "PPHCR", ID: 0x503E, Index: RegisterPort, ByIBPort: true}
	RegIBPort     = &Register{Name: "PLIB", ID: 0x500A, Index: RegisterPort}
	RegLanes      = &Register{Name: "PMLP", ID: 0x5002, Index: RegisterPort}
	RegProduct    = &Register{Name: "MSGI", ID: 0x9021}
	RegSensorList = &Register{Name: "MTCAP", ID: 0x9009}
	RegSensor     = &Register{Name: "MTMP", ID: 0x900A, Index: SensorNumber}
	RegFanList    = &Register{Name: "MFCR", ID: 0x9001}
	RegFan        = &Register{Name: "MFSM", ID: 0x9003, Index: FanNumber}
	RegFanAlarms  = &Register{Name: "FORE", ID: 0x9007}
)

// Registers lists every register.
var Registers = [...]*Register{
	RegLinkState, RegModule, RegLinkDown, RegBitErrors, RegPLR, RegHistogram, RegBins, RegIBPort, RegLanes,
	RegProduct, RegSensorList, RegSensor, RegFanList, RegFan, RegFanAlarms,
}

// Get returns the request for the register. A port is named by the chip's own
// number for it. Every bit that would clear, reset or lock anything is 0.
func (r *Register) Get(lid LID, index uint8) Request {
	data := make([]byte, RegisterOffset+8)
	if r.Page.Width != 0 {
		r.Page.Set(data[RegisterOffset:], uint64(r.PageNumber))
	}
	if r.Index.Width != 0 {
		r.Index.Set(data[RegisterOffset:], uint64(index))
	}
	if r == RegModule {
		ModuleInMicrowatts.Set(data[RegisterOffset:], 1)
	}
	return Request{Class: ClassVendor, Method: MethodGet, Attribute: AttrRegister, Modifier: uint32(r.ID), LID: lid, Data: data}
}

// GetByIBPort is Get for a port's InfiniBand number, in a register that is ByIBPort.
func (r *Register) GetByIBPort(lid LID, port uint8) Request {
	request := r.Get(lid, port)
	RegisterNumbering.Set(request.Data[RegisterOffset:], 1)
	return request
}

// FindRegister returns the register that a request asks for, or nil.
func FindRegister(modifier uint32, register []byte) *Register {
	for _, r := range Registers {
		if uint32(r.ID) == modifier && (r.Page.Width == 0 || r.Page.Get(register) == uint64(r.PageNumber)) {
			return r
		}
	}
	return nil
}

// Nth returns an element of an array whose first is f, and whose elements are so many bits apart.
func (f Field) Nth(n, stride int) Field { return Field{f.Offset + uint16(n*stride), f.Width} }

// Text is a run of characters, counted in bytes.
type Text struct{ Offset, Length int }

// Get returns the text without its padding. It may hold any bytes.
func (t Text) Get(data []byte) string {
	text, _, _ := bytes.Cut(bytes.TrimLeft(data[t.Offset:][:t.Length], "\x00"), []byte{0})
	return string(bytes.Trim(text, " "))
}

// Set stores as much of the text as fits, and pads it.
func (t Text) Set(data []byte, text string, padding byte) {
	copy(data[t.Offset:][:t.Length], text+strings.Repeat(string(padding), t.Length))
}
