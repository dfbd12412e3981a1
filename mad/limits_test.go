package mad

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// mostWithin returns the most packets that were sent within any span of that length.
func mostWithin(log []sent, span time.Duration) (most int) {
	first := 0
	for last := range log {
		for log[last].at.Sub(log[first].at) >= span {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

func nthDirected(i int) Request { return DirectedGet(Route("").Then(uint8(i)), AttrNodeInfo, 0) }

func TestResendsToSlowNodesCountAgainstTheLimits(t *testing.T) {
	for _, delay := range []time.Duration{100 * time.Millisecond, 700 * time.Millisecond, 990 * time.Millisecond} {
		for name, test := range map[string]struct {
			request      func(int) Request
			count, limit int
		}{
			"one node":   {nthPortQuery, 40, QueriesPerNode},
			"many nodes": {nthNodeQuery, 300, QueriesInFlight},
			"SMPs":       {nthDirected, 40, DefaultSMPsInFlight},
		} {
			script := func(s sent) { s.answerAfter(time.Duration(min(s.number, 1))*delay, 0) }
			scripted(t, Options{}, script, func(t *testing.T, client *Client, w *wire) {
				mustDo(t, client, test.request(0)) // The client now expects quick replies.
				mustDo(t, client, test.request(1))
				require.NoError(t, errors.Join(doAll(t, client, repeat(test.count, test.request))...))
				assert.Positive(t, client.Stats().Retries)
				assert.Equal(t, test.limit, mostWithin(w.sent()[1:], delay), "%s at %v", name, delay)
			})
		}
	}
}

func TestResendsToDeadNodesLeaveRoomForLiveOnes(t *testing.T) {
	const dead = 60
	script := func(s sent) {
		if s.LID > dead {
			echo(s)
		}
	}
	scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
		time.AfterFunc(500*time.Millisecond, func() {
			start := time.Now()
			mustDo(t, client, nthNodeQuery(dead))
			assert.Equal(t, roundTripTime, time.Since(start))
		})
		doAll(t, client, repeat(dead, nthNodeQuery))
	})
}

func TestHeavyLossStallsNothing(t *testing.T) {
	for name, request := range map[string]func(int) Request{"one node": nthPortQuery, "SMPs": nthDirected} {
		for seed := range uint64(10) {
			random := rand.New(rand.NewPCG(seed, 1))
			script := func(s sent) {
				if random.IntN(20) != 0 {
					echo(s)
				}
			}
			scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
				start := time.Now()
				require.NoError(t, errors.Join(doAll(t, client, repeat(400, request))...))
				assert.Less(t, time.Since(start), DefaultTimeout/2, "%s, seed %d", name, seed)
			})
		}
	}
}

func TestLostSMPsLeaveAPlaceToResendThem(t *testing.T) {
	// One SMP is lost in each round trip, until the lane would be full of them.
	var lastLoss time.Time
	script := func(s sent) {
		if s.number > 8 && s.at.After(lastLoss) && s.at.Sub(s.wire.sent()[0].at) < minQuickRetry {
			lastLoss = s.at
			return
		}
		echo(s)
	}
	scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
		assert.NoError(t, errors.Join(doAll(t, client, repeat(200, nthDirected))...))
	})
}

func nthUrgentSMP(i int) Request {
	request := nthSMP(i)
	request.Urgent = true
	return request
}

// losingTries loses so many of the first packets to each LID, and answers all others.
func losingTries(losses map[LID]int) func(sent) {
	return func(s sent) {
		losses[s.LID]--
		if losses[s.LID] < 0 {
			echo(s)
		}
	}
}

// besideAnUnansweredSMP runs a test once two losses have shrunk the window, and
// an SMP to LID 3 has been lost in all its tries.
func besideAnUnansweredSMP(t *testing.T, nth func(int) Request, losses map[LID]int, test func(*testing.T, *Client)) {
	t.Helper()
	losses[1], losses[2], losses[3] = 1, 1, DefaultTries
	scripted(t, Options{}, losingTries(losses), func(t *testing.T, client *Client, _ *wire) {
		mustDo(t, client, nth(0))
		mustDo(t, client, nth(1))
		var waiting sync.WaitGroup
		defer waiting.Wait()
		waiting.Go(func() { doAll(t, client, []Request{nth(2)}) })
		time.Sleep(2 * slowRetry)
		test(t, client)
	})
}

