package local

import (
	"cmp"
	"context"
	"errors"

	"pmdaib/internal/device/attach"
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/read"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

var (
	errIgnored     = errors.New("it is silent, or has an M_Key that the config lacks")
	errNoNeighbour = errors.New("neither it nor the subnet manager says who it is")
	errNoCounters  = errors.New("it answers no counter query")
)

// ask reads both ends of an active port's cable by MADs.
func (s *sighting) ask(ctx context.Context, conn *attach.Conn) {
	s.probe, s.addresses = read.NewProbe(conn), []read.Address{{GUID: conn.GUID, Number: conn.Port}}

	// The link is read apart from the counters, so that a node which gives only one of them loses no more.
	s.obstacle = greetNeighbour(ctx, conn)
	if s.obstacle == nil {
		own := s.probe.Read(ctx, s.addresses, snapshot.PortInfo|snapshot.PeerInfo|snapshot.PeerName)[0]
		if own.Best.Known() && own.Link.Known() {
			s.link, s.best = own.Link, own.Best
		}
		if peer := own.FarEnd; peer != nil {
			s.ends[far] = finding.End{GUID: peer.NodeGUID, Port: peer.Number, Name: safetext.Terminal(peer.NodeName), Role: fabric.RoleOf(peer.NodeType)}
			s.addresses = append(s.addresses, read.Address{GUID: peer.GUID, Number: peer.Number})
		} else {
			s.obstacle = errNoNeighbour
		}
	}
	s.readCounters(ctx)
	if s.obstacle == nil && s.readings[far] == nil {
		s.obstacle = errNoCounters
	}
}

// readCounters reads the ends that ask has found, if any.
func (s *sighting) readCounters(ctx context.Context) {
	if s.probe == nil {
		return
	}
	for end, outcome := range s.probe.Read(ctx, s.addresses, snapshot.PerfData) {
		s.readings[end] = s.readingOf(side(end), &outcome)
	}
	// These come last, since a node that lacks them may say so only by its silence.
	for end := range s.addresses {
		if s.readings[end] != nil {
			s.readBlocks(ctx, side(end))
		}
	}
}

// greetNeighbour finds out whether the far end answers SMPs. If it does not, the
// probe would turn to the SA, and so would every other host in the same second.
func greetNeighbour(ctx context.Context, conn *attach.Conn) error {
	if !conn.HasSMI || conn.Keyring().VariesByPort(mad.ClassSMP) {
		return nil // No SMP can ask who is there, so the SA is the only way.
	}
	request := mad.DirectedGet(mad.Route("").Then(conn.FirstHop), mad.AttrNodeInfo, 0)
	request.Tries = 2 // A node with an M_Key raises a trap for each.
	_, err := conn.Do(ctx, request)
	switch {
	case errors.Is(conn.SMPFault(), mad.ErrNoSMI):
		return nil // The kernel shows that of some ports only by refusing an SMP.
	case errors.Is(err, mad.ErrTimeout):
		return cmp.Or(conn.SMPFault(), errIgnored)
	}
	return err
}

// readingOf returns nil for a port that gave no counters.
func (s *sighting) readingOf(end side, o *read.Outcome) *reading {
	if o.Read&wantedCounters == 0 {
		return nil
	}
	r := &reading{Counts: map[string]uint64{}}
	for counter := range (o.Read & wantedCounters).All() {
		s.take(end, r, counter, o.Totals[counter], o.Saturated.Has(counter))
	}
	return r
}

// readBlocks adds the uncorrectable FEC blocks to the reading of one end.
func (s *sighting) readBlocks(ctx context.Context, end side) {
	lanes := s.probe.Read(ctx, s.addresses[end:end+1], snapshot.Lanes)[0].Optional
	s.fullBlocks[end] = nil
	for _, field := range uncorrectableFields {
		if total, valid := lanes.Total(field); valid || lanes.Full(field) {
			s.readings[end].Counts[fieldName(field)] = total
		}
		if lanes.Full(field) {
			s.fullBlocks[end] = append(s.fullBlocks[end], fieldName(field))
		}
	}
}
