package read_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/read"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/hosttest"
)

func TestADriversCountIsFollowedRoundItsWrapsWhileAClientUsesIt(t *testing.T) {
	run(t, sim.Small, func(r *rig) {
		const file, perSecond = "rx_write_requests", 400_000_000
		tree := hosttest.NewTree(r.T)
		r.machine.Sysfs = tree.Root
		tree.Add("mlx5_0", "mlx5_core", hosttest.Files{"ports/1/hw_counters/" + file: "0"})
		r.start()
		var count uint64
		countForAMinute := func() {
			for range 60 {
				count += perSecond
				tree.Write("mlx5_0", hosttest.Files{"ports/1/hw_counters/" + file: fmt.Sprint(uint32(count))})
				time.Sleep(time.Second)
			}
		}
		fetch := func() (total uint64) {
			r.Serve(func(s read.Session) {
				value := s.Host().Ports[0].Local.HW.Find(file)
				value.Want()
				s.Read(r.Context(), &snapshot.Request{})
				total, _ = value.Get()
			})
			return total
		}
		time.Sleep(time.Second / 2)
		fetch()
		time.Sleep(time.Second / 4)
		countForAMinute()
		time.Sleep(59 * time.Minute)
		countForAMinute()
		assert.Equal(r, count, fetch())

		time.Sleep(2 * time.Hour)
		countForAMinute()
		assert.Less(r, fetch(), count-1<<32, "a file that nobody uses is left alone")
	})
}
