// Package finding is the one description of what is wrong. A finding is one
// thing that an operator should act on. The agent works them out once, and the
// command, the alerts and the history all show the same ones.
//
// A finding is never changed once it is published. Its JSON is both the output
// of `pmdaib health` and the form in which it is stored, so a field may be
// added, but none may be renamed or change its meaning.
package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// Finding is one thing that is or was wrong.
type Finding struct {
	// ID is the same on every collector, and whenever the same fault returns.
	// ID and Since together name one occurrence.
	ID       string   `json:"id"`
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Muted    bool     `json:"muted"`

	Since time.Time `json:"since"`
	// Until is nil while the finding is open.
	Until *time.Time `json:"until"`
	// Seen is when a counter or an event last showed the fault. It is zero for a state.
	Seen time.Time `json:"seen,omitzero"`

	// Ends holds the ports concerned. Port 0 stands for a whole node.
	Ends     []End    `json:"ends"`
	Evidence []Figure `json:"evidence"`
	// Text is one sentence that names the place. It and Advice are safe for a terminal.
	Text   string `json:"text"`
	Advice string `json:"advice"`

	// Behind holds up to [MaxBehind] of the nodes that the fault has cut off or, with congestion, holds up.
	Behind []End `json:"behind,omitempty"`
	// MoreEnds and MoreBehind hold those for which there is no room. They are never shown, but a question about one of them finds the finding.
	MoreEnds, MoreBehind []End `json:"-"`
	// Links holds the ends of each link whose loss has cut off a switch.
	Links [][]End `json:"links,omitempty"`
	// HeldUp holds those that a congestion has had behind it at any time, the latest first.
	HeldUp []HeldUp `json:"held_up,omitempty"`
	// MoreHeldUp holds those of them for which there is no room.
	MoreHeldUp []HeldUp `json:"-"`
	// Joined tells of the ports that last made a list news. It is nil unless [Finding.ListsPorts].
	Joined *Joining `json:"joined,omitempty"`
	// Fabric is the collector's own port, as DEV:PORT.
	Fabric string `json:"fabric,omitempty"`
	// Changes holds the opening and up to [MaxChanges] later changes of severity or muting.
	Changes []Change `json:"changes,omitempty"`
}

// Limits on one finding.
const (
	MaxBehind  = 1024
	MaxChanges = 20
)

// Change is how a finding stood from some time on.
type Change struct {
	At       time.Time `json:"at"`
	Severity Severity  `json:"severity"`
	Muted    bool      `json:"muted"`
}

// Figure is one piece of evidence.
type Figure struct {
	// Name is the program's own word, such as symbol_errors.
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	// Text says the same in words, with the place and the period.
	Text string `json:"text"`
}

// End is a port, or with Port 0 a whole node.
type End struct {
	GUID mad.GUID `json:"guid"` // the node's
	Port uint8    `json:"port"`
	// Name is safe for a terminal.
	Name string `json:"name"`
	// Label is what the port is called on the front panel, if that is not its number.
	Label string      `json:"label,omitempty"`
	Role  fabric.Role `json:"type,omitempty"`
	// Vendor, Part and Serial are those of the cable in the port, where that has been read.
	Vendor string `json:"vendor,omitempty"`
	Part   string `json:"part,omitempty"`
	Serial string `json:"serial,omitempty"`
	// Since and Muted are set only in a list, where each port is a fault of its own.
	Since time.Time `json:"since,omitzero"`
	Muted bool      `json:"muted,omitempty"`
}

// EndOf returns the end for a port of a topology.
func EndOf(port *fabric.Port, names fabric.Names) End {
	node := port.Node
	return End{GUID: node.GUID, Port: port.Number, Name: safetext.Terminal(names.Of(node)), Label: port.Label(), Role: node.Role()}
}

// Place returns the end's identity.
func (e End) Place() fabric.Place { return fabric.Place{Node: e.GUID, Port: e.Port} }

// Node returns the end that stands for its whole node.
func (e End) Node() End { return End{GUID: e.GUID, Name: e.Name, Role: e.Role} }

