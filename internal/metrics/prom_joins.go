package metrics

import (
	"slices"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// maxMemberships bounds the series that tie hosts to findings, since one finding can name a thousand.
const maxMemberships = 20_000

// joinFamilies are the info series that say what belongs to what, which PCP has in its instances' names.
func joinFamilies() []*family {
	join := func(name, help string, write func(*pageWriter, *family)) *family {
		return &family{name: seriesPrefix + name, help: "Always 1. " + help, usual: allSeries, write: write}
	}
	return []*family{
		join("fabric_node_info", "It gives each node its name and its fabric", (*pageWriter).writeNodes),
		join("fabric_port_info", "It gives each port its link, which both ends of a cable share", (*pageWriter).writeLinks),
		join("finding_host_info", "It names each host that a finding is at, or has cut off or held up", (*pageWriter).writeHostsOfFindings),
		join("job_host_info", "It names each host of a running job", (*pageWriter).writeHostsOfJobs),
	}
}

func (w *pageWriter) writeNodes(f *family) {
	written := map[mad.GUID]bool{}
	for _, swept := range w.fabrics() {
		for _, slot := range w.listed(swept) {
			if node := swept.Ports.At(slot).Node; !written[node.GUID] {
				written[node.GUID] = true
				w.writeInfo(f, w.nodeLabels(node), "node_name", node.Name, "fabric", swept.name)
			}
		}
	}
}

func (w *pageWriter) writeLinks(f *family) {
	labels := w.labelsIn(fabricPortInDom)
	for _, swept := range w.fabrics() {
		namer := w.linkNamer(swept)
		for _, slot := range w.listed(swept) {
			p := swept.Ports.At(slot)
			w.writeInfo(f, labels[p.Instance], "link", namer.name(p))
		}
	}
}

// writeHostsOfFindings takes the findings' own hosts first, so that a huge one cannot crowd out the rest.
func (w *pageWriter) writeHostsOfFindings(f *family) {
	type membership struct {
		finding int
		host    string
	}
	findings, written := w.findings(), map[membership]bool{}
	for rank := range 4 {
		for i, listed := range findings {
			for _, end := range [...][]finding.End{listed.Ends, listed.MoreEnds, listed.Behind, listed.MoreBehind}[rank] {
				if len(written) == maxMemberships {
					return
				}
				if member := (membership{i, hostOf(end)}); member.host != "" && !written[member] {
					written[member] = true
					w.writeInfo(f, labelsOf("fabric", listed.fabric, "id", listed.ID, "host", member.host))
				}
			}
		}
	}
}

func hostOf(end finding.End) string {
	if end.Role != fabric.CA {
		return ""
	}
	return hostLabel(end.Name)
}

func (w *pageWriter) writeHostsOfJobs(f *family) {
	for _, e := range w.jobs().listed {
		for _, host := range slices.Compact(slices.Sorted(slices.Values(e.Hosts))) {
			w.writeInfo(f, labelsOf("job_id", e.ID, "host", hostLabel(host)))
		}
	}
}

// hostInstances holds the instances of the fabric's ports that are an adapter's.
func (w *pageWriter) hostInstances() map[int32]bool {
	instances := map[int32]bool{}
	w.eachListedPort(func(p *snapshot.Port) {
		if p.Node.Role == fabric.CA {
			instances[p.Instance] = true
		}
	})
	return instances
}
