package diagnostics

import (
	"iter"
	"math/bits"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

func (v *visit) readHealth() {
	if data := v.get(mad.RegProduct, 0); data != nil {
		v.found.Serial, v.found.Part, v.found.Product = textOf(mad.ProductSerial, data), textOf(mad.ProductPart, data), textOf(mad.ProductName, data)
	}
	sensors := uint64(1 << snapshot.ChipSensor)
	if v.Node.IsSwitch() {
		sensors |= mad.SensorsPresent.Get(v.get(mad.RegSensorList, 0))
		v.readFans()
	}
	for number := range bitsOf(sensors) {
		data := v.get(mad.RegSensor, number)
		if now, known := celsius(mad.SensorTemperature, data).Get(); known {
			sensor := snapshot.Sensor{Number: number, Temperature: now, Limit: celsius(mad.SensorLimit, data)}
			if peak := celsius(mad.SensorPeak, data); peak.Value >= now {
				sensor.Peak = peak
			}
			v.found.Sensors = append(v.found.Sensors, sensor)
		}
	}
}

// celsius has no value for 0, which a missing sensor reads, nor for the codes at the ends of the range.
func celsius(field mad.Field, data []byte) snapshot.Maybe[float64] {
	const coldest, hottest = -60, 200
	if value := float64(int16(field.Get(data))) / 8; value != 0 && value > coldest && value < hottest {
		return snapshot.Some(value)
	}
	return snapshot.Maybe[float64]{}
}

func (v *visit) readFans() {
	fans := mad.FansPresent.Get(v.get(mad.RegFanList, 0))
	if fans == 0 {
		return
	}
	alarms := v.get(mad.RegFanAlarms, 0)
	tooSlow, judged := mad.FansTooSlow.Get(alarms), alarms != nil
	for number := range bitsOf(fans) {
		if data := v.get(mad.RegFan, number); data != nil {
			v.found.Fans = append(v.found.Fans, snapshot.Fan{
				Number: number, RPM: uint16(mad.FanRPM.Get(data)), TooSlow: snapshot.Maybe[bool]{Value: tooSlow>>number&1 == 1, Known: judged},
			})
		}
	}
}

func bitsOf(mask uint64) iter.Seq[uint8] {
	return func(yield func(uint8) bool) {
		for mask != 0 && yield(uint8(bits.TrailingZeros64(mask))) {
			mask &= mask - 1
		}
	}
}
