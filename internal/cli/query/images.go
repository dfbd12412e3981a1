package query

import (
	"time"

	"pmdaib/internal/cli/rows"
	"pmdaib/internal/serve/fe"
)

func (s *session) setImage(id fe.ImageID) {
	s.Set("image", hex(id.Number))
	if id.Offset != 0 {
		s.Set("image_offset", rows.Number(id.Offset))
	}
	if id.Time == 0 {
		return
	}
	start := time.Unix(int64(id.Time), 0)
	s.Set("time", rows.Time(start))
	// A collector that has lost its fabric still answers from its last image.
	if age := time.Since(start); s.Image == (fe.ImageID{}) && age > time.Minute {
		s.Note("The newest image is %v old.", age.Round(time.Second))
	}
}

func (s *session) classInfo() error {
	info, err := fe.ClassPortInfo.One(s.ctx, s.client, fe.Empty{})
	if err != nil {
		return err
	}
	s.Set("is_pmdaib", rows.Bool(s.client.Native()))
	s.Set("base_version", rows.Number(info.BaseVersion))
	s.Set("class_version", rows.Number(info.ClassVersion))
	s.Set("capability_mask", hex(info.Capabilities))
	s.Set("capability_mask2", hex(info.MoreAndResponseTime>>5))
	s.Set("response_time_value", rows.Number(info.MoreAndResponseTime&0x1F))
	if !s.client.Native() {
		return nil
	}
	names, err := s.client.Fabrics(s.ctx)
	fabrics := s.Table("fabrics", "fabric_via")
	for _, name := range names {
		fabrics.Add(rows.Text(name))
	}
	return err
}

// hasCategory is false for bubbles on InfiniBand.
func (s *session) hasCategory(category int) bool { return category != fe.Bubbles || !s.client.Native() }

func (s *session) settings() error {
	c, err := fe.PMConfig.One(s.ctx, s.client, fe.Empty{})
	if err != nil {
		return err
	}
	s.Set("sweep_seconds", rows.Number(c.SweepSeconds))
	s.Set("images", rows.Number(c.Images))
	s.Set("frozen_images", rows.Number(c.FrozenImages))
	s.Set("lease_seconds", rows.Number(c.LeaseSeconds))
	s.Set("max_clients", rows.Number(c.MaxClients))
	s.Set("memory_bytes", rows.Number(c.MemoryBytes))
	s.Set("flags", hex(c.Flags))
	s.Set("tries", rows.Number(c.Tries))
	s.Set("timeout_ms", rows.Number(c.TimeoutMillis))
	s.Set("parallel_nodes", rows.Number(c.ParallelNodes))
	s.Set("queries_per_node", rows.Number(c.QueriesPerNode))

	thresholds := s.Table("thresholds", "category", "threshold")
	for category, name := range fe.CategoryNames {
		thresholds.Add(rows.Text(name), rows.Number(c.Thresholds[category]).When(s.hasCategory(category)))
	}
	weights := s.Table("weights", "category", "counter", "weight")
	infiniBand, omniPath := s.client.Native(), !s.client.Native()
	for _, w := range []struct {
		category, counter string
		weight            uint8
		exists            bool
	}{
		{"integrity", "SymbolErrors", c.SymbolErrorWeight, infiniBand},
		{"integrity", "LinkErrorRecovery", c.Integrity.LinkErrorRecovery, true},
		{"integrity", "LinkDowned", c.Integrity.LinkDowned, true},
		{"integrity", "RcvErrors", c.Integrity.RcvErrors, true},
		{"integrity", "LocalLinkIntegrityErrors", c.Integrity.LocalLinkIntegrity, true},
		{"integrity", "ExcessiveBufferOverruns", c.Integrity.BufferOverruns, true},
		{"integrity", "LanesDown", c.Integrity.LaneDown, true},
		{"integrity", "UncorrectableErrors", c.Integrity.Uncorrectable, omniPath},
		{"integrity", "FMConfigErrors", c.Integrity.FMConfig, omniPath},
		{"integrity", "LinkQuality", c.Integrity.LinkQuality, omniPath},
		{"congestion", "XmitWait", c.Congestion.Wait, true},
		{"congestion", "XmitDiscards", c.Congestion.Discards, infiniBand},
		{"congestion", "CongestionDiscards", c.Congestion.Discards, omniPath},
		{"congestion", "RcvFECN", c.Congestion.FECN, omniPath},
		{"congestion", "RcvBECN", c.Congestion.BECN, omniPath},
		{"congestion", "XmitTimeCongested", c.Congestion.TimeCongested, omniPath},
		{"congestion", "MarkFECN", c.Congestion.MarkFECN, omniPath},
		{"smacongestion", "VL15Dropped", c.VL15DroppedWeight, infiniBand},
	} {
		if w.exists {
			weights.Add(rows.Text(w.category), rows.Text(w.counter), rows.Number(w.weight))
		}
	}
	return nil
}

func (s *session) imageInfo() error {
	info, err := fe.ImageInfo.One(s.ctx, s.client, s.Image)
	if err != nil {
		return err
	}
	info.Image.Time = uint32(info.Start)
	s.setImage(info.Image)
	s.Set("sweep_seconds", rows.Decimal(float64(info.DurationMicros)/1e6))
	s.Set("interval_seconds", rows.Number(info.IntervalSeconds).When(info.IntervalSeconds != 0))
	s.Set("switches", rows.Number(info.Switches))
	s.Set("switch_ports", rows.Number(info.SwitchPorts))
	s.Set("adapter_ports", rows.Number(info.AdapterPorts))
	s.Set("links", rows.Number(info.Links))
	s.Set("unanswered_nodes", rows.Number(info.UnansweredNodes))
	s.Set("unanswered_ports", rows.Number(info.UnansweredPorts))
	s.Set("skipped_nodes", rows.Number(info.SkippedNodes))
	s.Set("skipped_ports", rows.Number(info.SkippedPorts))
	s.Set("cleared_ports", rows.Number(info.ClearedPorts))
	managers := s.Table("managers", "sm_lid", "port", "port_guid", "priority", "state", "name")
	detailed := !s.client.Native()
	states := [...]string{"not active", "discovering", "standby", "master"}
	for _, sm := range info.Managers {
		if sm.LID != 0 {
			managers.Add(rows.Number(sm.LID), rows.Number(sm.Port).When(detailed), guid(sm.GUID), rows.Number(sm.PriorityAndState>>4).When(detailed),
				rows.Text(states[sm.PriorityAndState&3]), rows.Text(sm.Name.String()))
		}
	}
	return nil
}

func (s *session) freeze() error  { return s.changeFreeze(fe.FreezeImage) }
func (s *session) renew() error   { return s.changeFreeze(fe.RenewImage) }
func (s *session) release() error { return s.changeFreeze(fe.ReleaseImage) }

func (s *session) changeFreeze(op fe.Operation[fe.ImageID, fe.ImageID]) error {
	id, err := op.One(s.ctx, s.client, s.Image)
	if err == nil {
		s.setImage(*id)
	}
	return err
}

func (s *session) moveFreeze() error {
	move, err := fe.MoveFreeze.One(s.ctx, s.client, fe.Move{From: s.Image, To: s.MoveTo})
	if err == nil {
		s.Set("released", hex(move.From.Number))
		s.setImage(move.To)
	}
	return err
}
