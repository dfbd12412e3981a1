package local

import (
	"maps"
	"time"

	"pmdaib/internal/finding"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// stateVersion rises when what is stored changes its meaning. Version 1 did not say which losses of a run were unwitnessed.
const stateVersion = 2

// state is what one check leaves for the next. It is stored as JSON.
type state struct {
	Version  int       `json:"version"`
	Settings *settings `json:"settings,omitempty"`
	Ports    []*memory `json:"ports"`
}

// memory is what is remembered of one port.
type memory struct {
	Seat   store.Seat `json:"seat"`
	Number uint8      `json:"number"`
	GUID   mad.GUID   `json:"guid"` // the port's
	// Own and Peer are the ends of its cable. Peer is the last that was seen, or zero.
	Own  finding.End `json:"own"`
	Peer finding.End `json:"peer,omitzero"`

	// LastUp is when it last had a link. It is zero unless the port is expected to have one.
	LastUp time.Time `json:"last_up,omitzero"`
	// Forgotten overrules the agent's saved links, until the port has a link again.
	Forgotten bool `json:"forgotten,omitempty"`
	// Best is what both ends had enabled or, if that was never known, the best that the link has been.
	Best mad.Link `json:"best,omitzero"`
	// Link is zero while the port is down, and Changed is when a check first found it as it is.
	Link    mad.Link  `json:"link,omitzero"`
	Changed time.Time `json:"changed,omitzero"`

	// Boot names the boot in which the counters were read.
	Boot string `json:"boot,omitempty"`
	// Interrupted says that the link has been seen down since then.
	Interrupted bool          `json:"interrupted,omitempty"`
	Tallies     [2]tally      `json:"tallies"` // by side
	Holds       [2]heldBursts `json:"holds"`   // by side
	Run         finding.Run   `json:"run,omitzero"`

	// agentCleared is read anew by each check.
	agentCleared store.Cleared
}

// side is an end of the cable.
type side int

const (
	near side = iota
	far
)

// tally is the recent past of one end's counters.
type tally struct {
	Last *reading `json:"last,omitempty"`
	// Rises holds, by the name of the symptom, those within its threshold's period, oldest first.
	Rises map[string][]rise `json:"rises,omitempty"`
}

// reading is the counters of one end.
type reading struct {
	At time.Time `json:"at"`
	// Sysfs readings are not comparable with others, which may be of the wide counters.
	Sysfs bool `json:"sysfs,omitempty"`
	// Counts are by the name of the counter.
	Counts map[string]uint64 `json:"counts"`
}

type rise = finding.Rise

// burst is a symptom that has passed its threshold.
type burst struct {
	Since  time.Time `json:"since"`
	Latest rise      `json:"latest"`
	// Full is when a counter of the symptom was last found full.
	Full time.Time `json:"full,omitzero"`
}

// heldBursts are by the name of the symptom.
type heldBursts map[string]burst

// holds returns a copy of every port's bursts, for restore.
func (s *state) holds() (all [][2]heldBursts) {
	for _, m := range s.Ports {
		all = append(all, [2]heldBursts{maps.Clone(m.Holds[near]), maps.Clone(m.Holds[far])})
	}
	return all
}

// restore takes back all that has been counted since holds.
func (s *state) restore(holds [][2]heldBursts) {
	for i, m := range s.Ports {
		m.Holds, m.Tallies[near].Rises, m.Tallies[far].Rises, m.Run = holds[i], nil, nil, finding.Run{}
	}
}
