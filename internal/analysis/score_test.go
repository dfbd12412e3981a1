package analysis_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/analysis"
	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/patest"
	"pmdaib/mad"
)

func open(t testing.TB, f *patest.Fabric, id analysis.ImageID) *analysis.Image {
	t.Helper()
	image, err := f.Open(id)
	require.NoError(t, err)
	return image
}

func newest(t testing.TB, f *patest.Fabric) *analysis.Image { return open(t, f, analysis.ImageID{}) }

func scoreOf(t *testing.T, f *patest.Fabric, port *patest.Port) analysis.Score {
	t.Helper()
	scores, err := newest(t, f).Scores()
	require.NoError(t, err)
	return scores.Of(port.GUID, port.Number)
}

const noValue = -1

func valueOf(score analysis.Score, m analysis.Measure) int64 {
	if value, known := score.Value(m); known {
		return int64(value)
	}
	return noValue
}

// Each case is one sweep of 10 s on a link of 25,000 MB/s.
func TestScoresMatchCasesWorkedOutByHand(t *testing.T) {
	type counts = patest.Counts
	saturate := func(c mad.Counter) func(own, _ *patest.Port) {
		return func(own, _ *patest.Port) { own.Reading.Saturated = 1 << c }
	}
	tickOf := func(tick mad.Tick) func(own, _ *patest.Port) {
		return func(own, _ *patest.Port) { own.Tick = tick }
	}
	for _, c := range []struct {
		name      string
		own, peer counts
		change    func(own, peer *patest.Port)
		measure   analysis.Measure
		want      int64
	}{
		{"125 GB in 10 s", counts{mad.XmitData: 125e9}, nil, nil, analysis.DataRate, 12500},
		{"which is half the rate", counts{mad.XmitData: 125e9}, nil, nil, analysis.Utilisation, 500},
		{"the larger count of the two ends", counts{mad.XmitData: 100e9}, counts{mad.RcvData: 150e9}, nil, analysis.Utilisation, 600},
		{"what a port receives is its peer's", counts{mad.RcvData: 100e9}, nil, nil, analysis.Utilisation, 0},
		{"over the port's own 12.5 s", counts{mad.XmitData: 125e9}, nil,
			func(own, _ *patest.Port) { own.Late = 2500 * time.Millisecond }, analysis.DataRate, 10000},
		{"QDR carries 4,000 MB/s", counts{mad.XmitData: 10e9}, nil,
			func(own, peer *patest.Port) { own.Link.Speed, peer.Link.Speed = mad.QDR, mad.QDR }, analysis.Utilisation, 250},
		{"no rate, no utilisation", counts{mad.XmitData: 10e9}, nil,
			func(own, peer *patest.Port) { own.Link, peer.Link = mad.Link{}, mad.Link{} }, analysis.Utilisation, noValue},
		{"30 million packets", counts{mad.XmitPkts: 30e6}, nil, nil, analysis.PacketRate, 3000},
		{"25 discards of 1,000", counts{mad.XmitPkts: 975, mad.XmitDiscards: 25}, nil, nil, analysis.Discards, 25},

		{"3x10 + 1x25 + 2x25 + 4x100 + 5x100 + peer's 6x100", counts{
			mad.SymbolErrors: 3, mad.LinkErrorRecovery: 1, mad.LinkDowned: 2, mad.RcvErrors: 4, mad.LocalLinkIntegrityErrors: 5,
			mad.ExcessiveBufferOverruns: 99, mad.RcvRemotePhysicalErrors: 99,
		}, counts{mad.ExcessiveBufferOverruns: 6, mad.RcvErrors: 99}, nil, analysis.Integrity, 1605},
		{"three lanes down", nil, nil, func(own, _ *patest.Port) { own.Link.Width = mad.Width1x }, analysis.Integrity, 300},
		{"below its speed", nil, nil, func(own, _ *patest.Port) { own.Link.Speed = mad.EDR }, analysis.Integrity, 100},
		{"a storm does not wrap", counts{mad.RcvErrors: 1 << 60}, nil, nil, analysis.Integrity, math.MaxUint32},
		{"a stuck counter scores the threshold", counts{mad.RcvErrors: 1}, nil, saturate(mad.SymbolErrors), analysis.Integrity, 200},
		{"or its last rise, if more", counts{mad.SymbolErrors: 65535}, nil, saturate(mad.SymbolErrors), analysis.Integrity, 655350},

		{"10000 x 1e9 / (1e9 + 3e9 flits)", counts{mad.XmitWait: 1e9, mad.XmitData: 24e9}, nil, nil, analysis.Congestion, 2500},
		{"an unknown tick is at least a byte", counts{mad.XmitWait: 1e9, mad.XmitData: 24e9}, nil, tickOf(mad.Tick{}), analysis.Congestion, 400},
		{"and so is one that the count disproves", counts{mad.XmitWait: 6e9, mad.XmitData: 24e9}, nil,
			tickOf(mad.Tick{Code: 31, PerLane: true}), analysis.Congestion, 2000},
		{"the same time in ticks of 32 bytes on each lane", counts{mad.XmitWait: 62.5e6, mad.XmitData: 24e9}, nil,
			tickOf(mad.Tick{Code: 31, PerLane: true}), analysis.Congestion, 2500},
		{"XmitWait filled and was cleared within the sweep", counts{mad.XmitWait: 3e9, mad.XmitData: 24e9}, nil,
			func(own, _ *patest.Port) { own.Reading.Lost = mad.SetOf(mad.XmitWait) }, analysis.Congestion, 5000},
		{"a blocked port", counts{mad.XmitWait: 1e9}, nil, nil, analysis.Congestion, 10000},
		{"10000 x 31,250 / 31.25e6, the idle floor", counts{mad.XmitWait: 31250, mad.XmitData: 800}, nil, nil, analysis.Congestion, 10},
		{"any wait counts", counts{mad.XmitWait: 1, mad.XmitData: 200e9}, nil, nil, analysis.Congestion, 1},
		{"3 discards x 100", counts{mad.XmitDiscards: 3}, nil, nil, analysis.Congestion, 300},
		{"but not while the link flaps", counts{mad.XmitDiscards: 3, mad.LinkDowned: 1}, nil, nil, analysis.Congestion, 0},
		{"stuck XmitWait", nil, nil, saturate(mad.XmitWait), analysis.Congestion, 100},
		{"wait without traffic counts", counts{mad.XmitWait: 1e9}, nil,
			func(own, _ *patest.Port) { own.Reading.Answers &^= mad.DataCounters }, analysis.Congestion, noValue},

		{"4 dropped SMPs", counts{mad.VL15Dropped: 4}, nil, nil, analysis.SMACongestion, 400},
		{"own 2 + peer's 5", counts{mad.XmitConstraintErrors: 2, mad.RcvConstraintErrors: 99},
			counts{mad.RcvConstraintErrors: 5, mad.XmitConstraintErrors: 99}, nil, analysis.Security, 7},
		{"stuck constraint errors", nil, nil, saturate(mad.XmitConstraintErrors), analysis.Security, 10},
		{"9 relay errors", counts{mad.RcvSwitchRelayErrors: 9}, counts{mad.RcvSwitchRelayErrors: 99}, nil, analysis.Routing, 9},

		{"silence is not health", nil, nil, func(own, _ *patest.Port) { own.Silent = true }, analysis.Integrity, noValue},
		{"the peer saw the traffic", nil, counts{mad.RcvData: 50e9}, func(own, _ *patest.Port) { own.Silent = true }, analysis.DataRate, 5000},
		{"nobody saw it", nil, nil, func(own, peer *patest.Port) { own.Silent, peer.Silent = true, true }, analysis.DataRate, noValue},
		{"stuck data is not idle", nil, nil,
			func(own, peer *patest.Port) { own.Reading.Saturated, peer.Silent = mad.DataCounters, true }, analysis.Utilisation, noValue},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := patest.Small()
			own, peer := f.Port(1, 7), f.Port(2, 7)
			own.Reading.Totals[mad.RcvErrors] = 1000 // old errors do not count
			f.Sweep(1)
			own.Counts, peer.Counts = c.own, c.peer
			if c.change != nil {
				c.change(own, peer)
			}
			f.Sweep(1)
			assert.Equal(t, c.want, valueOf(scoreOf(t, f, own), c.measure))
		})
	}
}

