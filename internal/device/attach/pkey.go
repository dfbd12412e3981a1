package attach

import (
	"sync/atomic"

	"pmdaib/internal/device/host"
	"pmdaib/mad"
)

// managementPKey is a placeholder for the index that the management P_Key has when a packet is sent.
// No table is long enough to have such an index.
const managementPKey = 0xFFFF

// pkeyFollower keeps a long-lived client working when the subnet manager
// rewrites the P_Key table, as it does after the agent has started at boot.
// The table is costly to read, so it is read again only after a packet is lost.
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
