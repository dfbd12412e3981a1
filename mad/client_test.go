package mad

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func nthSMP(i int) Request       { return SMPGet(LID(i+1), AttrNodeInfo, 0) }
func nthNodeQuery(i int) Request { return PortCounters.Get(LID(i+1), 1) }
func nthPortQuery(i int) Request { return PortCounters.Get(1, uint8(i)) }

func TestLimitsAreFilledAndNeverPassed(t *testing.T) {
	for name, test := range map[string]struct {
		request func(int) Request
		options Options
		limit   int
	}{
		"SMPs":       {nthSMP, Options{}, 8},
		"fewer SMPs": {nthSMP, Options{SMPsInFlight: 2}, 2},
		"many nodes": {nthNodeQuery, Options{}, 128},
		"one node":   {nthPortQuery, Options{}, 4},
		"the SA":     {func(int) Request { return atSM(NodeByLID(2)) }, Options{}, 4},
	} {
		scripted(t, test.options, echo, func(t *testing.T, client *Client, w *wire) {
			const count = 512
			start := time.Now()
			require.NoError(t, errors.Join(doAll(t, client, repeat(count, test.request))...))
			assert.Equal(t, test.limit, mostAtOnce(w.sent()), name)
			assert.Equal(t, time.Duration(count/test.limit)*roundTripTime, time.Since(start), name)
			assert.EqualValues(t, count, client.Stats().Sent, name)
		})
	}
}

func TestBatchesShareTheLimits(t *testing.T) {
	scripted(t, Options{}, echo, func(t *testing.T, client *Client, w *wire) {
		var callers sync.WaitGroup
		for i := range 50 {
			callers.Go(func() {
				_, err := client.Do(t.Context(), nthSMP(i))
				assert.NoError(t, err)
			})
		}
		callers.Wait()
		assert.Equal(t, DefaultSMPsInFlight, mostAtOnce(w.sent()))
	})
}

func TestLostQueryIsRetriedFromTheRoundTrip(t *testing.T) {
	script := func(s sent) {
		if s.number != 3 {
			echo(s)
		}
	}
	scripted(t, Options{}, script, func(t *testing.T, client *Client, w *wire) {
		start := time.Now()
		require.NoError(t, errors.Join(doAll(t, client, repeat(20, nthPortQuery))...))
		assert.Less(t, time.Since(start), 5*time.Millisecond)
		assert.Equal(t, Stats{Sent: 21, Retries: 1}, client.Stats())
		assert.NotEqual(t, w.sent()[3].TID, w.sent()[20].TID, "the kernel refuses an id that is in flight")
	})
}

func TestAPauseIsNotTakenForLoss(t *testing.T) {
	script := func(s sent) { s.answerAfter(roundTripTime+time.Duration(min(s.number, 1))*30*time.Millisecond, 0) }
	scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
		mustDo(t, client, nthPortQuery(1))
		require.NoError(t, errors.Join(doAll(t, client, repeat(100, nthNodeQuery))...))
		assert.Zero(t, client.Stats().Retries)
	})
}

func TestFewerSMPsFlyAfterALoss(t *testing.T) {
	script := func(s sent) {
		if s.number != 0 {
			echo(s)
		}
	}
	scripted(t, Options{}, script, func(t *testing.T, client *Client, w *wire) {
		mustDo(t, client, nthSMP(0))
		doAll(t, client, repeat(200, nthSMP))
		log := w.sent()[2:]
		assert.LessOrEqual(t, mostAtOnce(log[:8]), DefaultSMPsInFlight/2)
		assert.Equal(t, DefaultSMPsInFlight, mostAtOnce(log[100:]), "and more again once they get through")
	})
}

func TestSilenceEndsAtTheTimeout(t *testing.T) {
	scripted(t, Options{}, ignore, func(t *testing.T, client *Client, w *wire) {
		start := time.Now()
		_, err := client.Do(t.Context(), nthSMP(0))
		require.ErrorIs(t, err, ErrTimeout)
		assert.Equal(t, DefaultTimeout, time.Since(start))
		assert.Equal(t, Stats{Sent: DefaultTries, SMPs: DefaultTries, Retries: DefaultTries - 1, Timeouts: 1}, client.Stats())

		once := PortCounters.Clear(1, 1, 1)
		once.Tries, once.Timeout, start = 1, 70*time.Millisecond, time.Now()
		_, err = client.Do(t.Context(), once)
		require.ErrorIs(t, err, ErrTimeout)
		assert.Equal(t, once.Timeout, time.Since(start))
		assert.Len(t, w.sent(), DefaultTries+1)
	})
}

