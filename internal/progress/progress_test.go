package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheNewestStepIsShownAndTheLastErasesTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var terminal strings.Builder
		ctx := To(t.Context(), &terminal)
		sweep := Begin(ctx, "sweeping")
		time.Sleep(interval / 2)

		discovery := Count(ctx, "discovering", 0, "nodes")
		discovery.Add(42)
		time.Sleep(interval)
		discovery.End()

		cables := Count(ctx, "reading cables", 9, "ports")
		cables.Add(2)
		cables.Add(3)
		time.Sleep(interval)
		cables.End()

		time.Sleep(3 * interval)
		sweep.End()
		time.Sleep(time.Minute)
		want := []string{"discovering: 42 nodes", "reading cables: 5 of 9 ports", "sweeping: 0s", "sweeping: 0s", "sweeping: 1s", ""}
		assert.Equal(t, "\r"+strings.Join(want, eraseRest+"\r")+eraseRest, terminal.String())
	})
}

func TestQuickWorkShowsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var terminal strings.Builder
		step := Begin(To(t.Context(), &terminal), "asking")
		time.Sleep(interval / 2)
		step.End()
		time.Sleep(time.Minute)
		assert.Empty(t, terminal.String())
	})
}
