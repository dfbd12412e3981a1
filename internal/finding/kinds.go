package finding

import "slices"

// Kind is a kind of finding. Stored findings and users' alerts hold these names.
type Kind string

// Kinds.
const (
	SubnetManager Kind = "subnet_manager"
	SwitchDown    Kind = "switch_down"
	LinkDown      Kind = "link_down"
	NodeSilent    Kind = "node_silent"
	LinkFlapping  Kind = "link_flapping"
	LinkErrors    Kind = "link_errors"
	LinkDegraded  Kind = "link_degraded"
	Miscabled     Kind = "miscabled"
	Discards      Kind = "discards"
	BER           Kind = "ber"
	Optics        Kind = "optics"
	SwitchHealth  Kind = "switch_health"
	Congestion    Kind = "congestion"
	Blind         Kind = "blind"
)

// Kinds lists them all, in the order in which findings of one severity are shown.
var Kinds = []Kind{
	SubnetManager, SwitchDown, LinkDown, NodeSilent, LinkFlapping, LinkErrors, LinkDegraded, SwitchHealth, BER, Optics, Miscabled, Congestion, Discards, Blind,
}

func (k Kind) rank() int { return slices.Index(Kinds, k) }
