package discover

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestProgressIsShownAndThenErased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var terminal bytes.Buffer
		update, stop := showProgress(&terminal)
		update(42)
		time.Sleep(progressInterval * 3 / 2)
		stop()
		assert.Equal(t, "\rdiscovering: 42 nodes\r\x1b[K", terminal.String())
	})
}
