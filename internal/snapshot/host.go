package snapshot

import (
	"time"

	"pmdaib/internal/config"
	"pmdaib/internal/device/host"
	"pmdaib/mad"
)

// Host is this machine's devices, and the ports that are read whenever they
// are fetched. The devices are the one part of a snapshot that is only lent: a
// fetch reads their files through them, and must not keep them.
type Host struct {
	Adapters []Adapter   // in order of instance
	Ports    []*HostPort // in order of instance
}

// Adapter is an RDMA device of this machine.
type Adapter struct {
	Instance int32
	*host.Device
}

// HostPort is what the config, or else the list of devices, says of a local or
// configured port. A [Sample] has the rest.
type HostPort struct {
	config.Port
	Instance int32
	// Local is the port in sysfs. It is nil for a port of another node.
	Local *host.Port
	// ByMAD says that the counters come from MADs, as opposed to sysfs.
	ByMAD bool
	// Timeout is the longest wait for any reply about the port.
	Timeout time.Duration
}

// Hiwat holds, for each narrow counter, the value past which it is cleared.
type Hiwat [mad.NumNarrowCounters]uint32

// Agent is what the agent says of its own work.
type Agent struct {
	mad.Stats
	ClearsMade     uint64 // hardware clears by this agent
	ClearsSeen     uint64 // readings that showed a clear by somebody else
	LIDDoubts      uint64 // times that every LID had to be confirmed again
	ConfigProblems int
	Hiwat          Hiwat
}
