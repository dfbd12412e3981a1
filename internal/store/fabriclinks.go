package store

import (
	"bufio"
	"io"
	"iter"
	"maps"
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// fabricLinksFile is a collector's links, a node at a time. Version 1 of it is a linksFile.
var fabricLinksFile = list[nodeLinks]{header: "pmdaib links 2\n", most: fabric.MaxPorts, mostBytes: 1 << 30}

// mostLinksOfNode is as many as there are port numbers.
const mostLinksOfNode = 256

// nodeLinks is some links of one node. It is stored, so no field may be renamed.
type nodeLinks struct {
	GUID uint64
	// Packed has those that fit appendLink, and Whole the others.
	Packed []byte
	Whole  []Link
}

func (n *nodeLinks) empty() bool { return len(n.Packed) == 0 && len(n.Whole) == 0 }

func (n *nodeLinks) count() int {
	count := len(n.Whole)
	for rest := n.Packed; len(rest) > 0; count++ {
		_, _, rest = cutLink(rest)
	}
	return count
}

func (n *nodeLinks) add(link *Link) {
	if link.packs() {
		n.Packed = appendLink(n.Packed, link)
	} else {
		n.Whole = append(n.Whole, *link)
	}
}

func (n *nodeLinks) take(number uint8) (Link, bool) {
	for rest := n.Packed; len(rest) > 0; {
		found, fields, after := cutLink(rest)
		if found == number {
			link := unpackLink(n.GUID, number, fields)
			n.Packed = slices.Delete(n.Packed, len(n.Packed)-len(rest), len(n.Packed)-len(after))
			return link, true
		}
		rest = after
	}
	i := slices.IndexFunc(n.Whole, func(link Link) bool { return link.Number == number })
	if i < 0 {
		return Link{}, false
	}
	link := n.Whole[i]
	n.Whole = slices.Delete(n.Whole, i, i+1)
	return link, true
}

func (n *nodeLinks) all() []Link {
	links := slices.Clone(n.Whole)
	for rest := n.Packed; len(rest) > 0; {
		number, fields, after := cutLink(rest)
		links, rest = append(links, unpackLink(n.GUID, number, fields)), after
	}
	return links
}

// FabricLinks holds the links of discovered ports until they are needed, as
// tightly as their file does. The zero value is empty.
type FabricLinks struct {
	nodes map[mad.GUID]*nodeLinks
}

// Put adds a link, or replaces the one at its place.
func (f *FabricLinks) Put(link *Link) {
	n := f.nodes[mad.GUID(link.GUID)]
	if n == nil {
		n = &nodeLinks{GUID: link.GUID}
		f.addNode(n)
	}
	n.take(link.Number)
	n.add(link)
}

func (f *FabricLinks) addNode(n *nodeLinks) {
	if f.nodes == nil {
		f.nodes = map[mad.GUID]*nodeLinks{}
	}
	if f.nodes[mad.GUID(n.GUID)] == nil {
		f.nodes[mad.GUID(n.GUID)] = n
		return
	}
	for _, link := range n.all() {
		f.Put(&link)
	}
}

// Take removes the link at a place, and returns it if there was one.
func (f *FabricLinks) Take(place fabric.Place) (Link, bool) {
	n := f.nodes[place.Node]
	if n == nil {
		return Link{}, false
	}
	link, found := n.take(place.Port)
	if n.empty() {
		delete(f.nodes, place.Node)
	}
	return link, found
}

// Nodes returns those that have a link here, in no order.
func (f *FabricLinks) Nodes() []mad.GUID { return slices.Collect(maps.Keys(f.nodes)) }

// Of returns a copy of a node's links.
func (f *FabricLinks) Of(node mad.GUID) []Link {
	if n := f.nodes[node]; n != nil {
		return n.all()
	}
	return nil
}

// Departed returns a copy of the links whose ports had left the fabric.
func (f *FabricLinks) Departed() (links []Link) {
	for _, n := range f.nodes {
		for _, link := range n.Whole {
			if link.Node != nil {
				links = append(links, link)
			}
		}
	}
	return links
}

// Expire forgets the nodes that each topology has lacked for longer than a limit. The time is kept in their links, so that it outlasts a restart.
func (f *FabricLinks) Expire(topology *fabric.Topology, limit time.Duration) {
	kept := FabricLinks{} // A map never gives back the room of a whole fabric.
	for guid, n := range f.nodes {
		present := topology.Node(guid) != nil
		if present && len(n.Whole) == 0 { // None has a time, so they can stay packed.
			kept.addNode(n)
			continue
		}
		for _, link := range n.all() {
			switch {
			case present && link.Node == nil:
				link.LastSeen = 0
			case present:
			case link.LastSeen == 0:
				link.LastSeen = time.Now().Unix()
			case time.Since(time.Unix(link.LastSeen, 0)) > limit:
				continue
			}
			kept.Put(&link)
		}
	}
	*f = kept
}

// update takes what some ports carry from newer records.
func (f *FabricLinks) update(records []Link) {
	for _, newer := range records {
		link, known := f.Take(newer.Place())
		if known {
			link.Carried, link.Last = newer.Carried, "" // It has been read since.
			f.Put(&link)
		}
	}
}

// outdate makes the links of an orderly stop into what a kill leaves.
func (f *FabricLinks) outdate() {
	for _, n := range f.nodes {
		links := n.all()
		n.Packed, n.Whole = nil, nil
		for _, link := range links {
			link.Last = ""
			if link.Carried != nil {
				link.Carried.makeStale()
			}
			n.add(&link)
		}
	}
}

// byNode gathers each run of one node's links. It uses the same room for all.
func byNode(links iter.Seq[*Link]) iter.Seq[*nodeLinks] {
	return func(yield func(*nodeLinks) bool) {
		var n nodeLinks
		for link := range links {
			if link.GUID != n.GUID {
				if !n.empty() && !yield(&n) {
					return
				}
				n = nodeLinks{GUID: link.GUID, Packed: n.Packed[:0], Whole: n.Whole[:0]}
			}
			n.add(link)
		}
		if !n.empty() {
			yield(&n)
		}
	}
}

// readFabricLinks reads either version of the file.
func readFabricLinks(file io.Reader) (links FabricLinks, err error) {
	in := bufio.NewReader(file)
	if header, _ := in.Peek(len(linksFile.header)); string(header) == linksFile.header {
		err = linksFile.scan(in, func(link *Link) error {
			links.Put(link)
			return nil
		})
		return links, err
	}
	room := fabric.MaxPorts
	err = fabricLinksFile.scan(in, func(n *nodeLinks) error {
		count := n.count()
		if count > min(room, mostLinksOfNode) {
			return fabric.ErrTooLarge
		}
		room -= count
		links.addNode(n)
		return nil
	})
	return links, err
}
