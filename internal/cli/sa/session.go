package sa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"pmdaib/mad"
)

// session is one run of a query.
type session struct {
	*Query
	source Source
	// omniPath takes the requests for records in Omni-Path's format.
	omniPath Source
	origin   GID    // where paths start, or zero
	prefix   uint64 // the subnet's, once it has been looked up
}

// put writes a value into a request's template.
func (m match) put(request *mad.Request, v value) {
	request.ComponentMask |= m.components
	switch place := request.Data[m.at.Offset/8:]; {
	case m.at.Width == gidBits:
		copy(place, v.gid[:])
	case m.at.Width > gidBits:
		copy(place, v.text)
	default:
		m.at.Set(request.Data, v.number)
	}
}

// put applies filters to a request, whose earlier template it leaves alone.
func (s *session) put(ctx context.Context, request *mad.Request, filters ...filter) error {
	request.Data = slices.Clone(request.Data)
	for _, f := range filters {
		if f.sources != nil {
			continue // each pair is a request of its own
		}
		if f.needsPrefix && f.at.Width == gidBits {
			prefix, err := s.subnetPrefix(ctx, mad.GUID(f.number))
			if err != nil {
				return err
			}
			f.gid = NewGID(prefix, mad.GUID(f.number))
		}
		f.put(request, f.value)
	}
	return nil
}

// subnetPrefix never assumes the default, since a GID with the wrong prefix
// would quietly match nothing.
func (s *session) subnetPrefix(ctx context.Context, port mad.GUID) (uint64, error) {
	if prefix := cmp.Or(s.origin.Prefix(), s.prefix); prefix != 0 {
		return prefix, nil
	}
	request := s.request(nodeRecord())
	nodeRecord().matches["portguid"].put(&request, value{number: uint64(port)})
	nodes, err := s.fetch(ctx, nodeRecord(), request)
	if err != nil {
		return 0, fmt.Errorf("looking up port %v: %w", port, err)
	}
	if len(nodes) == 0 {
		return 0, fmt.Errorf("the subnet administrator knows no port %v", port)
	}
	node := mad.NodeRecord(nodes[0])
	number := node.Info().LocalPort()
	if node.Info().Type() == mad.NodeSwitch {
		number = 0
	}
	portInfo := portInfoRecord(s.dialect)
	request = s.request(portInfo)
	match{mad.RecordLID, mad.ByLID}.put(&request, value{number: uint64(node.LID())})
	match{mad.RecordPort, mad.ByPort}.put(&request, value{number: uint64(number)})
	ports, err := s.fetch(ctx, portInfo, request)
	if err == nil && len(ports) == 0 {
		err = mad.StatusNoRecords
	}
	if err != nil {
		return 0, fmt.Errorf("looking up the subnet of port %v: %w", port, err)
	}
	s.prefix = mad.InRecord(mad.PortGIDPrefix).Get(ports[0])
	return s.prefix, nil
}

// request asks for every record of a type.
func (s *session) request(r record) mad.Request {
	request := mad.SAGetTable(r.attribute, 0, make([]byte, r.size))
	request.Method = cmp.Or(r.method, request.Method)
	if r.method == mad.MethodGetTraceTable {
		request.Data, request.Timeout = make([]byte, mad.PathRecordSize), traceTimeout
	}
	if r.keyed {
		request.SAKey = s.key
	}
	for _, f := range r.always {
		f.put(&request, f.value)
	}
	return request
}