func TestWaitsForSilentNodesOverlap(t *testing.T) {
	script := func(s sent) {
		if s.LID%10 != 0 {
			echo(s)
		}
	}
	scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
		start := time.Now()
		for i, err := range doAll(t, client, repeat(400, nthSMP)) {
			assert.Equal(t, (i+1)%10 == 0, errors.Is(err, ErrTimeout), i)
		}
		assert.Less(t, time.Since(start), (2*40/DefaultSMPsInFlight+2)*DefaultTimeout, "two tries each for 40 of them")
	})
}

func TestTransportsWordOfLossEndsTheWait(t *testing.T) {
	script := func(s sent) { s.wire.deliver(0, Packet{Data: s.Data[:HeaderSize], Lost: true}) }
	scripted(t, Options{}, script, func(t *testing.T, client *Client, w *wire) {
		start := time.Now()
		_, err := client.Do(t.Context(), nthNodeQuery(0))
		require.ErrorIs(t, err, ErrTimeout)
		assert.Zero(t, time.Since(start))
		assert.Len(t, w.sent(), DefaultTries)
	})
}

func TestLateReplyCountsAndKeepsItsOwnTime(t *testing.T) {
	script := func(s sent) { s.answerAfter(700*time.Millisecond, 0, byte(s.number)) }
	scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
		start := time.Now()
		reply := mustDo(t, client, nthNodeQuery(0))
		assert.Zero(t, reply.Data[0])
		assert.Equal(t, start, reply.Sent)
		assert.Equal(t, start.Add(700*time.Millisecond), reply.Received)
		// The answers to its other tries are still on their way.
		assert.EqualValues(t, DefaultTries, mustDo(t, client, nthNodeQuery(0)).Data[0])
	})
}

func TestBusyIsWaitedOut(t *testing.T) {
	script := func(s sent) {
		if s.number < 7 || s.LID == 2 {
			s.answer(StatusBusy)
		} else {
			echo(s)
		}
	}
	scripted(t, Options{}, script, func(t *testing.T, client *Client, w *wire) {
		assert.Equal(t, 8, mustDo(t, client, nthNodeQuery(0)).Sends)
		log := w.sent()
		for i := 2; i < len(log); i++ {
			assert.Greater(t, log[i].at.Sub(log[i-1].at), log[i-1].at.Sub(log[i-2].at), "each wait is longer")
		}
		start := time.Now()
		_, err := client.Do(t.Context(), nthNodeQuery(1))
		require.ErrorIs(t, err, StatusBusy)
		assert.LessOrEqual(t, time.Since(start), DefaultTimeout)
		assert.Zero(t, client.Stats().Timeouts)
	})
}

// redirection is a ClassPortInfo that points to SL 5, P_Key 0x8042, Q_Key 0x01020304 and these.
func redirection(lid, qp byte) []byte {
	return []byte{25: 0x50, 29: lid, 30: 0x80, 31: 0x42, 35: qp, 36: 1, 37: 2, 38: 3, 39: 4}
}

func TestRedirectionIsFollowedAndRemembered(t *testing.T) {
	options := Options{FindPKey: func(pkey uint16) (uint16, bool) { return 6, pkey == 0x8042 }}
	script := func(s sent) {
		switch {
		case s.QP == 1:
			s.answer(StatusRedirect, redirection(0, 77)...)
		case PortSelect.Get(s.Data[DataOffset:]) != 9:
			echo(s)
		}
	}
	scripted(t, options, script, func(t *testing.T, client *Client, w *wire) {
		qps := func(request Request) (qps []uint32) {
			before := len(w.sent())
			mustDo(t, client, request)
			for _, s := range w.sent()[before:] {
				qps = append(qps, s.QP)
			}
			return qps
		}
		assert.Equal(t, []uint32{1, 77}, qps(nthPortQuery(1)))
		assert.Equal(t, Address{LID: 1, SL: 5, PKeyIndex: 6, QP: 77, QKey: 0x01020304}, w.sent()[1].Address)
		assert.Equal(t, []uint32{77}, qps(nthPortQuery(2)))
		client.ForgetRedirects()
		assert.Equal(t, []uint32{1, 77}, qps(nthPortQuery(3)))

		_, err := client.Do(t.Context(), nthPortQuery(9))
		require.ErrorIs(t, err, ErrTimeout)
		assert.Equal(t, []uint32{1, 77}, qps(nthPortQuery(4)), "silence puts the place in doubt")
	})
}

