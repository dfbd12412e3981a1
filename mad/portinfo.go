package mad

// PortInfo is the attribute that describes one port. On a switch, the LID, the
// LMC, the SM and the capability masks are valid only in port 0's.
type PortInfo [SMPDataSize]byte

// Fields of PortInfo.
var (
	PortMKey               = Field{0, 64}
	PortGIDPrefix          = Field{64, 64}
	PortLID                = Field{128, 16}
	PortSMLID              = Field{144, 16}
	PortCapabilityMask     = Field{160, 32}
	PortLocalPort          = Field{224, 8}
	PortWidthEnabled       = Field{232, 8}
	PortWidthSupported     = Field{240, 8}
	PortWidthActive        = Field{248, 8}
	PortSpeedSupported     = Field{256, 4}
	PortStateField         = Field{260, 4}
	PortPhysicalState      = Field{264, 4}
	PortDownDefaultState   = Field{268, 4}
	PortMKeyProtection     = Field{272, 2}
	PortLMC                = Field{277, 3}
	PortSpeedActive        = Field{280, 4}
	PortSpeedEnabled       = Field{284, 4}
	PortNeighbourMTU       = Field{288, 4}
	PortSMSL               = Field{292, 4}
	PortVLCap              = Field{296, 4}
	PortMTUCap             = Field{332, 4}
	PortOperationalVLs     = Field{344, 4}
	PortMKeyViolations     = Field{352, 16}
	PortSpeedExt2Active    = Field{449, 2}
	PortSpeedExt2Supported = Field{451, 2}
	PortSpeedExt2Enabled   = Field{453, 3}
	PortCapabilityMask2    = Field{480, 16}
	PortSpeedExtActive     = Field{496, 4}
	PortSpeedExtSupported  = Field{500, 4}
	PortSpeedExtEnabled    = Field{507, 5}
)

// PortCapabilities holds CapabilityMask in bits 0-31 and CapabilityMask2 above.
type PortCapabilities uint64

// Port capabilities.
const (
	PortIsSM             PortCapabilities = 1 << 1
	PortHasNoSMI         PortCapabilities = 1 << 10
	PortHasExtSpeeds     PortCapabilities = 1 << 14
	PortHasMask2         PortCapabilities = 1 << 15
	PortHasInfoExtended  PortCapabilities = 0x0002 << 32
	PortHasExtSpeeds2    PortCapabilities = 0x0800 << 32
	portCapabilityMask32 PortCapabilities = 1<<32 - 1
)

// Has reports whether every bit of want is set.
func (c PortCapabilities) Has(want PortCapabilities) bool { return c&want == want }

// Mask returns the first 32 bits, the ones that sysfs shows.
func (c PortCapabilities) Mask() uint32 { return uint32(c & portCapabilityMask32) }

// PortState is the logical state of a link.
type PortState uint8

// Logical states.
const (
	StateDown PortState = iota + 1
	StateInit
	StateArmed
	StateActive
)

func (s PortState) String() string {
	return nameOf(s, []string{StateDown: "Down", StateInit: "Initializing", StateArmed: "Armed", StateActive: "Active"})
}

// PhysicalState is the physical state of a link.
type PhysicalState uint8

// Physical states.
const (
	PhysicalSleep PhysicalState = iota + 1
	PhysicalPolling
	PhysicalDisabled
	PhysicalTraining
	PhysicalLinkUp
	PhysicalRecovery
	PhysicalTest
)

func (s PhysicalState) String() string {
	return nameOf(s, []string{
		PhysicalSleep: "Sleep", PhysicalPolling: "Polling", PhysicalDisabled: "Disabled",
		PhysicalTraining: "Port Configuration Training", PhysicalLinkUp: "Link Up",
		PhysicalRecovery: "Error Recovery", PhysicalTest: "PHY Test",
	})
}

// Get returns one of PortInfo's fields.
func (p *PortInfo) Get(f Field) uint64 { return f.Get(p[:]) }

// Set changes one of PortInfo's fields.
func (p *PortInfo) Set(f Field, value uint64) { f.Set(p[:], value) }

// LID returns the port's base LID.
func (p *PortInfo) LID() LID { return LID(p.Get(PortLID)) }

