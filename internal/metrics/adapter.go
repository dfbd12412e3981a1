package metrics

import (
	"fmt"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/device/host"
	"pmdaib/mad"
)

// adapterMetric returns the row for a metric that comes from one value of a device.
func adapterMetric[T any](leaf string, item uint32, k kind, help string, file func(*host.Device) *host.Value[T], convert func(T) value) metric {
	m := perAdapter(leaf, item, k, help, func(d *host.Device) value { return fromFile(file(d), convert) })
	m.arm = func(f *fetch) { f.eachAdapter(func(_ int32, d *host.Device) { file(d).Want() }) }
	return m
}

func perAdapter(leaf string, item uint32, k kind, help string, get func(*host.Device) value) metric {
	return metric{
		name: "hca." + leaf, id: metricID{identityCluster, item}, kind: k, inDom: adapterInDom, help: help,
		emit: func(f *fetch) { f.eachAdapter(func(instance int32, d *host.Device) { f.add(instance, get(d)) }) },
	}
}

func (f *fetch) eachAdapter(visit func(instance int32, device *host.Device)) {
	selection := f.selection(adapterInDom)
	for _, adapter := range f.source.Host().Adapters {
		if selection.Has(adapter.Instance) {
			visit(adapter.Instance, adapter.Device)
		}
	}
}

func adapterMetrics() []metric {
	type device = host.Device
	nodeType := func(d *device) *host.Value[host.NodeType] { return d.NodeType }
	metrics := []metric{
		adapterMetric("type", 0, textKind, "Kind of node: CA, Switch, Router, iWARP RNIC, usNIC or Unspecified",
			nodeType, func(t host.NodeType) value { return text(t.String()) }),
		adapterMetric("ca_type", 1, textKind, "Model of the device, such as MT4123",
			func(d *device) *host.Value[string] { return d.Model }, text),
		perAdapter("numports", 2, discrete(speed.Int32Type), "Number of ports on the device",
			func(d *device) value { return number(len(d.Ports)) }),
		adapterMetric("fw_ver", 3, textKind, "Version of the device's firmware",
			func(d *device) *host.Value[string] { return d.Firmware }, text),
		adapterMetric("hw_ver", 4, textKind, "Revision of the device's hardware",
			func(d *device) *host.Value[string] { return d.Revision }, text),
		adapterMetric("node_guid", 5, guidKind, "GUID of the device"+guidHelp,
			func(d *device) *host.Value[mad.GUID] { return d.NodeGUID }, guid),
		adapterMetric("system_guid", 6, guidKind, "GUID that the devices of one board or chassis share"+guidHelp,
			func(d *device) *host.Value[mad.GUID] { return d.SystemGUID }, guid),
		adapterMetric("transport", 16, textKind, "Transport of the device's verbs\nRoCE uses InfiniBand's; infiniband.port.link_layer tells the two apart.",
			nodeType, func(t host.NodeType) value { return text(t.Transport()) }),
		adapterMetric("board_id", 17, textKind, "Maker's identifier of the board, which picks its firmware image",
			func(d *device) *host.Value[string] { return d.BoardID }, text),
		adapterMetric("vendor_id", 18, textKind, "Maker of the device\nThis is what the verbs report, in hexadecimal: an IEEE OUI such as 0x02c9 for InfiniBand and Omni-Path adapters, and the PCI vendor number for other makers.",
			func(d *device) *host.Value[uint32] { return d.VendorID }, func(id uint32) value { return text(fmt.Sprintf("0x%04x", id)) }),
	}
	const firstResourceItem = 19
	for resource, what := range []string{
		host.ProtectionDomains: "Protection domains", host.CompletionQueues: "Completion queues", host.QueuePairs: "Queue pairs",
		host.ConnectionIDs: "RDMA connection manager identifiers", host.MemoryRegions: "Registered memory regions",
		host.UserContexts: "User contexts", host.SharedReceiveQueues: "Shared receive queues",
	} {
		metrics = append(metrics, adapterMetric("res."+host.Resource(resource).String(), firstResourceItem+uint32(resource),
			discrete(speed.Uint64Type), what+" that exist on the device now",
			func(d *device) *host.Value[host.Resources] { return d.Resources },
			func(r host.Resources) value { return number(r.Counts[resource]).when(r.Known[resource]) }))
	}
	return metrics
}

const guidHelp = "\nIt is a 64-bit number under PCP before 7.0.3, and text such as 0002:c903:0001:0203 since."
