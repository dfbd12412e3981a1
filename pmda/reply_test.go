package pmda

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/pcp/pdu"
)

func TestLargeBuffersLastOnlyWhileInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r reply
		const large = 1 << 20
		// heldAfter sends a reply, and returns the memory held a minute later.
		heldAfter := func(size int) int {
			r.mu.Lock()
			r.begin(pdu.Result)
			r.tail.Extend(size)
			require.NoError(t, r.send(io.Discard))
			r.mu.Unlock()
			time.Sleep(time.Minute + time.Second)
			r.mu.Lock()
			defer r.mu.Unlock()
			return cap(r.head) + cap(r.tail)
		}
		for range 5 {
			assert.Greater(t, heldAfter(large), large)
			assert.Greater(t, heldAfter(10), large)
		}
		assert.Zero(t, heldAfter(10))
		assert.Less(t, heldAfter(10), smallReply)
		assert.Nil(t, r.release, "small replies need no timer")
	})
}
