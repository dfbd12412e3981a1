package snapshot

// Request is the reading that one fetch needs.
type Request struct {
	Client Client
	// Ports holds indexes of [Host.Ports]. Samples, of the same length, is filled in for them.
	Ports   []int
	Samples []Sample
	Needs   Needs
	Fabrics []FabricRequest
	// Adapters is nil unless a metric needs vendor MADs.
	Adapters *AdapterRequest
}

// AdapterRequest is the registers of some local ports.
type AdapterRequest struct {
	// Wants is asked about each local port.
	Wants func(*HostPort) bool
	// Links is the bit errors, the margins and the reason for the last fall.
	// Each helps to choose the ports, but only a module goes unread unless it is asked for.
	Modules, Links, Health bool
	// Readings is filled in, by the port's instance.
	Readings map[int32]*Device
}

// Client names a series of fetches, in which no total may fall.
type Client struct {
	// Connection is pmcd's slot, and Context the client's own number for one of its contexts.
	Connection, Context int32
}

// FabricRequest is some ports of one fabric.
type FabricRequest struct {
	// From is the snapshot that Slots refer to.
	From  *Fabric
	Slots []int32
	Needs Needs
	// Deliver is given a port's index in Slots, and a sample that it must not keep.
	// The sample's Port is set only if it was read on the spot. Deliver may run
	// under a lock, so it must be quick.
	Deliver func(index int, sample *Sample)
}
