package perfquery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"pmdaib/mad"
)

// reading is the counters of one port, or of several added up.
type reading struct {
	port   uint8
	layout *mad.Layout
	// These are the select fields of the node's reply, which the text report prints.
	portSelect, counterSelect, counterSelect2 uint64
	// counters is indexed like layout.Fields.
	counters []counter
}

type counter struct {
	value, limit uint64
	supported    bool
}

func (c counter) saturated() bool { return c.value == c.limit }

func decode(layout *mad.Layout, capabilities mad.PMACapabilities, port uint8, data []byte) reading {
	decoded := reading{
		port: port, layout: layout, counters: make([]counter, len(layout.Fields)),
		portSelect: mad.PortSelect.Get(data), counterSelect: layout.CounterSelect.Get(data), counterSelect2: layout.CounterSelect2.Get(data),
	}
	for i, field := range layout.Fields {
		decoded.counters[i] = counter{field.Get(data), field.Max(), capabilities.Has(field.Needs)}
	}
	return decoded
}

// sum adds readings of one layout as a switch does: a counter stops when full.
func sum(readings []reading) reading {
	total := readings[len(readings)-1]
	total.port, total.portSelect, total.counters = mad.AllPorts, mad.AllPorts, slices.Clone(total.counters)
	for _, other := range readings[:len(readings)-1] {
		for i := range total.counters {
			c := &total.counters[i]
			c.value += min(other.counters[i].value, c.limit-c.value)
		}
	}
	return total
}

// wideCounters returns the counters of PortCounters that the report takes from
// PortCountersExtended instead.
func (r *run) wideCounters() mad.CounterSet {
	wide := mad.PortCountersExtended.Supported(r.capabilities) & mad.NarrowCounters
	switch r.Report {
	case Extended:
		return wide
	case Hybrid:
		return wide &^ mad.ErrorCounters
	default:
		return 0
	}
}

// read returns a reading for each port, or for those before one that fails.
func (r *run) read(ctx context.Context) ([]reading, error) {
	layouts, err := r.layouts(ctx)
	if err != nil {
		return nil, err
	}
	attributes := []*mad.Layout{r.Report.layout()}
	switch hasWide := r.wideCounters() != 0; {
	case r.Report == Hybrid && hasWide:
		attributes = append(attributes, mad.PortCountersExtended)
	case r.Report == Hybrid:
		r.warn("the node has no 64-bit counters, so these are the 32-bit ones")
	case r.Report == Extended && !hasWide:
		r.warn("the node does not claim to have 64-bit counters, so these may mean nothing")
	}

	var requests []mad.Request
	for _, port := range r.Ports {
		for _, attribute := range attributes {
			requests = append(requests, attribute.Get(r.LID, port))
		}
	}
	data, err := r.exchange(ctx, requests)
	readings := make([]reading, len(data)/len(attributes))
	for i := range readings {
		own := data[i*len(attributes):]
		readings[i] = decode(layouts[i], r.capabilities, r.Ports[i], own[0])
		if len(attributes) > 1 {
			wide := decode(mad.PortCountersExtended, r.capabilities, r.Ports[i], own[1])
			for c := range r.wideCounters().All() {
				readings[i].counters[c] = wide.counters[c]
			}
		}
	}
	if err != nil {
		failed := attributes[len(data)%len(attributes)]
		err = &Failure{readFailure(failed), fmt.Errorf("LID %d port %d, %s: %w", r.LID, r.Ports[len(readings)], failed.Name, err)}
	}
	return readings, err
}

func readFailure(layout *mad.Layout) string {
	switch layout {
	case mad.PortCounters:
		return "perfquery"
	case mad.PortCountersExtended:
		return "perfextquery"
	default:
		return "cannot query " + layout.Name
	}
}

// layouts returns how to decode each port's reply. That of the lane counters
// depends on the port's error correction, which only SMPs tell.
func (r *run) layouts(ctx context.Context) ([]*mad.Layout, error) {
	layouts := slices.Repeat([]*mad.Layout{r.Report.layout()}, len(r.Ports))
	if r.Report != ExtendedSpeeds || !r.capabilities.Has(mad.PMARSFEC) {
		return layouts, nil
	}
	fail := func(summary string, err error) error {
		return &Failure{summary, fmt.Errorf("cannot tell which layout the lane counters of LID %d have: %w", r.LID, err)}
	}
	if r.node == nil {
		reply, err := r.client.Do(ctx, r.onPath(mad.SMPGet(r.LID, mad.AttrNodeInfo, 0)))
		if err != nil {
			return nil, fail("node info query failed", err)
		}
		r.node = new(mad.NodeInfo(reply.Data))
	}
	describing := r.Ports[0]
	if r.node.Type() == mad.NodeSwitch {
		describing = 0
	}
	reply, err := r.client.Do(ctx, r.onPath(mad.SMPGet(r.LID, mad.AttrPortInfo, uint32(describing))))
	if err != nil {
		return nil, fail("port info query failed", err)
	}
	if !(*mad.PortInfo)(reply.Data).Capabilities().Has(mad.PortHasInfoExtended) {
		r.warn("the port does not tell its error correction, so RS-FEC is taken to be off")
		return layouts, nil
	}

	const modeFailure = "smp query portinfo extended failed"
	requests := make([]mad.Request, len(r.Ports))
	for i, port := range r.Ports {
		requests[i] = mad.SMPGet(r.LID, mad.AttrPortInfoExtended, uint32(port))
	}
	modes, err := r.exchange(ctx, requests)
	if err != nil {
		return nil, fail(modeFailure, err)
	}
	for i, mode := range modes {
		if mad.RunsRSFEC(mode) {
			layouts[i] = mad.ExtendedSpeedsRSFEC
		}
		if r.sum && layouts[i] != layouts[0] {
			return nil, &Failure{readFailure(mad.ExtendedSpeeds), errors.New("only some of these ports run RS-FEC, so their counters cannot be added up; use -l")}
		}
	}
	return layouts, nil
}