func TestBadRedirections(t *testing.T) {
	for _, test := range []struct {
		info []byte
		want error
		sent int
	}{
		{redirection(2, 1), StatusRedirect, 1 + maxRedirects},
		{redirection(2, 0), ErrMalformed, 1},
	} {
		script := func(s sent) {
			if s.number < test.sent {
				s.answer(StatusRedirect, test.info...)
			} else {
				echo(s)
			}
		}
		scripted(t, Options{}, script, func(t *testing.T, client *Client, w *wire) {
			_, err := client.Do(t.Context(), nthPortQuery(1))
			require.ErrorIs(t, err, test.want)
			require.Len(t, w.sent(), test.sent)
			mustDo(t, client, nthPortQuery(1))
			assert.Equal(t, LID(1), w.sent()[test.sent].LID, "a redirection that led nowhere is forgotten")
		})
	}
}

func TestCallbacksMayAddWork(t *testing.T) {
	scripted(t, Options{}, echo, func(t *testing.T, client *Client, _ *wire) {
		batch, steps := client.NewBatch(), 0
		var step Callback
		step = func(*Reply, error) {
			steps++
			if steps%5 != 0 {
				batch.Go(nthSMP(steps), step)
			}
		}
		for round := 1; round <= 2; round++ {
			start := time.Now()
			batch.Go(nthSMP(0), step)
			require.NoError(t, batch.Wait(t.Context()))
			assert.Equal(t, 5*round, steps)
			assert.Equal(t, 5*roundTripTime, time.Since(start))
		}
	})
}

func TestCancelledBatchSendsAndCallsNoMore(t *testing.T) {
	for name, script := range map[string]func(sent){
		"slow":        func(s sent) { s.answerAfter(20*time.Millisecond, 0) },
		"silent":      ignore,
		"busy":        func(s sent) { s.answerAfter(20*time.Millisecond, StatusBusy) },
		"redirecting": func(s sent) { s.answerAfter(20*time.Millisecond, StatusRedirect, redirection(2, 7)...) },
	} {
		scripted(t, Options{}, script, func(t *testing.T, client *Client, w *wire) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			defer cancel()
			batch := client.NewBatch()
			for _, request := range repeat(100, nthPortQuery) {
				batch.Go(request, func(*Reply, error) { t.Error("a callback ran after Wait") })
			}
			require.ErrorIs(t, batch.Wait(ctx), context.DeadlineExceeded)
			time.Sleep(time.Minute)
			assert.Equal(t, QueriesPerNode, len(w.sent()), name)
		})
	}
}

func TestEndOfTheTransportFailsEveryRequest(t *testing.T) {
	unplugged := errors.New("unplugged")
	for _, want := range []error{ErrClosed, unplugged} {
		scripted(t, Options{}, ignore, func(t *testing.T, client *Client, w *wire) {
			time.AfterFunc(time.Millisecond, func() {
				if errors.Is(want, ErrClosed) {
					assert.NoError(t, client.Close())
				} else {
					w.fail(want)
				}
			})
			requests := slices.Concat(repeat(50, nthSMP), repeat(50, nthPortQuery), repeat(300, nthNodeQuery))
			assert.Equal(t, slices.Repeat([]error{want}, len(requests)), doAll(t, client, requests))
			synctest.Wait()
			assert.Equal(t, []error{want}, doAll(t, client, requests[:1]))
			assert.Equal(t, want, client.Err())
		})
	}
}

