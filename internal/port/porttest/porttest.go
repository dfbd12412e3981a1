// Package porttest connects pollers and collectors to the simulator, in process.
package porttest

import (
	"pmdaib/internal/port"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// Uplink opens a simulated port. The caller closes its Client.
func Uplink(local *sim.Port, options mad.Options) *port.Uplink {
	return &port.Uplink{
		Client: local.Client(options), GUID: local.GUID, Number: local.Number, FirstHop: local.Number,
		Subnet: func() (mad.LID, mad.LID) {
			info := local.PortInfo()
			return info.LID(), info.SMLID()
		},
		Unanswered: func() {},
	}
}

// Truth returns all that a counter has ever counted, with data in bytes.
func Truth(p *sim.Port, counter mad.Counter) uint64 {
	if mad.DataCounters.Has(counter) {
		return p.Total(counter) * mad.DataUnit
	}
	return p.Total(counter)
}
