package query

import (
	"time"

	"pmdaib/internal/serve/fe"
	"pmdaib/mad"
)

func (s *session) setImage(id fe.ImageID) {
	s.set("image", hex(id.Number))
	if id.Offset != 0 {
		s.set("image_offset", number(id.Offset))
	}
	if id.Time == 0 {
		return
	}
	start := time.Unix(int64(id.Time), 0)
	s.set("time", text(start.Format(time.RFC3339)))
	// A collector that has lost its fabric still answers from its last image.
	if age := time.Since(start); s.Image == (fe.ImageID{}) && age > time.Minute {
		s.note("The newest image is %v old.", age.Round(time.Second))
	}
}

func (s *session) classInfo() error {
	info, err := fe.ClassPortInfo.One(s.ctx, s.client, fe.Empty{})
	if err != nil {
		return err
	}
	s.set("is_pmdaib", boolean(s.client.Native()))
	s.set("base_version", number(info.BaseVersion))
	s.set("class_version", number(info.ClassVersion))
	s.set("capability_mask", hex(info.Capabilities))
	s.set("capability_mask2", hex(info.MoreAndResponseTime>>5))
	s.set("response_time_value", number(info.MoreAndResponseTime&0x1F))
	if !s.client.Native() {
		return nil
	}
	names, err := s.client.Fabrics(s.ctx)
	fabrics := s.table("fabrics", "fabric_via")
	for _, name := range names {
		fabrics.add(text(name))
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
	s.set("sweep_seconds", number(c.SweepSeconds))
	s.set("images", number(c.Images))
	s.set("frozen_images", number(c.FrozenImages))
	s.set("lease_seconds", number(c.LeaseSeconds))
	s.set("max_clients", number(c.MaxClients))
	s.set("memory_bytes", number(c.MemoryBytes))
	s.set("flags", hex(c.Flags))
	s.set("tries", number(c.Tries))
	s.set("timeout_ms", number(c.TimeoutMillis))
	s.set("parallel_nodes", number(c.ParallelNodes))
	s.set("queries_per_node", number(c.QueriesPerNode))

	thresholds := s.table("thresholds", "category", "threshold")
	for category, name := range fe.CategoryNames {
		thresholds.add(text(name), number(c.Thresholds[category]).when(s.hasCategory(category)))
	}
	weights := s.table("weights", "category", "counter", "weight")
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
			weights.add(text(w.category), text(w.counter), number(w.weight))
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
	s.set("sweep_seconds", decimal(float64(info.DurationMicros)/1e6))
	s.set("interval_seconds", number(info.IntervalSeconds).when(info.IntervalSeconds != 0))
	s.set("switches", number(info.Switches))
	s.set("switch_ports", number(info.SwitchPorts))
	s.set("adapter_ports", number(info.AdapterPorts))
	s.set("links", number(info.Links))
	s.set("unanswered_nodes", number(info.UnansweredNodes))
	s.set("unanswered_ports", number(info.UnansweredPorts))
	s.set("skipped_nodes", number(info.SkippedNodes))
	s.set("skipped_ports", number(info.SkippedPorts))
	s.set("cleared_ports", number(info.ClearedPorts))
	managers := s.table("managers", "sm_lid", "port", "port_guid", "priority", "state", "name")
	detailed := !s.client.Native()
	states := [...]string{"not active", "discovering", "standby", "master"}
	for _, sm := range info.Managers {
		if sm.LID != 0 {
			managers.add(number(sm.LID), number(sm.Port).when(detailed), guid(sm.GUID), number(sm.PriorityAndState>>4).when(detailed),
				text(states[sm.PriorityAndState&3]), text(sm.Name.String()))
		}
	}
	return nil
}

func guid(g mad.GUID) cell { return text(g.String()).when(g != 0) }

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
		s.set("released", hex(move.From.Number))
		s.setImage(move.To)
	}
	return err
}
