package mad

// Performance management attributes.
const (
	AttrPortCounters           Attribute = 0x0012
	AttrRcvErrorDetails        Attribute = 0x0015
	AttrXmitDiscardDetails     Attribute = 0x0016
	AttrVLXmitWait             Attribute = 0x001C
	AttrPortCountersExtended   Attribute = 0x001D
	AttrExtendedSpeedsCounters Attribute = 0x001F
	AttrXmitDataSL             Attribute = 0x0036
	AttrRcvDataSL              Attribute = 0x0037
)

// AllPorts selects the sum over a switch's ports, given PMAAllPorts.
const AllPorts = 0xFF

// DataUnit is the bytes in one unit of a data counter, at every link width.
const DataUnit = 4

// Fields of ClassPortInfo, and the port number in every counter attribute.
var (
	ClassBaseVersion     = Field{0, 8}
	ClassVersion         = Field{8, 8}
	ClassCapabilityMask  = Field{16, 16}
	ClassCapabilityMask2 = Field{32, 27}
	ClassResponseTime    = Field{59, 5}
	RedirectSL           = Field{200, 4}
	RedirectLID          = Field{224, 16}
	RedirectPKey         = Field{240, 16}
	RedirectQP           = Field{264, 24}
	RedirectQKey         = Field{288, 32}

	PortSelect = Field{8, 8}
)

// PMAKey is the place of the PM_Key in a whole MAD: straight after the common
// header, where every other class has its key.
var PMAKey = Field{192, 64}

// PMACapabilities holds ClassPortInfo's CapabilityMask in bits 0-15 and its
// CapabilityMask2 above.
type PMACapabilities uint64

// Capabilities of a performance management agent.
const (
	PMAAllPorts       PMACapabilities = 1 << 8
	PMAExtended       PMACapabilities = 1 << 9  // all eight 64-bit traffic counters
	PMAExtendedNoIETF PMACapabilities = 1 << 10 // 64-bit data and packets only
	PMAXmitWait       PMACapabilities = 1 << 12
	PMARSFEC          PMACapabilities = 1 << 14
	PMAQP1Dropped     PMACapabilities = 1 << 15
	PMAHasKey         PMACapabilities = 1 << 16
	PMAWideErrors     PMACapabilities = 1 << 17
)

// ParsePMACapabilities reads them from a ClassPortInfo.
func ParsePMACapabilities(classPortInfo []byte) PMACapabilities {
	return PMACapabilities(ClassCapabilityMask.Get(classPortInfo) | ClassCapabilityMask2.Get(classPortInfo)<<16)
}

// Put stores the capabilities in a ClassPortInfo.
func (c PMACapabilities) Put(classPortInfo []byte) {
	ClassCapabilityMask.Set(classPortInfo, uint64(c))
	ClassCapabilityMask2.Set(classPortInfo, uint64(c>>16))
}

// Has reports whether the agent has every capability in want. PMAExtended
// includes PMAExtendedNoIETF.
func (c PMACapabilities) Has(want PMACapabilities) bool {
	if c&PMAExtended != 0 {
		c |= PMAExtendedNoIETF
	}
	return c&want == want
}

// CounterField places one counter in one attribute.
type CounterField struct {
	Field
	Name   string          // as infiniband-diags prints it
	Select uint64          // the bit that clears it, in the numbering of Layout.SetSelect
	Needs  PMACapabilities // without these the field holds no value
}

// Layout is a counter attribute. Decoding, clearing, printing and simulating
// all read the same one.
type Layout struct {
	Name      string
	Attribute Attribute
	// Fields is indexed by Counter in PortCounters and PortCountersExtended,
	// and is in wire order elsewhere.
	Fields []CounterField
	// CounterSelect2 has no width where the attribute lacks it.
	CounterSelect, CounterSelect2 Field
}

// SetSelect stores the counters to clear. Bits beyond CounterSelect's width go
// to CounterSelect2.
func (l *Layout) SetSelect(data []byte, mask uint64) {
	l.CounterSelect.Set(data, mask)
	if l.CounterSelect2.Width > 0 {
		l.CounterSelect2.Set(data, mask>>l.CounterSelect.Width)
	}
}

// Select is the inverse of SetSelect.
func (l *Layout) Select(data []byte) uint64 {
	return l.CounterSelect.Get(data) | l.CounterSelect2.Get(data)<<l.CounterSelect.Width
}

// portSelects spares each counter query an allocation.
var portSelects = func() (table [256][2]byte) {
	for port := range table {
		table[port][1] = byte(port)
	}
	return table
}()

// Get returns the request that reads the attribute of one port.
func (l *Layout) Get(lid LID, port uint8) Request { return PMAGet(lid, l.Attribute, port) }

// Clear returns the request that zeroes the counters in mask. Mask 0 selects none.
func (l *Layout) Clear(lid LID, port uint8, mask uint64) Request {
	data := make([]byte, 24)
	PortSelect.Set(data, uint64(port))
	l.SetSelect(data, mask)
	return Request{Class: ClassPMA, Method: MethodSet, Attribute: l.Attribute, LID: lid, Data: data}
}
