package read_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/mad"
)

func isGreeting(header mad.Header) bool {
	return header.Class == mad.ClassSA && header.Attribute == mad.AttrClassPortInfo
}

func TestLostPacketsAreNoMissingSubnetManager(t *testing.T) {
	// The first number is all the tries that fit in one timeout, and the last is all but one of those that are sent.
	for _, lost := range []int32{4, 19} {
		runAs(t, fmt.Sprint(lost), small, func(r *rig) {
			var toLose atomic.Int32
			r.sift(func(header mad.Header, _ *mad.Packet) bool { return isGreeting(header) && toLose.Add(-1) >= 0 })
			r.collect()
			toLose.Store(lost)
			for start := time.Now(); time.Since(start) < noticed; time.Sleep(100 * time.Millisecond) {
				require.True(r, r.snapshot().Managers.Asked && !r.snapshot().Managers.Missing)
			}
			assert.Negative(r, toLose.Load())
			assert.Len(r, r.snapshot().Managers.Listed, 1)
		})
	}
}

func TestADeadSubnetManagerIsMissedWithinTwoSecondsOfTheSweep(t *testing.T) {
	run(t, small, func(r *rig) {
		var greetings atomic.Int32
		r.sift(func(header mad.Header, _ *mad.Packet) bool {
			if isGreeting(header) {
				greetings.Add(1)
			}
			return false
		})
		r.collect()
		r.fabric.StopSM()
		for greetings.Store(0); greetings.Load() == 0; {
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(1990 * time.Millisecond)
		assert.True(r, r.snapshot().Managers.Missing)

		greetings.Store(0)
		time.Sleep(10 * time.Second)
		assert.EqualValues(r, mad.DefaultTries, greetings.Load(), "one that is known to be missing needs no more proof")
	})
}

func TestADeadLocalLinkSaysNothingOfTheSubnetManager(t *testing.T) {
	run(t, small, func(r *rig) {
		r.fabric.StartSM(r.fabric.Port("node02:1"))
		r.collect()
		r.fabric.Origin().Pull()
		time.Sleep(noticed)
		assert.False(r, r.snapshot().Managers.Asked || r.snapshot().Managers.Missing)
	})
}
