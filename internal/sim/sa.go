package sim

import (
	"bytes"
	"iter"
	"math/bits"
	"slices"

	"pmdaib/mad"
)

// The start of an SA MAD's RMPP header.
const (
	rmppOffset          = 24
	rmppVersion         = 1
	rmppData            = 1
	rmppActiveFirstLast = 7
)

// query is one SA request.
type query struct {
	fabric   *Fabric
	from     *Port
	template []byte
	// mask holds the components that are left for matches to compare.
	mask uint64
}

// answerSA turns a request into its reply, in place. It returns the whole
// message if that is a table, whose length is not that of a MAD.
func (f *Fabric) answerSA(from *Port, header mad.Header, message *[mad.Size]byte) (mad.Status, []byte) {
	data := message[mad.SADataOffset:]
	if header.Method != mad.MethodGet && header.Method != mad.MethodGetTable {
		return mad.StatusUnsupportedMethod, nil
	}
	if header.Attribute == mad.AttrClassPortInfo && header.Method == mad.MethodGet {
		putClassPortInfo(data, mad.ClassSA)
		return 0, nil
	}
	kind, known := recordKindOf(header.Attribute)
	if !known {
		return mad.StatusUnsupportedAttribute, nil
	}

	q := query{fabric: f, from: from, template: data, mask: mad.SAComponentMask.Get(message[:])}
	ports := kind.candidates(&q)
	q.mask &^= kind.ignored
	if !kind.understands(q.mask) {
		return mad.StatusInvalidRequest, nil
	}
	table, count := slices.Clone(message[:mad.SADataOffset]), 0
	keep := func(record []byte) {
		if q.matches(kind, record) {
			table, count = append(table, record...), count+1
		}
	}
	record := make([]byte, kind.stride)
	for port := range ports {
		if q.sees(port) {
			kind.write(&q, port, record, keep)
		}
		if count > 1 && header.Method == mad.MethodGet {
			return mad.StatusTooManyRecords, nil
		}
	}

	if count > 0 {
		mad.SAStride.Set(table, uint64(kind.stride/8))
	}
	switch {
	case header.Method == mad.MethodGetTable:
		copy(table[rmppOffset:], []byte{rmppVersion, rmppData, rmppActiveFirstLast})
	case count == 0:
		return mad.StatusNoRecords, nil
	}
	clear(message[copy(message[:], table):])
	if header.Method == mad.MethodGet {
		return 0, nil
	}
	return 0, table
}

// sees reports whether the SA tells this client about a port.
func (q *query) sees(port *Port) bool {
	port = port.addressee()
	return port.lid != 0 && q.fabric.reaches(q.fabric.subnet.manager, port) && q.from.sharesPartition(port)
}

// take reports whether a component is in the mask, and takes it out.
func (q *query) take(component uint64) bool {
	present := q.mask&component != 0
	q.mask &^= component
	return present
}

func (q *query) matches(kind recordKind, record []byte) bool {
	for rest := q.mask; rest != 0; rest &= rest - 1 {
		bit := bits.TrailingZeros64(rest)
		field := kind.components[bit]
		if field.Width > 64 {
			from, to := field.Offset/8, (field.Offset+field.Width)/8
			if !bytes.Equal(record[from:to], q.template[from:to]) {
				return false
			}
			continue
		}
		have, want := field.Get(record), field.Get(q.template)
		if kind.subsets&(1<<bit) != 0 {
			have &= want
		}
		if have != want {
			return false
		}
	}
	return true
}

// everyPort yields every port that can have a LID.
func (q *query) everyPort() iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		for _, node := range q.fabric.nodes {
			for port := range node.addressed() {
				if !yield(port) {
					return
				}
			}
		}
	}
}

func only(port *Port) iter.Seq[*Port] {
	return func(yield func(*Port) bool) {
		if port != nil {
			yield(port)
		}
	}
}

func (q *query) ownerOf(lid mad.Field) *Port {
	return q.fabric.subnet.owner(mad.LID(lid.Get(q.template)))
}

// byLID narrows a search by the LID with which most records start.
func (q *query) byLID() iter.Seq[*Port] {
	if q.take(mad.ByLID) {
		return only(q.ownerOf(mad.RecordLID))
	}
	return q.everyPort()
}

func (q *query) byLIDOrGUID() iter.Seq[*Port] {
	info := q.template[mad.RecordInfoOffset:]
	switch {
	case q.mask&mad.ByLID != 0:
	case q.mask&mad.ByPortGUID != 0:
		return only(q.fabric.byPortGUID[mad.GUID(mad.NodePortGUID.Get(info))])
	case q.mask&mad.ByNodeGUID != 0:
		if node := q.fabric.byGUID[mad.GUID(mad.NodeGUID.Get(info))]; node != nil {
			return node.addressed()
		}
		return only(nil)
	}
	return q.byLID()
}

// byPathEnds narrows a search by a path's destination, and makes its source the
// port whose view counts.
func (q *query) byPathEnds() iter.Seq[*Port] {
	source := q.from
	if q.take(pathBySourceLID) {
		source = q.ownerOf(mad.PathSourceLID)
	}
	if q.take(pathBySourceGID) {
		source = q.portWithGUID(pathSourceGUID)
	}
	byGID, byLID := q.take(pathByDestinationGID), q.take(pathByDestinationLID)
	if source == nil || !q.sees(source) {
		return only(nil)
	}
	q.from = source
	switch {
	case byGID:
		return only(q.portWithGUID(pathDestinationGUID))
	case byLID:
		return only(q.ownerOf(mad.PathDestinationLID))
	}
	return q.everyPort()
}

// portWithGUID also knows the client's own port by the GUID that libumad2sim
// makes up for it, which is the node's plus the port number.
func (q *query) portWithGUID(field mad.Field) *Port {
	guid := mad.GUID(field.Get(q.template))
	if port := q.fabric.byPortGUID[guid]; port != nil || guid != q.from.Node.GUID+mad.GUID(q.from.Number) {
		return port
	}
	return q.from
}
