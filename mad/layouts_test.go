package mad

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The layouts are checked against structures that give only the order and size
// of the fields, so that no offset is shared with the code under test.

func randomAttribute[Wire any](t *testing.T, wire *Wire) []byte {
	data := make([]byte, PMADataSize)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data) // never fails
	_, err := binary.Decode(data, binary.BigEndian, wire)
	require.NoError(t, err)
	return data
}

func widen[N uint8 | uint16 | uint32](numbers ...N) []uint64 {
	var wide []uint64
	for _, n := range numbers {
		wide = append(wide, uint64(n))
	}
	return wide
}

func assertDecodes(t *testing.T, layout *Layout, data []byte, groups ...[]uint64) {
	t.Helper()
	var want, got []uint64
	for _, group := range groups {
		want = append(want, group...)
	}
	for _, field := range layout.Fields {
		got = append(got, field.Get(data))
	}
	assert.Equal(t, want, got, layout.Name)
}

func TestPortCountersLayout(t *testing.T) {
	var w struct {
		_, Port                          uint8
		Select, Symbol                   uint16
		Recovery, Downed                 uint8
		Receive, Remote, Relay, Discards uint16
		XmitConstraint, RcvConstraint    uint8
		Select2, IntegrityAndOverruns    uint8
		QP1, VL15                        uint16
		Traffic                          [4]uint32
		Wait                             uint32
	}
	data := randomAttribute(t, &w)
	assertDecodes(t, PortCounters, data, widen(w.Symbol), widen(w.Recovery, w.Downed), widen(w.Receive, w.Remote, w.Relay, w.Discards),
		widen(w.XmitConstraint, w.RcvConstraint, w.IntegrityAndOverruns>>4, w.IntegrityAndOverruns&15),
		widen(w.VL15), widen(w.Traffic[:]...), widen(w.Wait), widen(w.QP1))
	assert.EqualValues(t, w.Port, PortSelect.Get(data))
	assert.Equal(t, uint64(w.Select2)<<16|uint64(w.Select), PortCounters.Select(data))
}

func TestPortCountersExtendedLayout(t *testing.T) {
	var w struct {
		_, _           uint8
		Select         uint16
		Select2        uint32
		Traffic, Casts [4]uint64
		Errors         [12]uint64
		Wait, QP1      uint64
	}
	data := randomAttribute(t, &w)
	assertDecodes(t, PortCountersExtended, data, w.Errors[:], w.Traffic[:], []uint64{w.Wait, w.QP1}, w.Casts[:])
	assert.Equal(t, uint64(w.Select2)<<16|uint64(w.Select), PortCountersExtended.Select(data))
}

func TestLaneLayouts(t *testing.T) {
	var w struct {
		_                          [2]uint64
		Sync, Unknown              uint16
		Detected                   [12]uint16
		Correctable, Uncorrectable [12]uint32
		OfPort                     [3]uint32
	}
	data := randomAttribute(t, &w)
	assertDecodes(t, ExtendedSpeeds, data, widen(w.Sync, w.Unknown), widen(w.Detected[:]...), widen(w.Correctable[:]...), widen(w.Uncorrectable[:]...))
	assertDecodes(t, ExtendedSpeedsRSFEC, data, widen(w.Sync, w.Unknown), widen(w.Correctable[:]...), widen(w.OfPort[:]...))
	assert.Equal(t, "FECUncorrectableBlockCtrLane0", ExtendedSpeeds.Fields[LaneUncorrectableBlocks].Name)
	assert.Equal(t, "PortFECCorrectedSymbolCtr", ExtendedSpeedsRSFEC.Fields[RSCorrectedSymbols].Name)
}

func TestUniformLayouts(t *testing.T) {
	var (
		short struct {
			_      uint32
			Counts [16]uint16
		}
		long struct {
			_      uint32
			Counts [16]uint32
		}
	)
	data := randomAttribute(t, &short)
	randomAttribute(t, &long)
	assertDecodes(t, RcvErrorDetails, data, widen(short.Counts[:6]...))
	assertDecodes(t, XmitDiscardDetails, data, widen(short.Counts[:4]...))
	assertDecodes(t, VLXmitWait, data, widen(short.Counts[:]...))
	assertDecodes(t, XmitDataSL, data, widen(long.Counts[:]...))
	assertDecodes(t, RcvDataSL, data, widen(long.Counts[:]...))
}

func TestClearSelectsOneCounter(t *testing.T) {
	for _, test := range []struct {
		layout *Layout
		field  int
		want   string
	}{
		{PortCounters, int(SymbolErrors), "000700010000000000000000000000000000000000000000"},
		{PortCounters, int(RcvPkts), "000780000000000000000000000000000000000000000000"},
		{PortCounters, int(XmitWait), "000700000000000000000000000000000000010000000000"},
		{PortCounters, int(QP1Dropped), "000700000000000000000000000000000000020000000000"},
		{PortCountersExtended, int(MulticastRcvPkts), "000700800000000000000000000000000000000000000000"},
		{PortCountersExtended, int(SymbolErrors), "000700000000000100000000000000000000000000000000"},
		{PortCountersExtended, int(XmitWait), "000700000000100000000000000000000000000000000000"},
		{ExtendedSpeeds, UnknownBlocks, "000700000000000000000000000000020000000000000000"},
	} {
		field := test.layout.Fields[test.field]
		request := test.layout.Clear(3, 7, field.Select)
		assert.Equal(t, test.want, fmt.Sprintf("%x", request.Data), "%s of %s", field.Name, test.layout.Name)
		assert.Equal(t, MethodSet, request.Method)
	}
	assert.Zero(t, PortCounters.Select(PortCounters.Clear(3, 7, 0).Data))
}

func TestCapabilitiesGateCounters(t *testing.T) {
	const basic = NarrowCounters &^ (1<<XmitWait | 1<<QP1Dropped)
	for _, test := range []struct {
		classPortInfo [8]byte
		narrow, wide  CounterSet
	}{
		{[8]byte{}, basic, 0},
		{[8]byte{2: 0x04}, basic, SetOf(XmitData, RcvData, XmitPkts, RcvPkts)},
		{[8]byte{2: 0x12, 7: 0x1f}, basic | SetOf(XmitWait), TrafficCounters},
		{[8]byte{2: 0x02, 7: 0x40}, basic, basic | TrafficCounters},
		{[8]byte{2: 0x92, 7: 0x40}, NarrowCounters, AllCounters},
		{[8]byte{7: 0x40}, basic, 0},
	} {
		capabilities := ParsePMACapabilities(test.classPortInfo[:])
		assert.Equal(t, test.narrow, PortCounters.Supported(capabilities), "%x", test.classPortInfo)
		assert.Equal(t, test.wide, PortCountersExtended.Supported(capabilities), "%x", test.classPortInfo)
	}
}
