package read_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/mad"
)

func TestLostPacketsAreNoMissingSubnetManager(t *testing.T) {
	run(t, small, func(r *rig) {
		greetings := 0
		r.sift(func(header mad.Header, _ *mad.Packet) bool {
			if header.Class != mad.ClassSA || header.Attribute != mad.AttrClassPortInfo {
				return false
			}
			greetings++
			return greetings%6 != 0
		})
		r.collect()
		assert.True(r, r.snapshot().Managers.Asked && !r.snapshot().Managers.Missing)
		assert.Len(r, r.snapshot().Managers.Listed, 1)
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
