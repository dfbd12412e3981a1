package sim

import (
	"time"

	"pmdaib/mad"
)

// Where a node that redirects takes counter queries.
const (
	redirectQP   = 0x42
	redirectQKey = 0x1234abcd
)

// responseTime is the ClassPortInfo code for about a second.
const responseTime = 18

// answerPMA turns a counter query's attribute into the reply's, in place. It
// reports false if no agent listens on the QP, or the PM_Key is wrong.
func (f *Fabric) answerPMA(at *Port, qp uint32, header mad.Header, message *[mad.Size]byte) (mad.Status, bool) {
	node, data := at.Node, message[mad.DataOffset:]
	switch {
	case qp != 1 && (qp != redirectQP || !node.redirects):
		return 0, false
	case node.busy > 0:
		node.busy--
		return mad.StatusBusy, true
	case f.chance(f.faults.Busy):
		return mad.StatusBusy, true
	case node.redirects && qp == 1:
		putClassPortInfo(data, mad.ClassPMA)
		mad.RedirectLID.Set(data, uint64(at.lid))
		mad.RedirectPKey.Set(data, managementPKey)
		mad.RedirectQP.Set(data, redirectQP)
		mad.RedirectQKey.Set(data, redirectQKey)
		return mad.StatusRedirect, true
	case header.Method != mad.MethodGet && header.Method != mad.MethodSet:
		return mad.StatusUnsupportedMethod, true
	case header.Attribute == mad.AttrClassPortInfo:
		putClassPortInfo(data, mad.ClassPMA)
		node.pmaCapabilities().Put(data)
		return 0, true
	case node.pmKey != 0 && mad.Key(mad.PMAKey.Get(message[:])) != node.pmKey:
		node.violations++
		return 0, false
	}
	return at.answerCounters(header, data, f.now()), true
}

func putClassPortInfo(data []byte, class mad.Class) {
	clear(data)
	mad.ClassBaseVersion.Set(data, 1)
	mad.ClassVersion.Set(data, uint64(class.Version()))
	mad.ClassResponseTime.Set(data, responseTime)
}

func (p *Port) answerCounters(header mad.Header, data []byte, now time.Duration) mad.Status {
	number := mad.PortSelect.Get(data)
	driver := p.Node.has(DriverAnswers) && header.Method == mad.MethodGet
	ports := p.selectPorts(int(number), driver)
	if len(ports) == 0 {
		return mad.StatusBadValue
	}
	if header.Attribute == mad.AttrPortSamplesControl && header.Method == mad.MethodGet && !driver {
		clear(data)
		mad.SamplesTick.Set(data, uint64(p.Node.tick().Code))
		return 0
	}
	layout := ports[0].layoutOf(header.Attribute)
	if layout == nil && driver {
		layout = mad.PortCounters
	}
	if layout == nil {
		return mad.StatusUnsupportedAttribute
	}

	mask := layout.Select(data)
	var sums values
	for i := range ports {
		if header.Method == mad.MethodSet {
			ports[i].obey(layout, mask, now)
		}
		counts := ports[i].show(layout, now)
		for j := range layout.Fields {
			sums[j] += min(counts[j], layout.Fields[j].Max()-sums[j])
		}
	}

	clear(data)
	if !driver {
		mad.PortSelect.Set(data, number)
		layout.SetSelect(data, mask)
	}
	for i := range layout.Fields {
		if sums[i] != 0 {
			layout.Fields[i].Set(data, sums[i])
		}
	}
	return 0
}

// selectPorts returns the ports that a query to this one's LID means.
func (p *Port) selectPorts(number int, ignoreSelect bool) []Port {
	node := p.Node
	switch {
	case !node.IsSwitch() && (ignoreSelect || number == 0):
		number = int(p.Number)
	case number == mad.AllPorts && node.pmaCapabilities().Has(mad.PMAAllPorts):
		return node.ports[1:]
	case number > node.PortCount(), number == 0 && !node.enhancedPort0:
		return nil
	}
	return node.ports[number : number+1]
}

// layoutOf returns the port's layout of an attribute, or nil if it has none.
func (p *Port) layoutOf(attribute mad.Attribute) *mad.Layout {
	model := &p.Node.model
	switch {
	case attribute == mad.AttrPortCounters:
		return mad.PortCounters
	case attribute == mad.AttrPortCountersExtended && model.Capabilities.Has(mad.PMAExtendedNoIETF):
		return mad.PortCountersExtended
	case attribute == mad.AttrPortCountersExtended || !model.Details:
		return nil
	case attribute == mad.AttrExtendedSpeedsCounters && model.Capabilities.Has(mad.PMARSFEC) && p.fec() >= RSFEC:
		return mad.ExtendedSpeedsRSFEC
	}
	for _, layout := range Layouts() {
		if layout.Attribute == attribute {
			return layout
		}
	}
	return nil
}

func (p *Port) obey(layout *mad.Layout, mask uint64, now time.Duration) {
	p.sets++
	if source(layout) == mad.PortCountersExtended {
		p.cleared |= selected(layout, mask)
	}
	p.clear(layout, mask, now)
}

// show returns the counters as the node's model presents them.
func (p *Port) show(layout *mad.Layout, now time.Duration) values {
	counts := p.counters.read(layout, now)
	if source(layout) != mad.PortCountersExtended {
		return counts
	}
	node, wide := p.Node, layout == mad.PortCountersExtended
	filled := layout.Supported(node.model.Capabilities)
	switch {
	case node.has(DriverAnswers) && !wide:
		filled = filled&^mad.TrafficCounters | mad.SetOf(mad.XmitWait)
	case node.has(StuckWideErrors) && wide:
		filled &^= mad.ErrorCounters
	case node.has(WildWideErrors) && wide:
		counts[mad.RcvErrors] = 1<<64 - 40
	}
	for counter := range (mad.AllCounters &^ filled).All() {
		counts[counter] = 0
	}
	return counts
}
