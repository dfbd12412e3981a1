package mad

// The attributes that say where a switch sends a packet. The last two are
// Mellanox's, and must not be sent to another maker's switch.
const (
	AttrLinearForwardingTable Attribute = 0x0019
	AttrVendorGeneralInfo     Attribute = 0xFF17
	AttrAdaptiveRoutingInfo   Attribute = 0xFF20
)

// Fields of SwitchInfo: how many LIDs its table can hold, and the highest in use.
var (
	SwitchLinearCapacity = Field{0, 16}
	SwitchLinearTop      = Field{48, 16}
)

// NoRoute is the exit for a LID whose packets the switch drops. Exit 0 is the
// switch itself.
const NoRoute = 255

// LIDsPerBlock is how many exits one block of a forwarding table holds.
const LIDsPerBlock = SMPDataSize

// ForwardingBlock returns the modifier of the block that holds a LID's exit.
func ForwardingBlock(lid LID) uint32 { return uint32(lid) / LIDsPerBlock }

// ExitFor returns a LID's exit from the block that holds it.
func ExitFor(lid LID, block []byte) uint8 { return block[lid%LIDsPerBlock] }

// VendorCapabilitiesModifier asks AttrVendorGeneralInfo for the mask of the
// vendor's SMPs that a node has.
const VendorCapabilitiesModifier = 4

// Fields of that mask, with a bit for each revision of adaptive routing, and of
// AttrAdaptiveRoutingInfo.
var (
	VendorHasAdaptiveRouting = Field{29, 2}
	AdaptiveRoutingEnabled   = Field{31, 1}
)
