package diagnose

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
)

// These tests cover what the simulator's modules never do.

func gauge(value, low, high float64) snapshot.Gauge {
	return snapshot.Gauge{Maybe: snapshot.Some(value), Limits: snapshot.Some(snapshot.Limits{Low: low, High: high})}
}

func lanes(low, high float64, values ...float64) snapshot.LaneGauge {
	return snapshot.LaneGauge{Values: values, Limits: snapshot.Some(snapshot.Limits{Low: low, High: high})}
}

func TestEachMeasureIsHeldToTheModulesOwnLimits(t *testing.T) {
	for name, test := range map[string]struct {
		module snapshot.Module
		want   *trouble
	}{
		"cold":              {snapshot.Module{Temperature: gauge(-11, -10, 80)}, &failingModule},
		"at its limit":      {snapshot.Module{Temperature: gauge(80, -10, 80)}, nil},
		"low supply":        {snapshot.Module{Voltage: gauge(3, 3.1, 3.5)}, &badSupply},
		"high bias":         {snapshot.Module{Bias: lanes(2, 12, 7, 13)}, &failingModule},
		"a dead laser":      {snapshot.Module{TxPower: lanes(0.1, 3, 1, 0)}, &darkLaser},
		"too much light":    {snapshot.Module{RxPower: lanes(0.1, 3, 1, 4)}, &tooMuchLight},
		"lanes not enabled": {snapshot.Module{RxPower: lanes(0.1, 3, 1, 1, 0, 0)}, nil},
		"dark on all lanes": {snapshot.Module{RxPower: lanes(0.1, 3, 0, 0)}, nil},
		"no limits":         {snapshot.Module{RxPower: snapshot.LaneGauge{Values: []float64{1, 0}}}, nil},
	} {
		end := &cableEnd{last: &snapshot.PortDiagnostics{Module: &test.module}}
		var got *trouble
		for _, m := range measures {
			for _, fault := range end.judgeLimits(m, 2) {
				got = fault.trouble
			}
		}
		assert.Same(t, test.want, got, name)
	}
}

// readFor returns an end that has had a first day at 1 mW, and has since read as a module does.
func readFor(module snapshot.Module) *cableEnd {
	end, healthy := &cableEnd{last: &snapshot.PortDiagnostics{Module: &module}}, snapshot.LaneGauge{Values: []float64{1}}
	for n := range firstDayReadings + recentReadings {
		end.beginReading(time.Unix(int64(n), 0))
		if n < firstDayReadings {
			end.addLight(&snapshot.Module{RxPower: healthy, TxPower: healthy}, 1)
		} else {
			end.addLight(&module, 1)
		}
	}
	return end
}

func light(received, sent float64) snapshot.Module {
	return snapshot.Module{RxPower: snapshot.LaneGauge{Values: []float64{received}}, TxPower: snapshot.LaneGauge{Values: []float64{sent}}}
}

func TestRoundingToWholeDBmIsNoFall(t *testing.T) {
	module := light(0.63, 1)
	assert.Len(t, readFor(module).findFalls(1), 1)
	module.WholeDBm = true
	assert.Empty(t, readFor(module).findFalls(1))
}

func TestTheLikelierEndIsTheOneWhoseLaserHasFaded(t *testing.T) {
	near := readFor(light(0.5, 1))
	faults := []seatedFault{{near.findFalls(1)[0], 0}}
	for sent, want := range map[float64]int{1: 0, 0.9: 0, 0.7: 1} {
		side, _ := likelierEnd(faults, [2]*cableEnd{near, readFor(light(1, sent))})
		assert.Equal(t, want, side, sent)
	}
	assert.Same(t, &fadingLaser, readFor(light(1, 0.5)).findFalls(1)[0].trouble)
}

func TestARecordStaysSmallAndIsForgottenInTheEnd(t *testing.T) {
	tracker, start := New(nil, nil), time.Unix(1e9, 0)
	tracker.RecallCables([]finding.CableRecord{{ID: "cable"}})
	end := tracker.cables.byID["cable"][0]
	for hour := range 24 * 100 {
		end.Seen = start.Add(time.Duration(hour) * time.Hour)
		end.beginReading(end.Seen)
		end.addErrors(finding.BitSpan{Seconds: 60, Bits: 1e13})
	}
	record := tracker.CableRecords(end.Seen.Add(shelfLife))[0]
	assert.Len(t, record.Days, finding.MaxCableDays)
	assert.LessOrEqual(t, len(record.Spans), spansInVerdict+1)
	assert.Empty(t, tracker.CableRecords(end.Seen.Add(shelfLife+time.Second)))
	assert.Empty(t, tracker.cables.seated)
}

func TestADeclineOverMonthsIsHeldToTheBestDay(t *testing.T) {
	const days = 100
	end := &cableEnd{last: &snapshot.PortDiagnostics{Module: &snapshot.Module{}}}
	for hour := range 24 * days {
		gone := float64(hour) / (24 * days)
		end.beginReading(time.Unix(1e9+int64(hour)*3600, 0))
		end.addLight(new(light(math.Pow(0.5, gone), 1)), 1)
		end.addErrors(finding.BitSpan{Seconds: 3600, Bits: 1e15, Raw: float32(1e7 * math.Pow(200, gone))})
	}
	assert.Len(t, end.findFalls(1), 1, "it has lost 3 dB, but less than 1 dB in any month")
	assert.Len(t, end.judgeRawTrend(), 1)
	assert.Len(t, end.Days, finding.MaxCableDays)
}

func TestASwitchThatReportsNoFanAtAllHasNoFailedOne(t *testing.T) {
	assert.Empty(t, failedFans(&snapshot.Device{Fans: []snapshot.Fan{{Number: 1}, {Number: 2}}}))
	assert.Len(t, failedFans(&snapshot.Device{Fans: []snapshot.Fan{{Number: 1}, {Number: 2, RPM: 5000}}}), 1)
	assert.Len(t, failedFans(&snapshot.Device{Fans: []snapshot.Fan{{Number: 1, RPM: 900, TooSlow: snapshot.Some(true)}}}), 1)
}
