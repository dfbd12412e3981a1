package discover

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const progressInterval = 200 * time.Millisecond

// showProgress keeps a count on one line of a terminal until stop erases it. It
// writes from a goroutine of its own, so that a stalled terminal delays no MAD.
func showProgress(terminal io.Writer) (update func(nodes int), stop func()) {
	var (
		found   atomic.Int64
		running sync.WaitGroup
		done    = make(chan struct{})
	)
	running.Go(func() {
		for {
			select {
			case <-time.After(progressInterval):
				fmt.Fprintf(terminal, "\rdiscovering: %d nodes", found.Load())
			case <-done:
				fmt.Fprint(terminal, "\r\x1b[K")
				return
			}
		}
	})
	return func(nodes int) { found.Store(int64(nodes)) }, func() {
		close(done)
		running.Wait()
	}
}
