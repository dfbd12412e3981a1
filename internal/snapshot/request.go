package snapshot

// Request is the reading that one fetch needs.
type Request struct {
	Client Client
	// Ports holds indexes of [Host.Ports]. Samples, of the same length, is filled in for them.
	Ports   []int
	Samples []Sample
	Needs   Needs
	Fabrics []FabricRequest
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