func TestAMissedSweepLosesNoErrorAndBendsNoRate(t *testing.T) {
	f := patest.Small()
	port := f.Port(1, 7)
	port.Counts = patest.Counts{mad.RcvErrors: 1, mad.XmitData: 10e9}
	f.Port(2, 7).Silent = true
	f.Sweep(2)

	port.Silent = true
	f.Sweep(2)
	assert.Equal(t, analysis.Unanswered, scoreOf(t, f, port).Status)
	port.Silent = false
	f.Sweep(1)
	assert.EqualValues(t, 300, valueOf(scoreOf(t, f, port), analysis.Integrity))
	assert.EqualValues(t, 1000, valueOf(scoreOf(t, f, port), analysis.DataRate))

	// Only one of a port's two attributes comes back.
	port.Reading.Answers = mad.ErrorCounters
	f.Sweep(1)
	port.Reading.Answers = mad.AllCounters
	f.Sweep(1)
	assert.EqualValues(t, 1000, valueOf(scoreOf(t, f, port), analysis.DataRate), "20 s of data must not be set against 10 s")
}

func TestWaitingAndTrafficAreWeighedOverTheSameTime(t *testing.T) {
	for _, missed := range []mad.CounterSet{mad.TrafficCounters, mad.SetOf(mad.XmitWait)} {
		f := patest.Small()
		port := f.Port(1, 7)
		port.Counts = patest.Counts{mad.XmitWait: 1e9, mad.XmitData: 24e9}
		f.Sweep(2)
		port.Reading.Answers &^= missed
		f.Sweep(1)
		port.Reading.Answers |= missed
		f.Sweep(1)
		assert.EqualValues(t, 2500, valueOf(scoreOf(t, f, port), analysis.Congestion))
	}
}