func TestRefusedSendFailsOnlyItsOwnRequest(t *testing.T) {
	scripted(t, Options{}, echo, func(t *testing.T, client *Client, w *wire) {
		w.refuse = func(header Header) error {
			if header.Class.IsSMP() {
				return ErrNoSMI
			}
			return nil
		}
		want := slices.Concat(slices.Repeat([]error{ErrNoSMI}, 20), make([]error, 20))
		assert.Equal(t, want, doAll(t, client, slices.Concat(repeat(20, nthSMP), repeat(20, nthNodeQuery))))
		assert.NoError(t, client.Err())
	})
}

func TestEveryRequestGetsItsOwnAnswerWhateverBefalls(t *testing.T) {
	total := 0
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 3)) // the script runs under the client's lock
		script := func(s sent) {
			delay := time.Duration(random.Int64N(int64(2 * time.Millisecond)))
			switch random.IntN(16) {
			case 0:
			case 1:
				s.wire.deliver(delay, Packet{Data: s.Data[:HeaderSize], Lost: true})
			case 2:
				s.answerAfter(delay, StatusBusy)
			case 3:
				s.answerAfter(1000*delay, 0)
			case 4:
				s.answerAfter(2*delay, 0)
				fallthrough
			default:
				s.answerAfter(delay, 0)
			}
		}
		scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
			client.nextTID = math.MaxUint32 - 100 // and wraps
			batch, answered := client.NewBatch(), map[int]int{}
			for i := range 300 {
				request := []Request{nthSMP(i), nthNodeQuery(i % 7), atSM(NodeByLID(1))}[i%3]
				request.Tag, request.Data = i, []byte{byte(i >> 8), byte(i)}
				batch.Go(request, func(reply *Reply, err error) {
					if err == nil {
						assert.Equal(t, request.Data, reply.Data[:2])
						answered[i]++
						assert.Equal(t, 1, answered[i])
					}
				})
			}
			require.NoError(t, batch.Wait(t.Context()))
			total += len(answered)
		})
	}
	assert.GreaterOrEqual(t, total, 20*297, "a fifth of all tries fail, and each request has four")
}

// likeKernel reports a try as lost once its time is up, unless the answer comes sooner.
func likeKernel(answerIn time.Duration) func(sent) {
	return func(s sent) {
		if answerIn < s.Timeout {
			s.answerAfter(answerIn, 0)
		} else {
			s.wire.deliver(s.Timeout, Packet{Data: s.Data[:HeaderSize], Lost: true})
		}
	}
}

func TestSlowSMPOutlivesItsRepeats(t *testing.T) {
	const slow = 700 * time.Millisecond
	scripted(t, Options{}, likeKernel(slow), func(t *testing.T, client *Client, _ *wire) {
		reply := mustDo(t, client, nthSMP(0))
		assert.Equal(t, slow, reply.Received.Sub(reply.Sent))
	})
}

func TestUrgentSMPDoesNotWaitForDeadNodes(t *testing.T) {
	var alive atomic.Bool
	script := func(s sent) {
		if alive.Swap(false) {
			echo(s)
		}
	}
	scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
		urgent := nthSMP(200)
		urgent.Urgent = true
		alive.Store(true)
		mustDo(t, client, urgent)
		var probing sync.WaitGroup
		defer probing.Wait()
		probing.Go(func() { doAll(t, client, repeat(100, nthSMP)) })
		time.Sleep(time.Second + 7*time.Millisecond)

		start := time.Now()
		alive.Store(true)
		mustDo(t, client, urgent)
		assert.Equal(t, roundTripTime, time.Since(start))
	})
}

func TestQueuedSARequestsFollowTheManagerWhenItMoves(t *testing.T) {
	const gone, successor = 9, 10
	moved := false
	manager := func() (LID, uint8) {
		if moved {
			return successor, 0
		}
		return gone, 0
	}
	script := func(s sent) {
		moved = true
		if s.LID == successor {
			echo(s)
		}
	}
	scripted(t, Options{Manager: manager}, script, func(t *testing.T, client *Client, _ *wire) {
		start := time.Now()
		outcomes := doAll(t, client, repeat(100, func(int) Request { return NodeByLID(2) }))
		assert.Len(t, slices.DeleteFunc(outcomes, func(err error) bool { return err == nil }), saInFlight)
		assert.Less(t, time.Since(start), 3*DefaultTimeout)
	})
}
