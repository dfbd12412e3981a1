package fabric

import (
	"context"
	"errors"
	"fmt"

	"pmdaib/mad"
)

// saReader joins the SA's tables, which refer to each other by LID.
type saReader struct {
	*builder
	byLID map[mad.LID]*Port // port 0 of a switch
}

// errTablesDisagree means that a table is incomplete, or that the SM swept
// between two of them.
var errTablesDisagree = errors.New("the SA's tables disagree")

func discoverFromSA(ctx context.Context, client *mad.Client, options Options) (*Topology, error) {
	topology, err := readSA(ctx, client, options.LocalPort)
	if errors.Is(err, errTablesDisagree) {
		topology, err = readSA(ctx, client, options.LocalPort)
	}
	if err != nil {
		return nil, fmt.Errorf("asking the SA for the topology: %w", err)
	}
	return newHistory(options.Previous).nameGaps(topology), nil
}

func readSA(ctx context.Context, client *mad.Client, localPort mad.GUID) (*Topology, error) {
	s := saReader{builder: newBuilder(FromSA), byLID: map[mad.LID]*Port{}}
	trueSpeeds := make([]byte, mad.RecordInfoOffset)
	mad.RecordOptions.Set(trueSpeeds, mad.ExtendedSpeedsOption)
	for _, table := range []struct {
		request mad.Request
		read    func(*mad.Reply) error
	}{
		{mad.SAGetTable(mad.AttrNodeRecord, 0, nil), s.readNodes},
		{mad.SAGetTable(mad.AttrPortInfoRecord, mad.ByOptions, trueSpeeds), s.readPorts},
		{mad.SAGetTable(mad.AttrSwitchInfoRecord, 0, nil), s.readSwitches},
		{mad.SAGetTable(mad.AttrLinkRecord, 0, nil), s.readLinks},
	} {
		reply, err := client.Do(ctx, table.request)
		if err != nil {
			return nil, err
		}
		if err := table.read(reply); err != nil {
			return nil, err
		}
	}
	if err := s.check(localPort); err != nil {
		return nil, err
	}
	s.topology.lacks = fdr10
	s.addLooseEnds(Hidden)
	s.addUnknownPorts(Hidden)
	return s.finish(), nil
}

func (s *saReader) readNodes(table *mad.Reply) error {
	for data := range table.Records(mad.NodeRecordSize) {
		record := (*mad.NodeRecord)(data)
		info := record.Info()
		node := s.topology.Node(info.GUID())
		if node == nil {
			var err error
			if node, err = s.addNodeInfo(info); err != nil {
				return err
			}
			node.Description = record.Description()
		}
		port := node.Port(info.LocalPort())
		if node.IsSwitch() {
			port = &node.Ports[0]
		}
		if port == nil || s.byLID[record.LID()] != nil {
			return fmt.Errorf("%w: LID %d of node %v is not that of one port", errTablesDisagree, record.LID(), node.GUID)
		}
		port.GUID, s.byLID[record.LID()] = info.PortGUID(), port
	}
	return nil
}

// port returns the port that a record means, or nil.
func (s *saReader) port(lid, number uint64) *Port {
	port := s.byLID[mad.LID(lid)]
	if port != nil && port.Node.IsSwitch() {
		return port.Node.Port(uint8(number))
	}
	return port
}

func (s *saReader) readPorts(table *mad.Reply) error {
	// Each switch's port 0 goes first, since it says how to read the others.
	for _, port0 := range []bool{true, false} {
		for record := range table.Records(mad.PortInfoRecordSize) {
			number := mad.RecordPort.Get(record)
			port := s.port(mad.RecordLID.Get(record), number)
			if port == nil {
				return fmt.Errorf("%w: LID %d has a port but no node", errTablesDisagree, mad.RecordLID.Get(record))
			}
			if (port.Number == 0) == port0 {
				port.setInfo((*mad.PortInfo)(record[mad.RecordInfoOffset:]))
			}
		}
	}
	return nil
}

func (s *saReader) readSwitches(table *mad.Reply) error {
	listed := map[*Node]bool{}
	for record := range table.Records(mad.SwitchInfoRecordSize) {
		if port := s.byLID[mad.LID(mad.RecordLID.Get(record))]; port != nil {
			port.Node.EnhancedPort0 = mad.SwitchEnhancedPort0.Get(record[mad.RecordInfoOffset:]) != 0
			listed[port.Node] = true
		}
	}
	for _, node := range s.topology.Nodes {
		if node.IsSwitch() && !listed[node] {
			return fmt.Errorf("%w: switch %v has no SwitchInfo", errTablesDisagree, node.GUID)
		}
	}
	return nil
}

func (s *saReader) readLinks(table *mad.Reply) error {
	for record := range table.Records(mad.LinkRecordSize) {
		from := s.port(mad.RecordLID.Get(record), mad.RecordPort.Get(record))
		to := s.port(mad.LinkToLID.Get(record), mad.LinkToPort.Get(record))
		if from == nil || to == nil || from == to || from.Number == 0 {
			return fmt.Errorf("%w: a link from LID %d joins unknown ports", errTablesDisagree, mad.RecordLID.Get(record))
		}
		from.Peer = to
	}
	return nil
}

// check refuses tables that cannot all be whole: each link is listed in both
// directions, and each port with a LID or a link has a PortInfo.
func (s *saReader) check(localPort mad.GUID) error {
	for port := range s.topology.LinkedPorts() {
		if port.Peer.Peer != port || port.State == 0 {
			return fmt.Errorf("%w: the link of port %v is only partly listed", errTablesDisagree, port.Place())
		}
	}
	for lid, port := range s.byLID {
		if port.State == 0 {
			return fmt.Errorf("%w: LID %d has a node but no port", errTablesDisagree, lid)
		}
		if port.GUID == localPort {
			s.topology.Origin = port
		}
	}
	if s.topology.Origin == nil {
		return fmt.Errorf("%w: the local port %v is not in them", errTablesDisagree, localPort)
	}
	return nil
}
