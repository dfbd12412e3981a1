package diagnose

import (
	"cmp"
	"slices"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Cable is a link, or a module in a port that has none. Its JSON travels from a collector to `pmdaib cables`.
type Cable struct {
	// Ends has a switch first.
	Ends []CableEnd `json:"ends"`
	// State is "" if it is unknown, and Rate unless the link is up.
	State string `json:"state,omitempty"`
	Rate  string `json:"rate,omitempty"`
	// Findings holds the open ones, the worst first.
	Findings []CableFinding `json:"findings,omitempty"`
}

// CableFinding is the gist of a finding.
type CableFinding struct {
	finding.Class
	Text string `json:"text"`
}

// Why an end has no values, besides a device's [snapshot.Access].
const (
	NotYetRead = "not yet read"
	NotMine    = "read by another collector, or left out"
)

// CableEnd is the last reading of one end. Whatever it lacks is nil or "".
type CableEnd struct {
	finding.End
	LID mad.LID `json:"lid,omitempty"`
	// Unread says why there is no reading, or is "".
	Unread string `json:"unread,omitempty"`

	Medium      string    `json:"medium,omitempty"`
	Form        string    `json:"form,omitempty"`
	Revision    string    `json:"revision,omitempty"`
	Length      *float64  `json:"length_m,omitempty"`
	Temperature *float64  `json:"temperature_c,omitempty"`
	Voltage     *float64  `json:"voltage_v,omitempty"`
	RxPower     []float64 `json:"rx_power_mw,omitempty"`
	TxPower     []float64 `json:"tx_power_mw,omitempty"`
	Bias        []float64 `json:"bias_ma,omitempty"`

	FEC          string   `json:"fec,omitempty"`
	RawBER       *float64 `json:"raw_ber,omitempty"`
	EffectiveBER *float64 `json:"effective_ber,omitempty"`
	SymbolBER    *float64 `json:"symbol_ber,omitempty"`
	Margin       *int     `json:"fec_margin,omitempty"`
	DownReason   string   `json:"down_reason,omitempty"`
}

// Inventory lists the cables of which an end is picked.
func Inventory(f *snapshot.Fabric, open []*finding.Finding, picks func(finding.End) bool) (cables []Cable) {
	l, byPlace := &look{Fabric: f, topology: f.Discovery.Topology, tracker: &Tracker{}}, map[fabric.Place][]CableFinding{}
	for _, found := range open {
		for _, end := range found.Ends {
			if rules[found.Kind].ofCable {
				byPlace[end.Place()] = append(byPlace[end.Place()], CableFinding{found.Class(), found.Text})
			}
		}
	}
	for slot, p := range l.ports() {
		ends := l.cableAt(slot, p)
		picked := false
		for _, end := range ends {
			picked = picks(end) || picked // The caller may be noting what has matched.
		}
		if !picked {
			continue
		}
		cable := Cable{Findings: byPlace[ends[0].Place()]}
		if p.StateKnown {
			cable.State = p.State.String()
		}
		if p.StateKnown && p.Link.Known() {
			cable.Rate = p.Link.String()
		}
		for _, end := range ends {
			cable.Ends = append(cable.Ends, l.readingAt(end))
		}
		cables = append(cables, cable)
	}
	return cables
}

// cableAt returns the ends of what is plugged into a port, or nil if that is nothing or is listed at its other end.
func (l *look) cableAt(slot int32, p *snapshot.Port) link {
	far, reading := l.Ports.At(p.PeerSlot), l.Diagnostics.Port(p.Place())
	switch linked := p.Peer != nil && (p.Cabled || p.Expected); {
	case p.Node.Role == fabric.Aggregation || p.Peer != nil && p.Peer.Role == fabric.Aggregation:
	case linked && (far == nil || far.Foreign || slot < p.PeerSlot || !far.Cabled && !far.Expected):
		return l.linkAt(p)
	case !linked && reading != nil && reading.Module != nil:
		return link{l.end(p.Node, p.Number)}
	}
	return nil
}

func optional[T any](value T, known bool) *T {
	if !known {
		return nil
	}
	return &value
}

func (l *look) readingAt(named finding.End) CableEnd {
	end, p, device := CableEnd{End: named}, l.portAt(named.Place()), l.Diagnostics[named.GUID]
	if p != nil && p.LIDKnown {
		end.LID = p.LID
	}
	reading := device.Port(named.Port)
	switch {
	case p == nil || p.Foreign:
		end.Unread = NotMine
	case !p.Present:
		end.Unread = "out of reach"
	case device != nil && device.Access != snapshot.Readable:
		end.Unread = device.Access.String()
	case reading == nil:
		end.Unread = NotYetRead
	}
	if end.Unread != "" {
		return end
	}
	if m := reading.Module; m != nil {
		end.Vendor, end.Part, end.Serial, end.Revision, end.Form, end.Medium = m.Vendor, m.Part, m.Serial, m.Revision, m.Form, m.Medium.String()
		end.Length, end.Temperature, end.Voltage = optional(m.Length.Get()), optional(m.Temperature.Get()), optional(m.Voltage.Get())
		end.RxPower, end.TxPower, end.Bias = m.RxPower.Values, m.TxPower.Values, m.Bias.Values
	}
	if fec, known := reading.FEC.Get(); known {
		end.FEC = fec.String()
	}
	if e := reading.Errors; e != nil {
		end.RawBER, end.EffectiveBER, end.SymbolBER = optional(e.Raw.Get()), optional(e.Effective.Get()), optional(e.Symbol.Get())
	}
	end.Margin = optional(reading.Margin())
	if reading.LinkDown != nil && reading.LinkDown.Local != mad.DownNever {
		end.DownReason = reading.LinkDown.Local.String()
	}
	return end
}

// SortCables puts the worst first: by their findings, then by their bit errors, and then by their dimmest lane.
func SortCables(cables []Cable) {
	type ranked struct {
		Cable
		// badness has what matters most first.
		badness [6]float64
	}
	all := make([]ranked, len(cables))
	for i, cable := range cables {
		all[i].Cable = cable
		worst := func(rank int, value float64) { all[i].badness[rank] = max(all[i].badness[rank], value) }
		for _, found := range cable.Findings {
			if found.Muted {
				worst(1, float64(found.Severity))
			} else {
				worst(0, float64(found.Severity))
			}
		}
		for _, end := range cable.Ends {
			for n, ber := range []*float64{end.SymbolBER, end.EffectiveBER, end.RawBER} {
				if ber != nil {
					worst(2+n, *ber)
				}
			}
			for _, milliwatts := range end.RxPower {
				worst(5, 1/(1+milliwatts))
			}
		}
	}
	slices.SortFunc(all, func(a, b ranked) int {
		first, second := a.Ends[0], b.Ends[0]
		return cmp.Or(slices.Compare(b.badness[:], a.badness[:]), cmp.Compare(first.Name, second.Name), fabric.ComparePlaces(first.Place(), second.Place()))
	})
	for i := range all {
		cables[i] = all[i].Cable
	}
}
