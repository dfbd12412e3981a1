package store

import (
	"iter"
	"slices"
	"time"

	"pmdaib/internal/carry"
	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// linksFile has room for every port to have left the fabric, and so to be saved with two names.
var linksFile = list[Link]{header: "pmdaib links 1\n", most: fabric.MaxPorts, mostBytes: 320 << 20}

// Link is what is remembered of one port's link.
type Link struct {
	// GUID is the node's for a discovered port, and the port's for any other.
	GUID   uint64
	Number uint8
	// Instance is the name of a local or configured port.
	Instance string
	// Seat is zero unless the port is local.
	Seat Seat

	State    mad.PortState
	Link     mad.Link
	Expected bool
	Flaps    uint32
	Changed  int64 // in seconds since 1970
	Witness  Witness
	// Carried is nil if there is nothing.
	Carried *Carried
	// Last is empty unless the port is a discovered one, and no later reading of it will be served.
	Last PackedReading
	// Boot tells one start of the machine from another, for what a local port carries.
	Boot string
	// Cleared is nil unless this run has cleared an error counter of a local or configured port.
	Cleared *Cleared

	// A discovered port has these where a topology cannot supply them: Node and
	// LastSeen once it has left the fabric, and Peer while it has no cable. An excluded port has LastSeen alone.
	Node, Peer *End
	LastSeen   int64
}

// Place is that of a discovered port.
func (l *Link) Place() fabric.Place { return fabric.Place{Node: mad.GUID(l.GUID), Port: l.Number} }

// Seat is where a local port's device sits in the machine.
type Seat struct {
	Device, Bus string
	Fixed       bool
}

// Witness holds the hardware counters which show, after a restart, that a link
// has not retrained meanwhile.
type Witness struct {
	Valid              bool
	Downed, Recoveries uint64
	// Packets falls when the node restarts, which also zeroes the other two.
	Packets uint64
}

// Cleared holds the last clear of each error counter, for a reader of the
// hardware that would otherwise miss those errors. It is replaced, never changed.
type Cleared []Clear

// Clear is when a counter was cleared, and what it held.
type Clear struct {
	Counter string
	At      time.Time
	Held    uint64
}

// Carried is what a port's totals hold beyond its hardware's counters.
type Carried struct {
	Counters []Carry
	Groups   []GroupCarry
	// Far is nil unless a local or configured port has totals for the other end of its cable.
	Far *Far
	// LID is where the counters were read, or 0 if that is unknown. If the node is found at another, they may not have been its own.
	LID mad.LID
}

// AnyLID is the LID of counters that are known to be the node's own, wherever it is found.
const AnyLID mad.LID = 0xffff

// makeStale marks all but the standard error counters, which are saved as they rise.
func (c *Carried) makeStale() {
	for counter := range (mad.AllCounters &^ mad.ErrorCounters).All() {
		for _, saved := range c.Counters {
			for _, form := range [...]*carry.Count{saved.Narrow, saved.Wide} {
				if form != nil && saved.Counter == counter.String() {
					form.Stale = true
				}
			}
		}
	}
	for i := range c.Groups {
		c.Groups[i].Stale = true
	}
}

// dropStale leaves out what is of no use once the port's own counters have started again.
func (c *Carried) dropStale() {
	c.Counters = slices.DeleteFunc(c.Counters, Carry.stale)
	c.Groups = slices.DeleteFunc(c.Groups, func(g GroupCarry) bool { return g.Stale })
}

// Far is the totals of the other end of a cable, and the port GUID and number that they last came from.
type Far struct {
	GUID     uint64
	Number   uint8
	Counters []Carry
	LID      mad.LID // as in a [Carried]
}

// Carry is one counter by its name, with data in bytes. Its total was Hardware plus Beyond.
type Carry struct {
	Counter          string
	Hardware, Beyond uint64
	// Narrow and Wide are the counter's two forms. Each is nil if it is unknown, as in older files.
	Narrow, Wide *carry.Count
	// Floor is 0 unless more than the total has been served, from another node's counts.
	Floor uint64
}

// HasForms reports whether either form is known.
func (c Carry) HasForms() bool { return c.Narrow != nil || c.Wide != nil }

func (c Carry) stale() bool {
	return c.Narrow != nil && c.Narrow.Stale || c.Wide != nil && c.Wide.Stale
}

// Exact returns the total if no client can have been given a greater one, and otherwise 0.
func (c Carry) Exact() uint64 {
	if c.stale() {
		return 0
	}
	return c.Hardware + c.Beyond
}

// Served returns the most that a client is known to have been given.
func (c Carry) Served() uint64 {
	if c.stale() { // The floor would outlast a clear that makes the total start again.
		return 0
	}
	return max(c.Exact(), c.Floor)
}

// GroupCarry is the same for each field of a group of optional counters, by the group's number.
type GroupCarry struct {
	Group    int
	Hardware []uint32
	Beyond   []uint64 // nil if that is nothing
	Stale    bool     // as in a [carry.Count]
}

// End is a port and its node.
type End struct {
	GUID   uint64
	Number uint8
	Name   string
	Role   fabric.Role
}

// SaveLinks replaces a file of links.
func SaveLinks(path string, links iter.Seq[*Link]) error { return linksFile.save(path, links) }

// LoadLinks reads a file of links, which need not exist. One that cannot be
// understood is kept with .damaged after its name, since a save would destroy it.
func LoadLinks(path string) ([]Link, error) { return linksFile.load(path) }
