package finding

import (
	"slices"
	"time"
)

// BecameNews returns when the finding last opened, grew worse or lost its mute.
// It is zero for one that is muted, or has no changes.
func (f *Finding) BecameNews() time.Time {
	if f.Muted {
		return time.Time{}
	}
	for i, change := range slices.Backward(f.Changes) {
		if i == 0 || f.Changes[i-1].Muted || f.Changes[i-1].Severity < change.Severity {
			return change.At
		}
	}
	return time.Time{}
}
