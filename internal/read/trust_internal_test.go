package read

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func TestWhichFallsAreAnotherNodes(t *testing.T) {
	const before, little, far = 1 << 40, idleData, idleData + 1
	for name, c := range map[string]struct {
		data, waits uint64
		foreign     mad.CounterSet
	}{
		"the data is cleared":           {far, little, 0},
		"the data was another node's":   {little, far, snapshot.Timed},
		"the data has been overtaken":   {0, little, snapshot.Timed},
		"XmitWait is cleared by itself": {0, far, mad.TrafficCounters},
	} {
		var fell falls
		fell.note(mad.RcvData, before, before-c.data)
		fell.note(mad.XmitWait, before, before-c.waits)
		assert.Equal(t, c.foreign, fell.foreign(), name)
	}
}
