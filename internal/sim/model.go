package sim

import "pmdaib/mad"

// Model is how a node's performance agent behaves.
type Model struct {
	Name string
	// Capabilities are what it advertises, and decide which fields count.
	// Only a switch advertises mad.PMAAllPorts.
	Capabilities mad.PMACapabilities
	// Details says that it has the lane, detail, per-SL and per-VL attributes.
	Details bool
	Quirks  Quirks
}

// Quirks are ways in which real devices mislead.
type Quirks uint8

// Quirks.
const (
	// DriverAnswers is the mlx5 driver answering in the firmware's place. It
	// ignores PortSelect, leaves the narrow traffic counters at 0, fills
	// XmitWait without advertising it, and answers any attribute that it does
	// not know with the content of PortCounters.
	DriverAnswers Quirks = 1 << iota
	// StuckWideErrors leaves the 64-bit error counters at 0.
	StuckWideErrors
	// WildWideErrors has the 64-bit PortRcvErrors read just short of 2^64.
	WildWideErrors
	// JointClear clears a 64-bit traffic counter along with its 32-bit twin.
	JointClear
)

const (
	wideTraffic = mad.PMAAllPorts | mad.PMAExtended | mad.PMAXmitWait
	wideAll     = wideTraffic | mad.PMARSFEC | mad.PMAQP1Dropped | mad.PMAWideErrors
)

// The models.
var (
	// ModelNew has every counter in 64 bits.
	ModelNew = Model{Name: "new", Capabilities: wideAll, Details: true}
	// ModelWideTraffic has 64-bit traffic counters, but narrow errors and XmitWait.
	ModelWideTraffic = Model{Name: "wide-traffic", Capabilities: wideTraffic, Details: true}
	// ModelOld has PortCounters alone, without XmitWait.
	ModelOld = Model{Name: "old", Capabilities: mad.PMAAllPorts}

	ModelMLX5Driver  = Model{Name: "mlx5-driver", Capabilities: mad.PMAExtended, Quirks: DriverAnswers}
	ModelStuckErrors = Model{Name: "stuck-errors", Capabilities: wideAll, Details: true, Quirks: StuckWideErrors}
	ModelWildErrors  = Model{Name: "wild-errors", Capabilities: wideAll, Details: true, Quirks: WildWideErrors}
)

// Models returns the models that have a name.
func Models() []Model {
	return []Model{ModelNew, ModelWideTraffic, ModelOld, ModelMLX5Driver, ModelStuckErrors, ModelWildErrors}
}

// ModelForSpeed returns the model that is typical of a generation of hardware.
func ModelForSpeed(speed mad.Speed) Model {
	switch {
	case speed >= mad.HDR:
		return ModelNew
	case speed >= mad.FDR10:
		return ModelWideTraffic
	}
	return ModelOld
}

// Model returns how the node's performance agent behaves.
func (n *Node) Model() Model {
	defer n.fabric.lock().Unlock()
	return n.model
}

// SetModel changes how the node's performance agent behaves.
func (n *Node) SetModel(model Model) {
	defer n.fabric.lock().Unlock()
	n.model = model
}

// SetModel gives every node the same model.
func (f *Fabric) SetModel(model Model) {
	defer f.lock().Unlock()
	for _, node := range f.nodes {
		node.model = model
	}
}

// SetModelsBySpeed gives every node the model that goes with its fastest port.
func (f *Fabric) SetModelsBySpeed() {
	defer f.lock().Unlock()
	for _, node := range f.nodes {
		var speeds mad.SpeedSet
		for i := range node.ports {
			speeds |= node.ports[i].offer.Speeds
		}
		node.model = ModelForSpeed(speeds.Fastest())
	}
}

func (n *Node) has(quirk Quirks) bool { return n.model.Quirks&quirk != 0 }

func (n *Node) pmaCapabilities() mad.PMACapabilities {
	capabilities := n.model.Capabilities
	if n.pmKey != 0 {
		capabilities |= mad.PMAHasKey
	}
	if !n.IsSwitch() {
		capabilities &^= mad.PMAAllPorts
	}
	return capabilities
}
