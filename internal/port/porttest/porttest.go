// Package porttest connects pollers and collectors to the simulator, in process.
package porttest

import (
	"sync"

	"pmdaib/internal/port"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// Uplink opens a simulated port. The caller closes its Client.
func Uplink(local *sim.Port, options mad.Options) *port.Uplink {
	return UplinkThrough(local, local.Client(options))
}

// UplinkThrough is Uplink for a client that is already attached at the port.
func UplinkThrough(local *sim.Port, client *mad.Client) *port.Uplink {
	return &port.Uplink{
		Client: client, GUID: local.GUID, Number: local.Number, FirstHop: local.Number,
		Subnet: func() (mad.LID, mad.LID) {
			info := local.PortInfo()
			return info.LID(), info.SMLID()
		},
		Unanswered: func() {}, ManagerChanged: func() {},
	}
}

// Truth returns all that a counter has ever counted, with data in bytes.
func Truth(p *sim.Port, counter mad.Counter) uint64 {
	if mad.DataCounters.Has(counter) {
		return p.Total(counter) * mad.DataUnit
	}
	return p.Total(counter)
}

// Numbers hands out instance numbers from memory. The zero value is ready.
type Numbers struct {
	mu     sync.Mutex
	byName map[string]int32
}

// Number returns a name's number, giving it the next one if it has none.
func (n *Numbers) Number(name string) (int32, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byName == nil {
		n.byName = map[string]int32{}
	}
	if _, known := n.byName[name]; !known {
		n.byName[name] = int32(len(n.byName))
	}
	return n.byName[name], true
}

// Lookup returns a name's number, if it has one.
func (n *Numbers) Lookup(name string) (int32, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	number, known := n.byName[name]
	return number, known
}

// Save does nothing.
func (*Numbers) Save() {}
