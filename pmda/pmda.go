// Package pmda serves Performance Co-Pilot metrics to pmcd over a pair of
// pipes, as a daemon agent (PMDA) with a static namespace. It speaks the
// protocol of PCP 6 and 7 and needs none of PCP's libraries.
//
// An agent implements [Handler] and calls [Serve] on its standard input and
// output. One that has work to do at start-up calls [Handshake] first, then
// does that work, then calls [Conn.Serve]. Nothing else may write to the
// standard output.
package pmda

import (
	"fmt"

	"github.com/performancecopilot/speed/v4"
)

// Handler answers pmcd's requests. Its methods run one at a time on the
// goroutine that called Serve, and must not keep their arguments. pmcd and all
// its clients wait meanwhile, and after five seconds pmcd drops the agent.
//
// Errors reach the client as described at [Error]. No error, and no misuse of
// a builder, produces a reply for which pmcd would drop the agent.
type Handler interface {
	// Desc describes a metric, or returns ErrPMID. It is also called for each
	// metric fetched or stored, so it should be quick.
	Desc(id PMID) (Desc, error)
	// Fetch adds the values of the requested metrics to result. An error
	// fails them all; see [Result.Fail] for failing one.
	Fetch(request *FetchRequest, result *Result) error
	// Store changes values, or returns ErrPermission or ErrBadStore.
	Store(request *StoreRequest) error
	// Instances adds an instance domain's members to list, or returns ErrInDom.
	Instances(indom InDom, list *InstanceList) error
	// MetricHelp returns a metric's help, or ErrPMID.
	MetricHelp(id PMID) (Help, error)
	// InDomHelp returns an instance domain's help, or ErrInDom.
	InDomHelp(indom InDom) (Help, error)
	// Labels adds the labels of one level, if there are any, to labels.
	Labels(request LabelRequest, labels *Labels) error
	// Departed says that the client in a slot has gone, with all its contexts.
	// It is called for clients that never asked this agent anything, too.
	Departed(slot int32)
}

// PMID identifies a metric.
type PMID uint32

// NewPMID joins a 9-bit domain, a 12-bit cluster and a 10-bit item.
func NewPMID(domain, cluster, item uint32) PMID {
	return PMID(domain&0x1ff<<22 | cluster&0xfff<<10 | item&0x3ff)
}

// Domain returns the number of the agent that owns the metric.
func (id PMID) Domain() uint32 { return uint32(id) >> 22 & 0x1ff }

// Cluster returns the metric's group within its domain.
func (id PMID) Cluster() uint32 { return uint32(id) >> 10 & 0xfff }

// Item returns the metric's number within its cluster.
func (id PMID) Item() uint32 { return uint32(id) & 0x3ff }

func (id PMID) String() string { return fmt.Sprintf("%d.%d.%d", id.Domain(), id.Cluster(), id.Item()) }

// InDom identifies an instance domain.
type InDom uint32

const (
	// NoInDom is the instance domain of a metric that has a single value.
	NoInDom InDom = 0xffffffff
	// NoInstance is the instance number of that value.
	NoInstance int32 = -1
)

// NewInDom joins a 9-bit domain and a 22-bit serial number.
func NewInDom(domain, serial uint32) InDom { return InDom(domain&0x1ff<<22 | serial&0x3fffff) }

// Domain returns the number of the agent that owns the instance domain.
func (d InDom) Domain() uint32 { return uint32(d) >> 22 & 0x1ff }

// Serial returns the instance domain's number within its domain.
func (d InDom) Serial() uint32 { return uint32(d) & 0x3fffff }

func (d InDom) String() string {
	if d == NoInDom {
		return "PM_INDOM_NULL"
	}
	return fmt.Sprintf("%d.%d", d.Domain(), d.Serial())
}

// Desc describes a metric. A running pmlogger exits if a description changes.
type Desc struct {
	Type      speed.MetricType
	InDom     InDom // NoInDom for a single value
	Semantics speed.MetricSemantics
	Units     speed.MetricUnit // nil for none
}

// Help is the text that pminfo shows with -t and with -T.
type Help struct {
	OneLine string
	Long    string // if empty, OneLine serves for both
}