// String names the end as a technician would look for it.
func (e End) String() string {
	name := cmp.Or(e.Name, e.GUID.String())
	if e.Port == 0 {
		return name
	}
	return name + " port " + cmp.Or(e.Label, strconv.Itoa(int(e.Port)))
}

// IDOf returns the ID for a kind of finding about a cable, a port or a node. It
// does not depend on the order of the places.
func IDOf(kind Kind, places ...fabric.Place) string {
	return fmt.Sprintf("%s/%v", kind, slices.MinFunc(places, fabric.ComparePlaces))
}

// ListID returns the ID of a finding that lists several ports whose far ends are unknown.
// A collector after the first adds its share to it.
func ListID(kind Kind) string { return string(kind) + "/several" }

// ListsPorts reports whether each end stands for a link of its own.
func (f *Finding) ListsPorts() bool { return strings.HasPrefix(f.ID, ListID(f.Kind)) }

// Names reports whether any end or node behind the fault passes a test. It copies nothing, since it runs for each job after each sweep.
func (f *Finding) Names(test func(End) bool) bool {
	return slices.ContainsFunc(f.Ends, test) || slices.ContainsFunc(f.MoreEnds, test) ||
		slices.ContainsFunc(f.Behind, test) || slices.ContainsFunc(f.MoreBehind, test)
}

// AllEnds adds to the ends those for which there is no room.
func (f *Finding) AllEnds() []End { return append(slices.Clip(f.Ends), f.MoreEnds...) }

// AllBehind does the same for the nodes behind the fault.
func (f *Finding) AllBehind() []End { return append(slices.Clip(f.Behind), f.MoreBehind...) }

// Split returns as many ends as a finding shows, and the rest or nil.
func Split(ends []End) (shown, more []End) {
	if len(ends) <= MaxBehind {
		return ends, nil
	}
	return ends[:MaxBehind:MaxBehind], ends[MaxBehind:]
}

// Open reports whether the finding has yet to end.
func (f *Finding) Open() bool { return f.Until == nil }

// During reports whether the finding was open at any time from since to until.
func (f *Finding) During(since, until time.Time) bool {
	return !f.Since.After(until) && (f.Open() || !f.Until.Before(since))
}

// AsDuring returns a copy that is as bad as the finding ever was in a period. It
// is muted only if it was so throughout. Behind a congestion are the hosts that it held up then.
func (f *Finding) AsDuring(since, until time.Time) *Finding {
	during, found := *f, false
	for i, change := range f.Changes {
		if i > 0 && change.At.After(until) || i+1 < len(f.Changes) && !f.Changes[i+1].At.After(since) {
			continue
		}
		if !found || during.Muted && !change.Muted || during.Muted == change.Muted && change.Severity > during.Severity {
			during.Severity, during.Muted, found = change.Severity, change.Muted, true
		}
	}
	if len(f.HeldUp) > 0 {
		during.Behind, during.MoreBehind = Split(f.heldUpDuring(since, until))
	}
	return &during
}

// WorstFirst orders findings as they are shown.
func WorstFirst(a, b *Finding) int {
	weight := func(f *Finding) Severity {
		if f.Muted {
			return 0
		}
		return f.Severity
	}
	return cmp.Or(
		cmp.Compare(weight(b), weight(a)), cmp.Compare(a.Kind.rank(), b.Kind.rank()), cmp.Compare(len(b.Behind), len(a.Behind)),
		b.Since.Compare(a.Since), cmp.Compare(a.ID, b.ID),
	)
}

// Severity says how soon somebody must act. Its number is an exit status.
type Severity uint8

// Severities.
const (
	Warning Severity = iota + 1
	Critical
)

var severityNames = []string{Warning: "warning", Critical: "critical"}

func (s Severity) String() string { return severityNames[s] }

// MarshalText implements [encoding.TextMarshaler].
func (s Severity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Severity) UnmarshalText(text []byte) error {
	index := slices.Index(severityNames, string(text))
	if index < int(Warning) {
		return fmt.Errorf("unknown severity %.32q", text)
	}
	*s = Severity(index)
	return nil
}
