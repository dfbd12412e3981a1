package host

import (
	"math"
	"slices"
	"strconv"

	"pmdaib/mad"
)

var counterFiles = [mad.NumCounters]string{
	mad.SymbolErrors:             "symbol_error",
	mad.LinkErrorRecovery:        "link_error_recovery",
	mad.LinkDowned:               "link_downed",
	mad.RcvErrors:                "port_rcv_errors",
	mad.RcvRemotePhysicalErrors:  "port_rcv_remote_physical_errors",
	mad.RcvSwitchRelayErrors:     "port_rcv_switch_relay_errors",
	mad.XmitDiscards:             "port_xmit_discards",
	mad.XmitConstraintErrors:     "port_xmit_constraint_errors",
	mad.RcvConstraintErrors:      "port_rcv_constraint_errors",
	mad.LocalLinkIntegrityErrors: "local_link_integrity_errors",
	mad.ExcessiveBufferOverruns:  "excessive_buffer_overrun_errors",
	mad.VL15Dropped:              "VL15_dropped",
	mad.XmitData:                 "port_xmit_data",
	mad.RcvData:                  "port_rcv_data",
	mad.XmitPkts:                 "port_xmit_packets",
	mad.RcvPkts:                  "port_rcv_packets",
	mad.XmitWait:                 "port_xmit_wait",
	mad.UnicastXmitPkts:          "unicast_xmit_packets",
	mad.UnicastRcvPkts:           "unicast_rcv_packets",
	mad.MulticastXmitPkts:        "multicast_xmit_packets",
	mad.MulticastRcvPkts:         "multicast_rcv_packets",
}

// omniPathUnit is the bytes in a flit, which hfi1's data counters count.
const omniPathUnit = 8

// A Counter is one of the standard counters, wherever the driver keeps it.
// Like a Value it is wanted, read and got, and nil if the port lacks it.
type Counter struct {
	parts []*Value[uint64] // to add up
	unit  uint64
	// narrowFull is where the counter sticks unless it has 64 bits, or 0.
	narrowFull uint64
}

// A Reading is the value of a Counter.
type Reading struct {
	Value uint64 // data is in bytes
	// Saturated marks a counter that is stuck at the top of its range.
	Saturated bool
}

// Counter returns a standard counter, or nil if the driver does not keep it.
func (p *Port) Counter(c mad.Counter) *Counter { return p.counters[c] }

// Want asks the next Read for the counter.
func (c *Counter) Want() {
	if c != nil {
		for _, part := range c.parts {
			part.Want()
		}
	}
}

// Get returns what the latest Read that wanted the counter found.
func (c *Counter) Get() (Reading, bool) {
	if c == nil {
		return Reading{}, false
	}
	var reading Reading
	for _, part := range c.parts {
		value, ok := part.Get()
		if !ok {
			return Reading{}, false
		}
		reading.Value += value * c.unit
		reading.Saturated = reading.Saturated || value == math.MaxUint64 || value != 0 && value == c.narrowFull
	}
	return reading, true
}

// findCounters looks for the files of each counter that has none yet. A counter
// keeps the files that it was first found in, so a series never mixes two sources.
func (p *Port) findCounters() {
	if p.LinkLayer == "" && exists(p.dir+"/link_layer") {
		return // The unit of data, and which files are filled, depend on the link layer.
	}
	files := list(p.dir + "/counters")
	for c := range mad.AllCounters.All() {
		if p.counters[c] == nil {
			p.counters[c] = p.counterInHW(c)
		}
		if p.counters[c] == nil && slices.Contains(files, counterFiles[c]) && p.fills(c) {
			p.counters[c] = p.counterInPMA(c, slices.Contains(files, counterFiles[mad.UnicastXmitPkts]))
		}
	}
}

func (p *Port) counterInHW(c mad.Counter) *Counter {
	for _, names := range p.hwChoices(c) {
		counter := &Counter{unit: 1}
		for _, name := range names {
			part := p.HW.file(name)
			if part == nil && len(p.Device.Ports) == 1 { // older kernels keep EFA's on the device
				part = p.Device.HW.file(name)
			}
			counter.parts = append(counter.parts, part)
		}
		if !slices.Contains(counter.parts, nil) {
			return counter
		}
	}
	return nil
}

// counterInPMA returns a file of counters/. The kernel does not say how wide
// the traffic counters are, but the unicast ones come only with 64 bits.
func (p *Port) counterInPMA(c mad.Counter, wideTraffic bool) *Counter {
	counter := &Counter{unit: 1, parts: []*Value[uint64]{counterFile(p.Device.queue, p.dir+"/counters/"+counterFiles[c])}}
	if mad.NarrowCounters.Has(c) && (!wideTraffic || !mad.TrafficCounters.Has(c)) {
		counter.narrowFull = mad.PortCounters.Fields[c].Max()
	}
	if mad.DataCounters.Has(c) {
		counter.unit = mad.DataUnit
		if p.Kind == OmniPath {
			counter.unit = omniPathUnit
		}
	}
	return counter
}

func counterFile(q *queue, paths ...string) *Value[uint64] {
	return newValue(q, longBackoff, parseNumber[uint64], firstFile(paths...))
}

type cmKey struct{ group, message string }

// CM returns a counter of the connection manager, such as "req" in the group
// "cm_tx_msgs". Older kernels keep these in a class of their own.
func (p *Port) CM(group, message string) *Value[uint64] {
	key := cmKey{group, message}
	if value, known := p.cm[key]; known || p.adapter != nil {
		return value
	}
	if p.cm == nil {
		p.cm = map[cmKey]*Value[uint64]{}
	}
	d, file := p.Device, "/"+group+"/"+message
	oldDir := d.host.classDir + "/infiniband_cm/" + d.Name + "/" + strconv.Itoa(int(p.Number))
	p.cm[key] = counterFile(d.queue, p.dir+file, oldDir+file)
	return p.cm[key]
}
