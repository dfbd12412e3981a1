package sim

import (
	"maps"

	"pmdaib/mad"
)

// Kind is a class and one of its attributes.
type Kind struct {
	Class     mad.Class
	Attribute mad.Attribute
}

// Stats counts the requests of all clients, answered or not.
type Stats struct {
	MADs                            map[Kind]int
	SMPs, CounterQueries, SAQueries int
	// Sets is how many of all these had that method, other than to subscribe to the SA's notices.
	Sets int
	// The most that were ever in flight, each from its sending until the client
	// is handed the reply. One that is lost or late is not in flight, since
	// nothing shows when the client gave it up.
	MostSMPs, MostCounterQueries, MostToOneNode int
}

// Count returns the requests for one attribute.
func (s Stats) Count(class mad.Class, attribute mad.Attribute) int {
	return s.MADs[Kind{class, attribute}]
}

type load struct {
	Stats
	smpsInFlight, queriesInFlight int
}

// Stats returns the counts since the fabric was made, or since ResetStats.
func (f *Fabric) Stats() Stats {
	defer f.lock().Unlock()
	stats := f.load.Stats
	stats.MADs = maps.Clone(stats.MADs)
	return stats
}

// ResetStats starts the counts of Stats and [Node.Received] again.
func (f *Fabric) ResetStats() {
	defer f.lock().Unlock()
	f.load.Stats = Stats{MADs: map[Kind]int{}}
	for _, node := range f.nodes {
		node.smps, node.queries = 0, 0
	}
}

// Received returns how many SMPs and counter queries have reached the node,
// answered or not.
func (n *Node) Received() (smps, counterQueries int) {
	defer n.fabric.lock().Unlock()
	return n.smps, n.queries
}

func (l *load) count(header mad.Header) {
	l.MADs[Kind{header.Class, header.Attribute}]++
	switch {
	case header.Class.IsSMP():
		l.SMPs++
	case header.Class == mad.ClassPMA:
		l.CounterQueries++
	case header.Class == mad.ClassSA:
		l.SAQueries++
	}
	if header.Method == mad.MethodSet && (Kind{header.Class, header.Attribute} != Kind{mad.ClassSA, mad.AttrInformInfo}) {
		l.Sets++
	}
}

// A queued reply's tag says what it keeps in flight: nothing, an SMP, or a
// counter query to the node with index tag-tagFirstNode.
const (
	tagNone = iota
	tagSMP
	tagFirstNode
)

func (l *load) takeOff(class mad.Class, node *Node) (tag int) {
	switch {
	case class.IsSMP():
		l.smpsInFlight++
		l.MostSMPs = max(l.MostSMPs, l.smpsInFlight)
		return tagSMP
	case class == mad.ClassPMA:
		l.queriesInFlight++
		node.inFlight++
		l.MostCounterQueries = max(l.MostCounterQueries, l.queriesInFlight)
		l.MostToOneNode = max(l.MostToOneNode, node.inFlight)
		return tagFirstNode + node.index
	}
	return tagNone
}

// delivered takes the lock itself.
func (f *Fabric) delivered(tag int) {
	defer f.lock().Unlock()
	switch {
	case tag == tagSMP:
		f.load.smpsInFlight--
	case tag >= tagFirstNode:
		f.load.queriesInFlight--
		f.nodes[tag-tagFirstNode].inFlight--
	}
}
