package pace_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/pace"
)

// These tests run on synctest's clock, on which a wait takes exactly as long as was asked.

func TestBackoffDoublesBetweenItsBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b pace.Backoff
		state := func() [3]bool { return [3]bool{b.Failed(), b.Waiting(), b.Due()} }
		assert.Zero(t, state())
		for _, seconds := range []time.Duration{1, 2, 4, 5, 5} {
			b.Fail(time.Second, 5*time.Second)
			assert.Equal(t, seconds*time.Second, b.Delay())
			assert.Equal(t, b.Delay(), time.Until(b.Until()))
			time.Sleep(b.Delay() - time.Nanosecond)
			assert.Equal(t, [3]bool{true, true, false}, state())
			time.Sleep(time.Nanosecond)
			assert.Equal(t, [3]bool{true, false, true}, state())
		}
		b.Reset()
		assert.Zero(t, state())
		b.Fail(time.Second, 5*time.Second)
		assert.Equal(t, time.Second, b.Delay())
	})
}

func took(wait func()) time.Duration {
	start := time.Now()
	wait()
	return time.Since(start)
}

func TestSeveralSendsCountAsOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := pace.NewSignal()
		wait := func() { s.Wait(t.Context(), time.Now().Add(time.Minute)) }
		for range 3 {
			s.Send()
		}
		assert.Zero(t, took(wait))
		assert.Equal(t, time.Minute, took(wait))
	})
}

func TestAWaitEndsAtWhicheverComesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := pace.NewSignal()
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour)
		defer cancel()
		time.AfterFunc(time.Hour, s.Send)
		assert.Zero(t, took(func() { s.Wait(ctx, time.Now().Add(-time.Second)) }))
		assert.Equal(t, time.Hour, took(func() { s.Wait(ctx, time.Time{}) }))
		assert.Equal(t, time.Hour, took(func() { pace.Sleep(ctx, time.Hour) }))
		assert.Equal(t, time.Hour, took(func() { pace.Sleep(ctx, 24*time.Hour) }))
		assert.Zero(t, took(func() { s.Wait(ctx, time.Time{}) }))
	})
}
