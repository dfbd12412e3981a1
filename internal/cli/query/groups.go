package query

import (
	"slices"

	"pmdaib/internal/cli/rows"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/text/plural"
	"pmdaib/mad"
)

func (s *session) groupRequest() fe.GroupRequest {
	return fe.GroupRequest{Name: fe.NameOf(s.Group), Image: s.Image}
}

func (s *session) vfRequest() fe.VFRequest {
	return fe.VFRequest{Name: fe.NameOf(s.VF), Image: s.Image}
}

func (s *session) groupList() error {
	names, err := fe.GroupList.Table(s.ctx, s.client, fe.Empty{})
	groups := s.Table("groups", "group")
	for _, name := range names {
		groups.Add(rows.Text(name.String()))
	}
	return err
}

func (s *session) vfList() error {
	records, err := fe.VFList.Table(s.ctx, s.client, fe.Empty{})
	vfs := s.Table("vfs", "vf")
	for _, record := range records {
		vfs.Add(rows.Text(record.Name.String()))
	}
	if len(records) > 0 && records[0].Undecided > 0 {
		s.Note("The partitions of %d ports could not be read; those ports are listed in none.", records[0].Undecided)
	}
	return err
}

func (s *session) groupConfig() error {
	s.Set("group", rows.Text(s.Group))
	return s.members(fe.GroupConfig.Table(s.ctx, s.client, s.groupRequest()))
}

func (s *session) vfConfig() error {
	s.Set("vf", rows.Text(s.VF))
	return s.members(fe.VFConfig.Table(s.ctx, s.client, s.vfRequest()))
}

func (s *session) members(members []fe.Member, err error) error {
	if len(members) > 0 {
		s.setImage(members[0].Image)
	}
	ports := s.Table("ports", "lid", "port", "guid", "name")
	for _, m := range members {
		ports.Add(lid(m.LID), rows.Number(m.Port), guid(m.GUID), rows.Text(m.Name.String()))
	}
	return err
}

func (s *session) groupInfo() error {
	g, err := fe.GroupInfo.One(s.ctx, s.client, s.groupRequest())
	if err != nil {
		return err
	}
	s.Set("group", rows.Text(g.Name.String()))
	s.setImage(g.Image)
	s.statistics(
		side{"internal", g.InternalPorts, g.InternalUntimed, g.SlowestInternal, g.FastestInternal, &g.Internal, []flow{{"internal", &g.Within}}},
		side{"external", g.ExternalPorts, g.ExternalUntimed, g.SlowestExternal, g.FastestExternal, &g.External, []flow{{"sent", &g.Sent}, {"received", &g.Received}}},
	)
	return nil
}

func (s *session) vfInfo() error {
	v, err := fe.VFInfo.One(s.ctx, s.client, s.vfRequest())
	if err != nil {
		return err
	}
	s.Set("vf", rows.Text(v.Name.String()))
	s.setImage(v.Image)
	s.statistics(side{"internal", v.Ports, v.Untimed, v.Slowest, v.Fastest, &v.Trouble, []flow{{"internal", &v.Traffic}}})
	s.Note("These figures are of whole ports, whichever partitions their traffic is in.")
	return nil
}

// side is the internal or the external ports of a group.
type side struct {
	name             string
	ports, untimed   uint32
	slowest, fastest mad.RateCode
	trouble          *fe.Trouble
	flows            []flow
}

type flow struct {
	name string
	*fe.Traffic
}

func anyPorts(buckets []uint32) bool { return slices.Max(buckets) > 0 }

func (s *session) statistics(sides ...side) {
	ports := s.Table("sides", "side", "ports", "min_gbit_s", "max_gbit_s", "max_utilisation", "max_discards")
	traffic := s.Table("traffic", "traffic", "total_mb_s", "mean_mb_s", "min_mb_s", "max_mb_s",
		"total_kpkt_s", "mean_kpkt_s", "min_kpkt_s", "max_kpkt_s", "unanswered", "undescribed", "ports_by_10_percent")
	scores := s.Table("scores", "side", "category", "max", "ports_by_quarter_of_threshold")
	for _, side := range sides {
		measured := false
		for _, f := range side.flows {
			if side.ports == 0 {
				break
			}
			row := []rows.Value{rows.Text(f.name)}
			known := anyPorts(f.Buckets[:]) || f.TotalMBps > 0
			for _, figure := range []rows.Value{
				rows.Number(f.TotalMBps), rows.Number(f.MeanMBps), rows.Number(f.MinMBps), rows.Number(f.MaxMBps),
				rows.Number(f.TotalKPps), rows.Number(f.MeanKPps), rows.Number(f.MinKPps), rows.Number(f.MaxKPps),
			} {
				row = append(row, figure.When(known))
			}
			traffic.Add(append(row, rows.Number(f.Unanswered), rows.Number(f.Undescribed), rows.List(f.Buckets[:], rows.Number))...)
			measured = measured || known
		}
		ports.Add(rows.Text(side.name), rows.Number(side.ports), s.gbps(side.slowest), s.gbps(side.fastest),
			tenthsOfPercent(side.trouble.Utilisation).When(measured), tenthsOfPercent(side.trouble.Discards).When(measured))
		for category, name := range fe.CategoryNames {
			if side.ports == 0 || !s.hasCategory(category) {
				continue
			}
			var buckets []uint32
			for _, bucket := range side.trouble.Buckets {
				buckets = append(buckets, bucket[category])
			}
			scores.Add(rows.Text(side.name), rows.Text(name), rows.Number(side.trouble.Worst[category]).When(anyPorts(buckets)), rows.List(buckets, rows.Number))
		}
		if side.untimed > 0 {
			s.Note("The congestion of %s is only a lower bound, since a chip's tick is unknown. Those below the threshold are in no bucket.",
				plural.Of(int(side.untimed), side.name+" port"))
		}
	}
	s.Note("The last bucket of a score holds the ports at or over its threshold.")
	if !s.hasCategory(fe.Bubbles) {
		s.Note("Bubbles have no meaning on InfiniBand.")
	}
}
