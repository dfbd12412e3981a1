package finding

import (
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/mad"
)

// Memory is what a collector must know after a restart, besides its open
// findings, so as neither to repeat one nor to miss one. It is stored as JSON.
type Memory struct {
	// At is when the collector was last known to be watching.
	At time.Time `json:"at"`
	// Master is the port GUID of the master subnet manager, or 0.
	Master mad.GUID `json:"master,omitzero"`
	// Managers holds the port GUID of each subnet manager that has ever been seen.
	Managers []mad.GUID `json:"managers,omitempty"`
	// Judged holds the counts that are large enough to be taken for old errors.
	Judged []Judged `json:"judged,omitempty"`
	// Unlisted holds, by the ID of an open finding, the ends for which it has no room. UnlistedBehind does so for the nodes that it has cut off.
	Unlisted       map[string][]End `json:"unlisted,omitempty"`
	UnlistedBehind map[string][]End `json:"unlisted_behind,omitempty"`
	// Runs holds the ports that have lost their link within a steady spell.
	Runs []PortRun `json:"runs,omitempty"`
}

// Whole returns a copy of a stored open finding, with what it had no room for. The memory may be nil.
func (m *Memory) Whole(stored *Finding) *Finding {
	whole := *stored
	if m != nil {
		whole.MoreEnds, whole.MoreBehind = m.Unlisted[stored.ID], m.UnlistedBehind[stored.ID]
	}
	return &whole
}

// PortRun is the run of losses at one port.
type PortRun struct {
	Run
	Place fabric.Place `json:"place"`
	// Total is the port's count of losses after the last of them, which shows those that come while no collector runs. It is 0 if unknown.
	Total uint64 `json:"total"`
}

// Judged is what had been counted at one port, by the name of the symptom.
type Judged struct {
	Place  fabric.Place      `json:"place"`
	Counts map[string]uint64 `json:"counts"`
}

// Mute keeps findings from alerting and from counting in the verdict. It is stored as JSON.
type Mute struct {
	// Number names the mute when it is to be ended.
	Number int `json:"number"`
	// Targets are as the operator typed them.
	Targets []string  `json:"targets"`
	Reason  string    `json:"reason"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"`
}
