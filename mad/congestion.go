package mad

// ClassCongestion is the class of congestion control. Its attributes start at
// [DataOffset], and its requests bear a CC_Key of 0.
const ClassCongestion Class = 0x21

// Attributes of congestion control.
const (
	AttrCongestionInfo          Attribute = 0x0011
	AttrSwitchCongestionSetting Attribute = 0x0014
	AttrCACongestionSetting     Attribute = 0x0016
	AttrCongestionControlTable  Attribute = 0x0017 // the modifier is the block
)

// CongestionTableBlock is the number of entries in a block of the control table.
const CongestionTableBlock = 64

// CongestionTableLimit is the index of the control table's last entry. Each block repeats it.
var CongestionTableLimit = Field{0, 16}

// CongestionGet returns the request for an attribute of congestion control.
func CongestionGet(lid LID, attribute Attribute, modifier uint32) Request {
	return Request{Class: ClassCongestion, Method: MethodGet, Attribute: attribute, Modifier: modifier, LID: lid}
}