// LMC returns how many low bits of the LID the port answers to.
func (p *PortInfo) LMC() uint8 { return uint8(p.Get(PortLMC)) }

// SMLID returns the LID of the master subnet manager.
func (p *PortInfo) SMLID() LID { return LID(p.Get(PortSMLID)) }

// State returns the logical state.
func (p *PortInfo) State() PortState { return PortState(p.Get(PortStateField)) }

// PhysicalState returns the physical state.
func (p *PortInfo) PhysicalState() PhysicalState { return PhysicalState(p.Get(PortPhysicalState)) }

// LinkUp reports whether a trained link leads to another port.
func (p *PortInfo) LinkUp() bool { return p.PhysicalState() == PhysicalLinkUp }

// Capabilities returns both capability masks.
func (p *PortInfo) Capabilities() PortCapabilities {
	capabilities := PortCapabilities(p.Get(PortCapabilityMask))
	if capabilities.Has(PortHasMask2) {
		capabilities |= PortCapabilities(p.Get(PortCapabilityMask2)) << 32
	}
	return capabilities
}

// ActiveMTU returns the code of the MTU in use on the link.
func (p *PortInfo) ActiveMTU() uint8 { return uint8(min(p.Get(PortMTUCap), p.Get(PortNeighbourMTU))) }

// MTUBytes turns an MTU code into bytes, and an invalid one into 0.
func MTUBytes(code uint64) int {
	if code < 1 || code > 5 {
		return 0
	}
	return 128 << code
}

// speeds joins the three generations of speed fields into one set.
func (p *PortInfo) speeds(capabilities PortCapabilities, base, ext, ext2 Field) SpeedSet {
	set := SpeedSet(p.Get(base)&7) << SDR
	if !capabilities.Has(PortHasExtSpeeds) {
		return set
	}
	const extendedOff = 30
	if codes := p.Get(ext); codes != extendedOff {
		set |= SpeedSet(codes&15) << FDR
	}
	if capabilities.Has(PortHasExtSpeeds2) {
		set |= SpeedSet(p.Get(ext2)&1) << XDR
	}
	return set
}

// Link returns the active width and speed, or the zero Link unless the link is
// up, since a free port may claim any. A switch's capabilities are those of
// its port 0. FDR10 reads as QDR here; see [RunsFDR10].
func (p *PortInfo) Link(capabilities PortCapabilities) Link {
	if !p.LinkUp() {
		return Link{}
	}
	return Link{
		Width: Width(p.Get(PortWidthActive)),
		Speed: p.speeds(capabilities, PortSpeedActive, PortSpeedExtActive, PortSpeedExt2Active).Fastest(),
	}
}

// Enabled returns what the port offers when its link trains.
func (p *PortInfo) Enabled(capabilities PortCapabilities) Offer {
	return Offer{
		Widths: WidthSet(p.Get(PortWidthEnabled)),
		Speeds: p.speeds(capabilities, PortSpeedEnabled, PortSpeedExtEnabled, PortSpeedExt2Enabled),
	}
}

// SetLink stores an active link, and an offer as both supported and enabled.
// It is the inverse of Link and Enabled.
func (p *PortInfo) SetLink(active Link, offer Offer) {
	setSpeeds := func(set SpeedSet, base, ext, ext2 Field) {
		if set >= 1<<FDR10 { // faster links show QDR in the old field
			set |= 1 << QDR
		}
		p.Set(base, uint64(set>>SDR)&7)
		p.Set(ext, uint64(set>>FDR)&15)
		p.Set(ext2, uint64(set>>XDR)&1)
	}
	p.Set(PortWidthActive, uint64(active.Width))
	p.Set(PortWidthEnabled, uint64(offer.Widths))
	p.Set(PortWidthSupported, uint64(offer.Widths))
	setSpeeds(1<<active.Speed, PortSpeedActive, PortSpeedExtActive, PortSpeedExt2Active)
	setSpeeds(offer.Speeds, PortSpeedEnabled, PortSpeedExtEnabled, PortSpeedExt2Enabled)
	setSpeeds(offer.Speeds, PortSpeedSupported, PortSpeedExtSupported, PortSpeedExt2Supported)
}
