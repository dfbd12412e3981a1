package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"pmdaib/internal/progress"
	"pmdaib/mad"
)

// saReader joins the SA's tables, which refer to each other by LID.
type saReader struct {
	*builder
	// byLID holds port 0 of a switch, or an adapter's port. On a multi-plane
	// fabric, all the planes of an adapter share one LID and port GUID.
	byLID map[mad.LID][]*Port
	// contested holds the LIDs that several nodes claim. The other tables cannot
	// tell those nodes apart, so they are left out, and their cables become gaps.
	contested map[mad.LID]bool
}

// errTablesDisagree means that a table is incomplete, or that the SM swept
// between two of them.
var errTablesDisagree = errors.New("the SA's tables disagree")

func discoverFromSA(ctx context.Context, client *mad.Client, options Options) (*Topology, error) {
	defer progress.Begin(ctx, "asking the subnet administrator").End()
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
	s := saReader{builder: newBuilder(FromSA), byLID: map[mad.LID][]*Port{}, contested: map[mad.LID]bool{}}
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
	s.findContestedLIDs(table)
	for data := range s.records(table, mad.NodeRecordSize) {
		record := (*mad.NodeRecord)(data)
		port, err := s.addNodeRecord(record)
		if err != nil {
			return err
		}
		port.GUID = record.Info().PortGUID()
		if !slices.Contains(s.byLID[record.LID()], port) {
			s.byLID[record.LID()] = append(s.byLID[record.LID()], port)
		}
	}
	return nil
}

func (s *saReader) findContestedLIDs(nodes *mad.Reply) {
	owners := map[mad.LID]mad.GUID{}
	for data := range nodes.Records(mad.NodeRecordSize) {
		record := (*mad.NodeRecord)(data)
		if owner, taken := owners[record.LID()]; taken && owner != record.Info().GUID() {
			s.contested[record.LID()] = true
		}
		owners[record.LID()] = record.Info().GUID()
	}
}

// records yields a table's records, less those of contested LIDs.
func (s *saReader) records(table *mad.Reply, size int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for record := range table.Records(size) {
			if !s.contested[recordLID(record)] && !yield(record) {
				return
			}
		}
	}
}

func recordLID(record []byte) mad.LID { return mad.LID(mad.RecordLID.Get(record)) }

// addNodeRecord adds the node if it is new, and returns the port that has the record's LID.
func (s *saReader) addNodeRecord(record *mad.NodeRecord) (*Port, error) {
	info := record.Info()
	if s.topology.Node(info.GUID()) == nil {
		node, err := s.addNodeInfo(info)
		if err != nil {
			return nil, err
		}
		node.Description = record.Description()
	}
	node := s.topology.Node(info.GUID())
	if node.IsSwitch() {
		return &node.Ports[0], nil
	}
	if port := node.Port(info.LocalPort()); port != nil {
		return port, nil
	}
	return nil, fmt.Errorf("%w: LID %d of node %v is not that of one of its ports", errTablesDisagree, record.LID(), node.GUID)
}

// port returns the port that a record means, or nil. The number need not be
// true for an adapter, so there it only chooses among the ports of the LID.
func (s *saReader) port(lid mad.LID, number uint64) *Port {
	ports := s.byLID[lid]
	if len(ports) == 0 {
		return nil
	}
	numbered := ports[0].Node.Port(uint8(number))
	if ports[0].Node.IsSwitch() || slices.Contains(ports, numbered) {
		return numbered
	}
	return ports[0]
}

// findPlanes gives a LID the further ports of its adapter that have a
// PortInfoRecord under it, but no NodeRecord.
func (s *saReader) findPlanes(portInfos *mad.Reply) {
	records := map[mad.LID]int{}
	for record := range s.records(portInfos, mad.PortInfoRecordSize) {
		records[recordLID(record)]++
	}
	for record := range s.records(portInfos, mad.PortInfoRecordSize) {
		lid := recordLID(record)
		ports := s.byLID[lid]
		if records[lid] == 1 || len(ports) == 0 || ports[0].Node.IsSwitch() {
			continue
		}
		if plane := ports[0].Node.Port(uint8(mad.RecordPort.Get(record))); plane != nil && plane.GUID == 0 {
			plane.GUID, s.byLID[lid] = ports[0].GUID, append(ports, plane)
		}
	}
}

func (s *saReader) readPorts(table *mad.Reply) error {
	s.findPlanes(table)
	// Each switch's port 0 goes first, since it says how to read the others.
	for _, port0 := range []bool{true, false} {
		for record := range s.records(table, mad.PortInfoRecordSize) {
			port := s.port(recordLID(record), mad.RecordPort.Get(record))
			if port == nil {
				return fmt.Errorf("%w: LID %d has a port but no node", errTablesDisagree, recordLID(record))
			}
			// Of several records for one port, the first whose link is up counts.
			if (port.Number == 0) == port0 && !port.LinkUp() {
				port.setInfo((*mad.PortInfo)(record[mad.RecordInfoOffset:]))
			}
		}
	}
	return nil
}

func (s *saReader) readSwitches(table *mad.Reply) error {
	listed := map[*Node]bool{}
	for record := range table.Records(mad.SwitchInfoRecordSize) {
		if port := s.port(recordLID(record), 0); port != nil {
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

// saLink is one direction of a link.
type saLink struct{ from, to *Port }

func compareLinks(a, b saLink) int {
	return cmp.Or(comparePorts(a.from, b.from), comparePorts(a.to, b.to))
}

func (s *saReader) readLinks(table *mad.Reply) error {
	var links []saLink
	for record := range s.records(table, mad.LinkRecordSize) {
		toLID := mad.LID(mad.LinkToLID.Get(record))
		if s.contested[toLID] {
			continue
		}
		from, to := s.port(recordLID(record), mad.RecordPort.Get(record)), s.port(toLID, mad.LinkToPort.Get(record))
		if from == nil || to == nil || from == to || from.Number == 0 {
			return fmt.Errorf("%w: a link from LID %d joins unknown ports", errTablesDisagree, recordLID(record))
		}
		links = append(links, saLink{from, to})
	}
	return joinLinks(links)
}

// joinLinks connects the cables. Each must be listed in both directions, between
// ports that have a PortInfo, or else a table is not whole. A port may have a
// link for each of its planes. It then keeps the first in the order of GUIDs,
// whatever the SA's order, and the far ends of the others become gaps.
func joinLinks(links []saLink) error {
	slices.SortFunc(links, compareLinks)
	for _, link := range links {
		if _, listed := slices.BinarySearchFunc(links, saLink{link.to, link.from}, compareLinks); !listed || link.from.State == 0 {
			return fmt.Errorf("%w: the link of port %v is only partly listed", errTablesDisagree, link.from.Place())
		}
		if link.from.Peer == nil && link.to.Peer == nil {
			connect(link.from, link.to)
		}
	}
	return nil
}

// check finds the origin, and refuses tables in which a LID has no PortInfo.
func (s *saReader) check(localPort mad.GUID) error {
	for lid, ports := range s.byLID {
		known := slices.DeleteFunc(ports, func(port *Port) bool { return port.State == 0 })
		if len(known) == 0 {
			return fmt.Errorf("%w: LID %d has a node but no port", errTablesDisagree, lid)
		}
		if known[0].GUID == localPort {
			s.topology.Origin = slices.MinFunc(known, comparePorts)
		}
	}
	if s.topology.Origin == nil {
		return fmt.Errorf("%w: the local port %v is not in them", errTablesDisagree, localPort)
	}
	return nil
}