func TestAnUnansweredSMPDoesNotFillAShrunkenWindow(t *testing.T) {
	for _, nth := range []func(int) Request{nthSMP, nthUrgentSMP} {
		besideAnUnansweredSMP(t, nth, map[LID]int{}, func(t *testing.T, client *Client) {
			start := time.Now()
			mustDo(t, client, nth(3))
			assert.Equal(t, roundTripTime, time.Since(start))
		})
	}
}

func TestAnUnansweredSMPLeavesOthersTheirResendsWhilePacketsAreLost(t *testing.T) {
	besideAnUnansweredSMP(t, nthUrgentSMP, map[LID]int{4: 1, 5: DefaultTries - 1}, func(t *testing.T, client *Client) {
		mustDo(t, client, nthUrgentSMP(3))
		start := time.Now()
		assert.Equal(t, DefaultTries, mustDo(t, client, nthUrgentSMP(4)).Sends)
		assert.Less(t, time.Since(start), slowRetry)
	})
}

func TestTwoDeadNodesDoNotFillTheLaneOnceLossesHaveStopped(t *testing.T) {
	besideAnUnansweredSMP(t, nthUrgentSMP, map[LID]int{4: DefaultTries}, func(t *testing.T, client *Client) {
		time.AfterFunc(DefaultTimeout/2, func() {
			start := time.Now()
			mustDo(t, client, nthUrgentSMP(4))
			assert.Equal(t, roundTripTime, time.Since(start))
		})
		doAll(t, client, []Request{nthUrgentSMP(3)})
	})
}

func TestALoneRequestIsResentSoonOnlyAfterARecentLoss(t *testing.T) {
	loseNext := false
	script := func(s sent) {
		if !loseNext {
			echo(s)
		}
		loseNext = false
	}
	scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
		recovery := func() time.Duration {
			loseNext = true
			start := time.Now()
			mustDo(t, client, nthNodeQuery(0))
			return time.Since(start)
		}
		assert.Greater(t, recovery(), slowRetry)
		assert.Less(t, recovery(), 2*minQuickRetry)
		time.Sleep(lossMemory)
		assert.Greater(t, recovery(), slowRetry)
	})
}

func TestASlowRequestIsNotResentBecauseOthersAreQuick(t *testing.T) {
	script := func(s sent) {
		if s.LID == 1 {
			s.answerAfter(8*time.Millisecond, 0)
		} else {
			echo(s)
		}
	}
	scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
		requests := repeat(1000, nthNodeQuery)
		requests[0].Slow = true
		require.NoError(t, errors.Join(doAll(t, client, requests)...))
		assert.Zero(t, client.Stats().Retries)
	})
}

func TestNothingIsResentRightAfterThisProcessHasStalled(t *testing.T) {
	script := func(s sent) { s.answerAfter(minQuickRetry+time.Millisecond, 0) }
	scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
		client.loss.lastLoss = time.Now()
		time.AfterFunc(time.Millisecond, func() {
			client.mu.Lock()
			defer client.mu.Unlock()
			client.alarm.at = client.alarm.at.Add(-2 * stall) // The alarm will seem to ring that late.
		})
		assert.Equal(t, 1, mustDo(t, client, nthNodeQuery(0)).Sends)
	})
}

func TestUrgentQueryPassesTheQueue(t *testing.T) {
	scripted(t, Options{}, echo, func(t *testing.T, client *Client, _ *wire) {
		time.AfterFunc(roundTripTime/2, func() {
			urgent, start := nthNodeQuery(5000), time.Now()
			urgent.Urgent = true
			mustDo(t, client, urgent)
			assert.Less(t, time.Since(start), 2*roundTripTime)
		})
		doAll(t, client, repeat(2000, nthNodeQuery))
	})
}

func TestOnlySlowNodesAreRemembered(t *testing.T) {
	const slowLID = 7
	script := func(s sent) {
		if s.LID == slowLID {
			s.answerAfter(20*time.Millisecond, 0)
		} else {
			echo(s)
		}
	}
	scripted(t, Options{}, script, func(t *testing.T, client *Client, _ *wire) {
		require.NoError(t, errors.Join(doAll(t, client, repeat(1000, nthNodeQuery))...))
		time.Sleep(DefaultTimeout) // The slow node's resends have landed by then.
		client.mu.Lock()
		defer client.mu.Unlock()
		assert.Len(t, client.nodes, 1)
		assert.Contains(t, client.nodes, nodeKey{slowLID, ClassPMA})
	})
}
