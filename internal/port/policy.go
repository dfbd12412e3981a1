package port

import (
	"sync/atomic"

	"pmdaib/mad"
)

// Marks holds, for each narrow counter, the value past which it is cleared.
type Marks [mad.NumNarrowCounters]uint32

// Rules say which hardware counters may be cleared, and when.
type Rules struct {
	ClearWatched    bool
	ClearDiscovered bool
	Marks           Marks
}

// DefaultMarks returns half of each counter's range.
func DefaultMarks() Marks {
	var marks Marks
	for counter, field := range mad.PortCounters.Fields {
		marks[counter] = 1 << (field.Width - 1)
	}
	return marks
}

func (r *Rules) allowsClear(role Role) bool {
	return role == Watched && r.ClearWatched || role == Discovered && r.ClearDiscovered
}

// Policy is what all of an agent's pollers share. It is safe for concurrent use.
type Policy struct {
	rules atomic.Pointer[Rules]

	ClearsMade atomic.Uint64 // hardware clears by this agent
	ClearsSeen atomic.Uint64 // readings that showed a clear by somebody else
	Doubts     atomic.Uint64 // times that every LID had to be confirmed again
}

// NewPolicy returns a policy that clears nothing until its rules are set.
func NewPolicy() *Policy {
	policy := &Policy{}
	policy.SetRules(Rules{Marks: DefaultMarks()})
	return policy
}

// Rules returns the rules in force.
func (p *Policy) Rules() Rules { return *p.rules.Load() }

// SetRules replaces the rules.
func (p *Policy) SetRules(rules Rules) { p.rules.Store(&rules) }
