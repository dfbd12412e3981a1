package metrics

import (
	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/device/host"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Help that local and fabric ports share.
const (
	stateHelp    = "Logical state of the link: Down, Initializing, Armed or Active\nA link that stays at Initializing has no subnet manager."
	physicalHelp = "Physical state of the link, such as Polling or Link Up"
	lidHelp      = "Local identifier of the port\nA switch's ports share one. There is no value until a subnet manager has assigned it."
)

// rateMetrics are the stock metrics about the link's rate.
func rateMetrics(ports portKind, cluster uint32, need snapshot.Needs) []metric {
	const down = "There is no value while the link is down."
	return []metric{
		ports.metric("rate", metricID{cluster, 12}, discrete(speed.Int32Type), need,
			"Nominal rate of the link in Gb/s\nThis is the figure that ibstat shows, rounded down: 200 for 4x HDR. "+down,
			func(v *portView) value { return number(int(v.link().Gbps())).when(v.link().Known()) }),
		ports.metric("linkspeed", metricID{cluster, 14}, textKind, need,
			"Signalling rate of each lane, such as 53.125 Gbps\n"+down,
			func(v *portView) value { return speedText(v.link().Speed) }),
		ports.metric("linkwidth", metricID{cluster, 15}, discrete(speed.Int32Type), need,
			"Number of active lanes\n"+down,
			func(v *portView) value { return number(v.link().Width.Lanes()).when(v.link().Width.Lanes() > 0) }),
	}
}

// withFiles has a metric also want values from sysfs of each local port.
func withFiles(m metric, want func(*host.Port)) metric {
	armPorts := m.arm
	m.arm = func(f *fetch) {
		armPorts(f)
		for _, index := range f.reading.Ports {
			if local := f.source.Host().Ports[index].Local; local != nil {
				want(local)
			}
		}
	}
	return m
}

// fileMetric returns the row for a metric that only local ports have, from sysfs.
func fileMetric[T any](leaf string, id metricID, k kind, help string, file func(*host.Port) *host.Value[T], convert func(T) value) metric {
	return withFiles(hostPorts.metric(leaf, id, k, snapshot.Needs{}, help, func(v *portView) value {
		if v.host.Local == nil {
			return noValue
		}
		return fromFile(file(v.host.Local), convert)
	}), func(p *host.Port) { file(p).Want() })
}

func identityMetrics() []metric {
	row := func(leaf string, item uint32, k kind, help string, get func(*portView) value) metric {
		return hostPorts.metric(leaf, metricID{identityCluster, item}, k, needs(snapshot.PortInfo), help, get)
	}
	u64 := discrete(speed.Uint64Type)
	capabilities := func(convert func(mad.PortCapabilities) value) func(*portView) value {
		return portStatus(func(i *snapshot.Info) mad.PortCapabilities { return i.Base.Capabilities() },
			func(p *host.Port) *host.Value[mad.PortCapabilities] { return p.Capabilities }, convert)
	}
	lmc := portStatus(func(i *snapshot.Info) uint8 { return i.Base.LMC() },
		func(p *host.Port) *host.Value[uint8] { return p.LMC }, number[uint8])
	mtu := func(bytes int) value { return number(bytes).when(bytes > 0) }
	description := func(p *host.Port) *host.Value[string] { return p.Device.Description }

	return append(rateMetrics(hostPorts, identityCluster, needs(snapshot.PortInfo)),
		hostPorts.metric("guid", metricID{identityCluster, 7}, guidKind, snapshot.Needs{}, "GUID of the port"+guidHelp,
			func(v *portView) value { return guid(v.host.GUID) }),
		row("gid_prefix", 8, u64, "Subnet prefix, the upper half of the port's GID",
			portStatus(func(i *snapshot.Info) host.GID { return host.GID{Prefix: i.Base.Get(mad.PortGIDPrefix)} },
				func(p *host.Port) *host.Value[host.GID] { return p.GID }, func(gid host.GID) value { return number(gid.Prefix) })),
		row("lid", 9, discrete(speed.Int32Type), lidHelp,
			portStatus(func(i *snapshot.Info) mad.LID { return i.Base.LID() },
				func(p *host.Port) *host.Value[mad.LID] { return p.LID }, assignedLID)),
		row("state", 10, textKind, stateHelp, stateText),
		row("phystate", 11, textKind, physicalHelp,
			portStatus(func(i *snapshot.Info) mad.PhysicalState { return i.Port.PhysicalState() },
				func(p *host.Port) *host.Value[mad.PhysicalState] { return p.PhysicalState },
				func(s mad.PhysicalState) value { return text(s.String()) })),
		row("capabilities", 13, textKind, "Names of the bits set in the port's capability mask, joined by commas", capabilities(capabilitiesText)),
		row("sm_lid", 26, u64, "LID of the master subnet manager\nThere is no value until one has configured the port.",
			portStatus(func(i *snapshot.Info) mad.LID { return i.Base.SMLID() },
				func(p *host.Port) *host.Value[mad.LID] { return p.SMLID }, assignedLID)),
		row("lmc", 27, u64, "LID mask control: the port answers to 2 to this power of LIDs",
			func(v *portView) value { return lmc(v).when(v.hasLIDs()) }),
		row("max_mtu", 28, u64, "Largest MTU that the port supports, in bytes", func(v *portView) value {
			if info := v.sample.Info; info != nil {
				return mtu(mad.MTUBytes(info.Port.Get(mad.PortMTUCap)))
			}
			return noValue
		}),
		row("active_mtu", 29, u64, "MTU in use on the link, in bytes",
			portStatus(func(i *snapshot.Info) int { return mad.MTUBytes(uint64(i.Port.ActiveMTU())) },
				func(p *host.Port) *host.Value[int] { return p.ActiveMTU }, mtu)),
		hostPorts.metric("link_layer", metricID{identityCluster, 30}, textKind, snapshot.Needs{}, "Link layer of the port: InfiniBand or Ethernet",
			func(v *portView) value {
				if local := v.host.Local; local != nil {
					return text(local.LinkLayer).when(local.LinkLayer != "")
				}
				return text("InfiniBand") // nothing else can be asked by MAD
			}),
		fileMetric("netdev_name", metricID{identityCluster, 31}, textKind, "Network interface of a local port, such as ib0",
			func(p *host.Port) *host.Value[string] { return p.Netdev }, text),
		row("capmask", 32, u64, "Capability mask of the port", capabilities(func(c mad.PortCapabilities) value { return number(c.Mask()) })),
		withFiles(hostPorts.metric("node_desc", metricID{identityCluster, 33}, textKind, needs(snapshot.Name),
			"Description that the port's node gives of itself\nControl characters are replaced.",
			func(v *portView) value {
				if local := v.host.Local; local != nil {
					return fromFile(description(local), text)
				}
				return nodeDescription(v.sample)
			}), func(p *host.Port) { description(p).Want() }),
		hostPorts.metric("source", metricID{identityCluster, 34}, textKind, snapshot.Needs{},
			"Where the port's counters come from: mad or sysfs\nAn InfiniBand port is read from sysfs only while MADs cannot read it. The totals carry on across a change.",
			func(v *portView) value {
				if v.host.ByMAD {
					return text("mad")
				}
				return text("sysfs")
			}),
	)
}

func stateText(v *portView) value { return text(v.State.String()).when(v.stateKnown()) }

func nodeDescription(of *snapshot.Sample) value { return text(of.NodeName).when(of.Named) }
