package read_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func TestOptionalCountersThatANodeLacksHaveNoValueAndAreNotAskedForAgain(t *testing.T) {
	for name, c := range map[string]struct {
		model   sim.Model
		ignores bool
	}{
		"refused":                {model: sim.ModelOld},
		"ignored":                {model: sim.ModelNew, ignores: true},
		"answered by the driver": {model: sim.ModelMLX5Driver},
	} {
		runAs(t, name, sim.Small, func(r *rig) {
			var asked atomic.Int32
			r.sift(func(header mad.Header, _ *mad.Packet) bool {
				details := header.Attribute == mad.RcvErrorDetails.Attribute || header.Attribute == mad.XmitDiscardDetails.Attribute
				return header.Class == mad.ClassPMA && details && asked.Add(1) > 0 && c.ignores
			})
			host := r.fabric.Port("node02")
			host.Node.SetModel(c.model)
			r.watch(host)
			for range 10 {
				r.fetch(snapshot.Details)
				assert.Zero(r, r.last.Configured(host).Groups)
				time.Sleep(2 * time.Second)
			}
			assert.Positive(r, asked.Load())
			assert.LessOrEqual(r, asked.Load(), int32(2*mad.DefaultTries))
		})
	}
}