// matching returns the records that the query's filters select.
func (s *session) matching(ctx context.Context) ([][]byte, error) {
	r := s.output.record
	request := s.request(r)
	if err := s.put(ctx, &request, s.filters...); err != nil {
		return nil, err
	}
	if _, hasEnds := r.matches["sourcegid"]; hasEnds {
		return s.paths(ctx, request)
	}
	records, err := s.fetch(ctx, r, request)
	if err != nil || len(records) > 0 || r.omniPath || r.attribute != mad.AttrLinkRecord || request.ComponentMask != mad.ByLID {
		return records, err
	}
	// With an LMC above 0, OpenSM rounds the LID down, and so finds no link of most switches.
	records, err = s.all(ctx, r)
	return slices.DeleteFunc(records, func(link []byte) bool { return mad.RecordLID.Get(link) != mad.RecordLID.Get(request.Data) }), err
}

// chosenNodes applies the filters to node records, for a type that has no record of its own.
func (s *session) chosenNodes(ctx context.Context) ([]*mad.NodeRecord, error) {
	request := s.request(nodeRecord())
	if err := s.put(ctx, &request, s.filters...); err != nil {
		return nil, err
	}
	records, err := s.fetch(ctx, nodeRecord(), request)
	if err != nil {
		return nil, fmt.Errorf("node records: %w", err)
	}
	nodes := make([]*mad.NodeRecord, len(records))
	for i, record := range records {
		nodes[i] = (*mad.NodeRecord)(record)
	}
	return nodes, nil
}

func (s *session) all(ctx context.Context, r record) ([][]byte, error) {
	return s.fetch(ctx, r, s.request(r))
}

// fetch returns a reply's records, each of at least r.size bytes, or none of
// them if any is missing.
func (s *session) fetch(ctx context.Context, r record, request mad.Request) ([][]byte, error) {
	source := s.source
	if r.omniPath {
		source = s.omniPath
	}
	reply, err := source.Do(ctx, request)
	switch {
	case errors.Is(err, mad.StatusNoRecords):
		return nil, nil
	case err != nil:
		return nil, s.explain(ctx, request, err)
	case request.Method == mad.MethodGet:
		if len(reply.Data) < r.size {
			return nil, mad.ErrMalformed
		}
		return [][]byte{reply.Data[:r.size]}, nil
	case reply.Stride == 0 && !slices.ContainsFunc(reply.Data, isNonzero):
		return nil, nil
	case reply.Stride < r.size:
		return nil, fmt.Errorf("%w: records of %d bytes where %d are needed", mad.ErrMalformed, reply.Stride, r.size)
	}
	// Zeros after the last record are padding. Anything else is part of one more.
	if rest := reply.Data[len(reply.Data)-len(reply.Data)%reply.Stride:]; len(rest) < r.size && slices.ContainsFunc(rest, isNonzero) {
		return nil, mad.ErrTruncated
	}
	return slices.Collect(reply.Records(r.size)), nil
}

func isNonzero(b byte) bool { return b != 0 }

// explain adds the likely cause to a failure.
func (s *session) explain(ctx context.Context, request mad.Request, err error) error {
	var status mad.Status
	silent := errors.Is(err, mad.ErrTimeout)
	switch {
	case errors.As(err, &status) && status.Unsupported():
		return fmt.Errorf("%w: %w", ErrNotOffered, err)
	case status == mad.StatusInvalidRequest && request.Attribute == mad.AttrPKeyTableRecord && request.SAKey == 0:
		return fmt.Errorf("the subnet administrator gives P_Key tables only to those who hold its key; give --smkey: %w", err)
	case errors.Is(err, mad.ErrTruncated):
		return fmt.Errorf("%w (ibsim carries 200 bytes of a table; a narrower filter may fit)", err)
	case silent && request.SAKey != 0 && s.answers(ctx):
		return fmt.Errorf("the subnet administrator ignores this query but answers others, so --smkey is probably wrong: %w", err)
	case silent && request.Method == mad.MethodGetTraceTable && s.answers(ctx):
		return fmt.Errorf("%w: it ignores the query but answers others, as OpenSM does", ErrNotOffered)
	}
	return err
}

func (s *session) answers(ctx context.Context) bool {
	_, err := s.source.Do(ctx, s.request(classPortInfo()))
	return err == nil
}
