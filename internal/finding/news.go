package finding

import (
	"slices"
	"time"
)

// MostNamed is how many ends an alert names.
const MostNamed = 4

// Joining is some ports that joined a list together, or lost their mutes in it. It names the list's
// alert, so it stays as it is when they leave: a change would raise the alert again.
type Joining struct {
	At time.Time `json:"at"`
	// Ends holds up to [MostNamed] of them.
	Ends []End `json:"ends"`
}

// NewJoining returns that of some ports.
func NewJoining(at time.Time, ports []End) *Joining {
	return &Joining{At: at, Ends: slices.Clone(ports[:min(len(ports), MostNamed)])}
}

// BecameNews returns when the finding last opened, grew worse, lost its mute or, if it is a list, gained a port.
// It is zero for one that is muted, or has no changes.
func (f *Finding) BecameNews() time.Time {
	if f.Muted {
		return time.Time{}
	}
	for i, change := range slices.Backward(f.Changes) {
		if i == 0 || f.Changes[i-1].Muted || f.Changes[i-1].Severity < change.Severity {
			if f.Joined != nil && f.Joined.At.After(change.At) {
				return f.Joined.At
			}
			return change.At
		}
	}
	return time.Time{}
}