func TestABurstThatFillsXmitWaitScoresInEachSweep(t *testing.T) {
	f := patest.Small()
	port := f.Port(1, 7)
	port.Counts = patest.Counts{mad.XmitWait: 3e9, mad.XmitData: 24e9}
	port.Reading.Saturated = mad.SetOf(mad.XmitWait)
	f.Sweep(3)
	score := scoreOf(t, f, port)
	assert.EqualValues(t, 5000, valueOf(score, analysis.Congestion))
	assert.True(t, score.Saturated(analysis.Congestion), "it may have waited for longer")
}

// A sweep keeps times in microseconds from its own start, so one reading may
// seem to be a little earlier or later in the next sweep.
func TestARepeatedReadingIsNoAnswer(t *testing.T) {
	for _, drift := range []time.Duration{0, 300, 700, -300, -700} {
		f := patest.Troubled()
		port := f.Port(1, 7)
		port.Late, f.Port(2, 7).Silent = 500, true
		f.Sweep(1)
		port.Straggles, f.Now = true, f.Now.Add(drift)
		f.Sweep(1)
		score := scoreOf(t, f, port)
		assert.Equal(t, analysis.Unanswered, score.Status, drift)
		assert.EqualValues(t, noValue, valueOf(score, analysis.DataRate), drift)
		assert.EqualValues(t, noValue, valueOf(score, analysis.Integrity), drift)
		assert.Equal(t, 2, newest(t, f).Summary().UnansweredPorts, drift)

		// Its errors come in time, but its traffic is still the old reading.
		port.Straggles, port.Reading.Answers, f.Now = false, mad.AllCounters&^mad.TrafficCounters, f.Now.Add(drift)
		f.Sweep(1)
		assert.EqualValues(t, noValue, valueOf(scoreOf(t, f, port), analysis.DataRate), drift)
		assert.EqualValues(t, 0, valueOf(scoreOf(t, f, port), analysis.Integrity), drift)
	}
}

