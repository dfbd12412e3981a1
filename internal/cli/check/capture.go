package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"pmdaib/internal/atomicfile"
	"pmdaib/internal/capture"
	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/fabric"
	"pmdaib/internal/read/diagnostics"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/text/plural"
	"pmdaib/mad"
)

// captureTries is how many devices of a model are asked, if they stay silent.
const captureTries = 3

// capture saves the replies of one device of each model on the config's fabrics, or else on that of the first port.
func (c *checker) capture(ctx context.Context, key mad.Key, agent registration) {
	c.heading("Capture")
	options := attach.Options{Ibsim: c.options.Ibsim, Include: c.config.WantsDevice, Client: mad.Options{MKey: key, Keyring: &c.portKeys.Ring}}
	if !c.isTrial() {
		options.Ibsim = agent.ibsim
	}
	vias := c.config.Fabrics
	if len(vias) == 0 {
		vias = []config.Via{{}}
	}
	var devices []capture.Device
	for _, via := range vias {
		var err error
		devices, err = c.captureFabric(ctx, options, via, devices)
		if err != nil && ctx.Err() == nil {
			c.problem(err.Error(), "run `pmdaib check` without --capture, which says what is in the way")
		}
	}
	if ctx.Err() != nil {
		return
	}
	if !slices.ContainsFunc(devices, func(d capture.Device) bool { return len(d.Replies) > 0 }) {
		c.problem("no device of NVIDIA's has answered, so nothing is saved", "if the subnet manager gives out VS_Keys, set guid2vskey in the config")
		return
	}
	if err := atomicfile.Write(c.options.CapturePath, func(w io.Writer) error { return capture.Write(w, devices) }); err != nil {
		c.problem(err.Error(), "name a file that you may write")
		return
	}
	c.ok("%s has the replies of %s; it holds serial numbers, but no key, GUID or node name", c.options.CapturePath, plural.Of(len(devices), "device"))
}

func (c *checker) captureFabric(ctx context.Context, options attach.Options, via config.Via, devices []capture.Device) ([]capture.Device, error) {
	conn, err := attach.Dial(options, via.Device, via.Port)
	if err != nil {
		return devices, err
	}
	defer conn.Close()
	topology, err := fabric.Discover(ctx, conn.Client, fabric.Options{LocalPort: conn.GUID})
	if err != nil {
		return devices, err
	}
	names, _ := c.config.LoadNames() // A fault in the file has been told of already.
	nodes := slices.DeleteFunc(slices.Clone(topology.Nodes), func(node *fabric.Node) bool {
		return c.config.ExcludeNodes.Match(node.Role(), names.Of(node), node.GUID)
	})
	// The device with the most cables is the likeliest to have each kind.
	slices.SortStableFunc(nodes, func(a, b *fabric.Node) int { return cmp.Compare(len(linksOf(b)), len(linksOf(a))) })
	tries := map[uint16]int{}
	for _, node := range nodes {
		at := slices.IndexFunc(devices, func(d capture.Device) bool { return d.DeviceID == node.DeviceID })
		done := at >= 0 && len(devices[at].Replies) > 0 || tries[node.DeviceID] == captureTries
		if done || node.VendorID != mad.VendorNVIDIA || node.IsAggregationNode() || len(linksOf(node)) == 0 {
			continue
		}
		if at < 0 && len(devices) == capture.MaxDevices || node.PortCount() > capture.MaxPorts {
			return devices, errors.New("the fabric has more models or ports than a capture can hold")
		}
		tries[node.DeviceID]++
		device, err := c.captureNode(ctx, conn.Client, topology, node)
		switch {
		case err != nil:
			return devices, err
		case at < 0:
			devices = append(devices, device)
		default:
			devices[at] = device
		}
	}
	return devices, nil
}

func linksOf(node *fabric.Node) (links []capture.Link) {
	for port := range node.LinkedPorts() {
		if !port.Peer.Node.IsAggregationNode() {
			links = append(links, capture.Link{Port: port.Number, Lanes: port.Link.Width.Lanes(), Speed: port.Link.Speed.String()})
		}
	}
	return links
}

// levelsTo returns the service levels of the paths to a node, as far as the subnet manager gives them.
func levelsTo(ctx context.Context, client *mad.Client, from *fabric.Port, node *fabric.Node) map[mad.LID]uint8 {
	levels := map[mad.LID]uint8{}
	for port := range node.LinkedPorts() {
		if _, asked := levels[port.LID]; asked || !port.LID.Assigned() {
			continue
		}
		levels[port.LID] = 0
		if reply, err := client.Do(ctx, mad.PathBetween(from.LID, port.LID, mad.FullMember|mad.DefaultPartition)); err == nil {
			levels[port.LID] = uint8(mad.PathSL.Get(reply.Data))
		}
	}
	return levels
}

func (c *checker) captureNode(ctx context.Context, client *mad.Client, topology *fabric.Topology, node *fabric.Node) (capture.Device, error) {
	device := capture.Device{DeviceID: node.DeviceID, Switch: node.IsSwitch(), Ports: node.PortCount(), Links: linksOf(node)}
	found, err := diagnostics.Read(ctx, client, topology, diagnostics.Options{
		Levels: levelsTo(ctx, client, topology.Origin, node),
		Ports:  func(port *fabric.Port) bool { return port.Node == node && port.Peer != nil },
		Record: func(_ *fabric.Node, reply *mad.Reply, status mad.Status) { device.Add(reply, status) },
	})
	if err != nil {
		return device, err
	}
	read := found[node.GUID]
	device.Access = read.Access.String()
	what := fmt.Sprintf("model %#04x, %s", node.DeviceID, node.Description)
	if read.Access == snapshot.Readable {
		c.ok("%s: firmware %v, %d replies", what, read.Firmware, len(device.Replies))
	} else {
		c.note("%s: registers: %v", what, read.Access)
	}
	return device, nil
}
