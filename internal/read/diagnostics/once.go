package diagnostics

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"pmdaib/internal/fabric"
	"pmdaib/internal/progress"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// Options narrow what [Read] reads. The zero value reads all.
type Options struct {
	Parts Parts
	// Ports picks those to read. Without it they are the ends of every cable.
	Ports func(*fabric.Port) bool
	// Levels holds the service level of the path to each LID, where that is not 0.
	Levels map[mad.LID]uint8
	// Record is as in [Target].
	Record func(node *fabric.Node, reply *mad.Reply, status mad.Status)
}

// Read reads once each device that has a port to read. It trusts the LIDs of the
// topology, which must therefore be fresh from a discovery. It fails only if ctx or the client ends.
func Read(ctx context.Context, client *mad.Client, topology *fabric.Topology, options Options) (snapshot.Diagnostics, error) {
	var (
		reader  Reader
		visits  errgroup.Group
		targets []*Target
		total   int
	)
	for _, node := range topology.Nodes {
		if target := options.targetAt(node); len(target.Ports) > 0 {
			targets, total = append(targets, target), total+len(target.Ports)
		}
	}
	step := progress.Count(ctx, "reading the cables", total, "ports")
	defer step.End()
	visits.SetLimit(mad.QueriesInFlight)
	for _, target := range targets {
		target.Client = client
		visits.Go(func() error {
			left := len(target.Ports)
			for ports := range slices.Chunk(target.Ports, portsPerVisit) {
				target.Ports = ports
				if device := reader.Visit(ctx, target); device == nil || device.Access != snapshot.Readable {
					break
				}
				target.Parts &^= Health
				step.Add(len(ports))
				left -= len(ports)
			}
			step.Add(left)
			return ctx.Err()
		})
	}
	if err := cmp.Or(visits.Wait(), client.Err()); err != nil {
		return nil, err
	}
	return reader.Snapshot(), nil
}

func (o *Options) targetAt(node *fabric.Node) *Target {
	target := &Target{Node: node, Parts: cmp.Or(o.Parts, Everything)}
	if o.Record != nil {
		target.Record = func(reply *mad.Reply, status mad.Status) { o.Record(node, reply, status) }
	}
	for i := 1; i < len(node.Ports); i++ {
		port := &node.Ports[i]
		if !target.LID.Assigned() {
			target.LID, target.SL, target.PortGUID = port.LID, o.Levels[port.LID], port.GUID
		}
		// No cable leads to the aggregation node inside a switch.
		internal := node.IsAggregationNode() || port.Peer != nil && port.Peer.Node.IsAggregationNode()
		if !internal && (o.Ports == nil && port.Peer != nil || o.Ports != nil && o.Ports(port)) {
			target.Ports = append(target.Ports, Port{port.Number, port.Link})
		}
	}
	return target
}