func TestASlotThatHasPassedToAnotherPortHasNoScores(t *testing.T) {
	f := patest.Troubled()
	hot, kept := f.Port(1, 7), f.Port(1, 2)
	slot := hot.Slot()
	scores, err := newest(t, f).Scores()
	require.NoError(t, err)
	near, far := scores.At(f.Snapshot().Ports, slot)
	require.Equal(t, []int64{900, 0}, []int64{valueOf(*near, analysis.Utilisation), valueOf(*far, analysis.Utilisation)})

	f.Ports = slices.DeleteFunc(f.Ports, func(port *patest.Port) bool { return port == hot })
	heir, beyond := f.Cable(patest.Node{GUID: 99, LID: 99, Role: fabric.CA}, 1, patest.Node{GUID: 98, LID: 98, Role: fabric.CA}, 1)
	heir.Reading.Totals[mad.XmitData] = 1e15
	f.Describe()
	require.Equal(t, slot, heir.Slot())
	for _, unknown := range []int32{slot, beyond.Slot(), beyond.Slot() + 1, snapshot.NoSlot} {
		near, far = scores.At(f.Snapshot().Ports, unknown)
		assert.Equal(t, []analysis.Score{{Status: analysis.Undescribed}, {Status: analysis.Undescribed}}, []analysis.Score{*near, *far}, unknown)
	}
	near, _ = scores.At(f.Snapshot().Ports, kept.Slot())
	assert.EqualValues(t, 32, valueOf(*near, analysis.Utilisation))

	f.Sweep(1)
	assert.EqualValues(t, noValue, valueOf(scoreOf(t, f, heir), analysis.DataRate), "its total must not be set against another port's")
}

func TestPortsKeepTheirIdentityAcrossDescriptions(t *testing.T) {
	f := patest.Troubled()
	hot := f.Port(1, 7)
	slices.Reverse(f.Ports)
	hot.LID, hot.Name = 77, "renamed"
	added, _ := f.Cable(patest.Node{GUID: 99, LID: 99, Role: fabric.CA}, 1, patest.Node{GUID: 98, LID: 98, Role: fabric.CA}, 1)
	added.Reading.Totals[mad.RcvErrors] = 5
	f.Sweep(1)

	assert.EqualValues(t, 900, valueOf(scoreOf(t, f, hot), analysis.Utilisation))
	assert.EqualValues(t, noValue, valueOf(scoreOf(t, f, added), analysis.Integrity))
	before, err := open(t, f, analysis.ImageID{Offset: -1}).Counters(1, 7, analysis.Totals)
	require.NoError(t, err)
	assert.Equal(t, "leaf1", before.Port.Node.Name)
}

func TestALowerBoundOfCongestionIsNotCountedAsHealthy(t *testing.T) {
	f := patest.Small()
	for _, port := range f.Ports {
		port.Tick = mad.Tick{}
	}
	unclear, blocked := f.Port(1, 7), f.Port(1, 8)
	unclear.Counts, blocked.Counts = patest.Counts{mad.XmitWait: 1e7, mad.XmitData: 24e9}, patest.Counts{mad.XmitWait: 1e9}
	f.Sweep(2)
	all, err := newest(t, f).Group(analysis.AllGroup)
	require.NoError(t, err)
	stats, err := newest(t, f).Statistics(all)
	require.NoError(t, err)
	ports := uint32(stats.Internal.Ports)
	assert.Equal(t, 2, stats.Internal.Untimed, "a port that has not waited needs no tick")
	assert.Equal(t, [...]uint32{ports - 2, 0, 0, 0, 1}, stats.Internal.Buckets[analysis.Congestion])
	assert.Equal(t, ports, stats.Internal.Buckets[analysis.Integrity][0])
}
