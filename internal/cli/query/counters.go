package query

import (
	"pmdaib/internal/analysis"
	"pmdaib/internal/cli/rows"
	"pmdaib/internal/serve/fe"
	"pmdaib/mad"
)

func (s *session) flags() (flags uint32) {
	if s.Delta {
		flags |= fe.FlagDelta
	}
	if s.User {
		flags |= fe.FlagUserCounters
	}
	return flags
}

func (s *session) setPort(address fe.PortAddress) {
	s.Set("lid", rows.Number(address.LID))
	s.Set("port", rows.Number(address.Port))
}

func (s *session) setKind(flags uint32) {
	kind := "totals"
	if flags&fe.FlagDelta != 0 {
		kind = "deltas"
	} else if flags&fe.FlagUserCounters != 0 {
		kind = "user-controlled"
	}
	s.Set("kind", rows.Text(kind))
}

func (s *session) portCounters() error {
	c, err := fe.PortCounters.One(s.ctx, s.client, fe.CountersRequest{PortAddress: s.Port, Flags: s.flags(), Image: s.Image})
	if err != nil {
		return err
	}
	s.setPort(c.PortAddress)
	s.counters(fe.CounterFields[:], c.Values(), &c.Exact, analysis.Counters)
	s.setImage(c.Image)
	s.setKind(c.Flags)
	if c.Flags&fe.FlagDelta != 0 && s.client.Native() {
		s.Set("interval_seconds", rows.Decimal(float64(c.Exact.IntervalMicros)/1e6))
	}
	s.Set("lanes_down", rows.Number(c.LanesDownAndQuality>>4))
	if !s.client.Native() {
		s.Set("link_quality", rows.Number(c.LanesDownAndQuality&7))
	}
	s.Set("cleared_by_another", rows.Bool(c.Flags&fe.FlagUnexpectedClear != 0))
	return nil
}

func (s *session) vfPortCounters() error {
	c, err := fe.VFPortCounters.One(s.ctx, s.client, fe.VFCountersRequest{PortAddress: s.Port, Flags: s.flags(), VFRequest: s.vfRequest()})
	if err != nil {
		return err
	}
	s.Set("vf", rows.Text(c.Name.String()))
	s.setPort(c.PortAddress)
	s.counters(fe.VFCounterFields[:], c.Wide[:], &c.Exact, mad.DataCounters)
	s.setKind(c.Flags)
	if s.client.Native() {
		s.Set("service_level", rows.Number(c.Level))
	} else {
		s.setImage(c.Image)
	}
	s.Set("shared_with_other_vfs", rows.Bool(c.Flags&fe.FlagSharedLane != 0))
	return nil
}

// counters shows the standard values of a Fabric Executive, or else those of
// pmdaib's exact counters that the record can have.
func (s *session) counters(fields []fe.CounterField, standard []uint64, exact *fe.ExactCounters, possible mad.CounterSet) {
	counters := s.Table("counters", "counter", "value", "remarks")
	if !s.client.Native() {
		for n, value := range standard {
			counters.Add(rows.Text(fields[n].Name), rows.Number(value), rows.None)
		}
		return
	}
	s.Set("name", rows.Text(exact.Name.String()))
	s.Set("guid", guid(exact.GUID))
	for _, field := range fields {
		c, name := field.Counter, field.Name
		if !possible.Has(c) {
			continue
		}
		switch c {
		case mad.XmitData:
			name = "XmitBytes"
		case mad.RcvData:
			name = "RcvBytes"
		}
		switch value := rows.Number(exact.Values[c]); {
		case exact.Valid.Has(c):
			counters.Add(rows.Text(name), value, rows.None)
		case exact.Saturated.Has(c):
			counters.Add(rows.Text(name), rows.None, rows.Text("saturated; at least "+value.String()))
		default:
			counters.Add(rows.Text(name), rows.None, rows.Text("not available"))
		}
	}
}

func (s *session) setCleared(mask uint32) {
	s.Set("cleared_mask", hex(mask))
	if s.client.Native() {
		s.Note("Only the user-controlled counters (-U) restart. The hardware and PCP's metrics are untouched.")
	}
}

func (s *session) clearPort() error {
	done, err := fe.ClearPortCounters.One(s.ctx, s.client, fe.Clear{PortAddress: s.Port, Select: s.Select})
	if err == nil {
		s.setPort(done.PortAddress)
		s.setCleared(done.Select)
	}
	return err
}

func (s *session) clearAll() error {
	mask, err := fe.ClearAllCounters.One(s.ctx, s.client, s.Select)
	if err == nil {
		s.setCleared(*mask)
	}
	return err
}

func (s *session) clearVFPort() error {
	done, err := fe.ClearVFCounters.One(s.ctx, s.client, fe.VFClear{PortAddress: s.Port, Name: fe.NameOf(s.VF), Select: s.Select})
	if err == nil {
		s.Set("vf", rows.Text(done.Name.String()))
		s.setPort(done.PortAddress)
		s.setCleared(done.Select)
	}
	return err
}
