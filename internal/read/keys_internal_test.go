package read

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/snapshot"
)

func TestWhichQuestionsAreRationed(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*visit)
		rationed bool
	}{
		"just within a minute":     {func(*visit) { time.Sleep(longestUnasked - 1) }, true},
		"after a minute":           {func(*visit) { time.Sleep(longestUnasked) }, false},
		"by SMP":                   {func(v *visit) { v.noSMPs = false }, false},
		"a poll":                   {func(v *visit) { v.round = nil }, true},
		"a look at a link":         {func(v *visit) { v.round, v.wanted = nil, snapshot.PortInfo }, false},
		"a poll of 32-bit traffic": {func(v *visit) { v.round, v.capabilities = nil, &capabilities{sources: sourcesOf(0)} }, false},
		"of a LID in doubt":        {func(v *visit) { v.node.unconfirm() }, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			v := &visit{poller: &poller{core: newCore(t.Context())}, round: &round{}, noSMPs: true}
			defer v.stop()
			v.node = &node{state: confirmed, confirmedAt: v.now()}
			c.change(v)
			assert.Equal(t, c.rationed, v.isRationed(), name)
		})
	}
}
