package attach

import (
	"sync/atomic"

	"pmdaib/internal/device/host"
	"pmdaib/mad"
)

// managementPKey stands in a packet for wherever that P_Key is at the moment.
// No table is long enough to have such an index.
const managementPKey = 0xFFFF

// pkeyFollower keeps a long-lived client working when the subnet manager
// rewrites the P_Key table, as it does after the agent has started at boot.
// The table is costly to read, so only a loss puts it in doubt.
type pkeyFollower struct {
	mad.Transport
	table *host.Subnet
	lost  atomic.Bool
}

func (f *pkeyFollower) Send(packets []mad.Packet) (int, error) {
	if f.lost.Swap(false) {
		f.table.DoubtPKeys()
	}
	index := f.table.PKeyIndex()
	for i := range packets {
		if packets[i].PKeyIndex == managementPKey {
			packets[i].PKeyIndex = index
		}
	}
	return f.Transport.Send(packets)
}

func (f *pkeyFollower) Receive() ([]mad.Packet, error) {
	packets, err := f.Transport.Receive()
	for i := range packets {
		if packets[i].Lost {
			f.lost.Store(true)
		}
	}
	return packets, err
}
