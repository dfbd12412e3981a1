// Package web draws a fabric as one HTML page, which is saved or live.
//
// For a saved page the agent makes a [Snapshot] with [Report] and sends it as JSON,
// and the command puts that into the page with [Page]. [Live] serves the same page
// empty, and its script then asks for those parts of the snapshot that have changed.
package web

import (
	"time"

	"pmdaib/mad"
)

// format changes whenever the page could not read an older Snapshot.
const format = 1

// None stands for a missing value or index.
const None = -1

// Snapshot is all that the page shows. Nodes and ports are held in columns,
// which keeps the page of a large fabric small and quick to parse.
type Snapshot struct {
	Format int       `json:"format"`
	Taken  time.Time `json:"taken"`
	About
	Layout
	Sweep
	Ports Ports `json:"ports"`
	// Counters holds, by port, the error counters behind a score or a mark.
	Counters map[int32][]Counter `json:"counters"`

	// An older collector sends none of the rest.

	Health  *Health  `json:"health,omitempty"`
	Jobs    *Jobs    `json:"jobs,omitempty"`
	History *History `json:"history,omitempty"`
	// Ends holds the ports that a reader of a saved page is likeliest to open.
	Ends Ends `json:"ends,omitempty"`
}

// Layout is the nodes, and where they are drawn.
type Layout struct {
	Tiers []string `json:"tiers"` // their names, from the hosts up
	Nodes Nodes    `json:"nodes"`
}

// Sweep is what changes from one sweep to the next, apart from the ports' columns.
type Sweep struct {
	Swept time.Time `json:"swept"` // the end of the sweep
	// Interval is the seconds that rates and scores cover.
	Interval float64 `json:"interval"`

	Rates []string `json:"rates"` // such as 4xHDR; the first is "", for unknown
	Worst Measures `json:"worst"` // ports, each the worse end of its link

	// Changes is nil if there is no baseline.
	Changes *Notes `json:"changes"`
	Gaps    Notes  `json:"gaps"`
}

// About says where a snapshot comes from.
type About struct {
	Host      string `json:"host"`
	Via       string `json:"via"`
	Manager   string `json:"manager"` // the name of the master SM's node, if known
	Simulated bool   `json:"simulated"`
	// InTouch is false if the collector has lost its way into the fabric.
	InTouch bool `json:"inTouch"`
	// SweepEvery is the seconds between sweeps that the config asks for.
	SweepEvery float64 `json:"sweepEvery"`
	// Discovered is the time of the last discovery, which may have been around one
	// change. Names and rates elsewhere are from DiscoveredWhole.
	Discovered      time.Time `json:"discovered"`
	DiscoveredWhole time.Time `json:"discoveredWhole,omitzero"`
}

// Nodes has one entry a node in each column.
type Nodes struct {
	GUID []mad.GUID `json:"guid"`
	Name []string   `json:"name"`
	Kind []Kind     `json:"kind"`
	Tier []int32    `json:"tier"` // None but for a switch
	// Ports counts the node's ports. They start at 1, and follow those of the node before.
	Ports []int32 `json:"ports"`
	// PortGUIDs holds, by node, those that differ from the node's own GUID.
	PortGUIDs map[int32][]mad.GUID `json:"portGUIDs"`
	// Absent lists the nodes that the last discovery did not find.
	Absent []int32 `json:"absent"`
}

// Kind is what a node is for.
type Kind int32

// Kinds of node.
const (
	Switch Kind = iota
	Host
	Router
	Aggregation
)

// Ports has one entry a port in each column.
type Ports struct {
	Wiring
	Readings
}

// Wiring holds the columns that seldom change.
type Wiring struct {
	// Peer is the other end of the cable, or of the last one if the link is not up.
	Peer []int32 `json:"peer"`
	// LID is 0 if unknown. An absent node has its last one, unless another has taken that.
	LID []mad.LID `json:"lid"`
	// Labels holds, by port, its name on the front panel, where that is known.
	Labels map[int32]string `json:"labels"`
}

// Readings holds the columns that any sweep may change.
type Readings struct {
	Marks []Marks `json:"marks"`
	Rate  []int32 `json:"rate"` // an index into Rates
	// Best holds, by degraded port, the rate that both ends have enabled.
	Best  map[int32]int32 `json:"best"`
	Sent  []int32         `json:"sent"`  // MB/s
	Stall []int32         `json:"stall"` // tenths of a percent of the time
	Measures
}

// Measures has a column for each figure by which links are ranked.
type Measures struct {
	Utilisation []int32 `json:"utilisation"` // tenths of a percent
	Errors      []int32 `json:"errors"`      // the integrity score
	Congestion  []int32 `json:"congestion"`
}

// Marks is the state of a port. One with none has never had a link.
type Marks uint16

// Marks.
const (
	Up        Marks = 1 << iota
	Down            // and once up
	Degraded        // below what both ends have enabled
	Silent          // it should answer and does not, or else nothing answers behind it
	Saturated       // a counter is stuck at its maximum
	Inactive        // up, but not yet let into the subnet
	NotRead         // by this collector
	Untimed         // its congestion is only a lower bound
)

// Counter is one error counter of a port. The numbers are text, as a script
// would round them; Rise is "" if unknown.
type Counter struct {
	Name      string `json:"name"`
	Total     string `json:"total"`
	Rise      string `json:"rise"`
	Saturated bool   `json:"saturated"`
}

// Notes is the start of a list that may be long.
type Notes struct {
	Count int    `json:"count"`
	First []Note `json:"first"`
}

// Note is one line about a node or a port.
type Note struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
	Node int32  `json:"node"`
	Port int32  `json:"port"`
}
