package mad

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRatesFromPortInfoBytes(t *testing.T) {
	const width, physical, speed, ext2, ext, linkUp = 31, 33, 35, 56, 62, 0x50
	const all = PortHasExtSpeeds | PortHasMask2 | PortHasExtSpeeds2
	for _, test := range []struct {
		info          PortInfo
		capabilities  PortCapabilities
		name          string
		gbps, useGbps float64
	}{
		{PortInfo{physical: linkUp, width: 1, speed: 0x10}, 0, "1xSDR", 2.5, 2},
		{PortInfo{physical: linkUp, width: 4, speed: 0x20}, 0, "8xDDR", 40, 32},
		{PortInfo{physical: linkUp, width: 8, speed: 0x40}, all, "12xQDR", 120, 96},
		{PortInfo{physical: linkUp, width: 2, speed: 0x40, ext: 0x10}, all, "4xFDR", 56, 54.545},
		{PortInfo{physical: linkUp, width: 2, speed: 0x40, ext: 0x20}, all, "4xEDR", 100, 100},
		{PortInfo{physical: linkUp, width: 16, speed: 0x40, ext: 0x40}, all, "2xHDR", 100, 100},
		{PortInfo{physical: linkUp, width: 2, ext: 0x80}, all, "4xNDR", 400, 400},
		{PortInfo{physical: linkUp, width: 2, ext: 0x80, ext2: 0x20}, all, "4xXDR", 800, 800},
		// A field without its capability bit means nothing.
		{PortInfo{physical: linkUp, width: 2, speed: 0x40, ext: 0x40}, 0, "4xQDR", 40, 32},
		{PortInfo{physical: linkUp, width: 2, ext: 0x80, ext2: 0x20}, PortHasExtSpeeds, "4xNDR", 400, 400},
		{PortInfo{physical: 0x20, width: 2, speed: 0x40}, all, "?????", 0, 0},
		{PortInfo{physical: linkUp, width: 3, speed: 0x40}, all, "??QDR", 0, 0},
	} {
		link := test.info.Link(test.capabilities)
		assert.Equal(t, test.name, link.String())
		assert.Equal(t, test.gbps, link.Gbps(), test.name)
		assert.InDelta(t, test.useGbps, link.BytesPerSecond()*8/1e9, 0.001, test.name)
		assert.Equal(t, test.gbps > 0, link.Known(), test.name)
	}
	assert.Equal(t, 5e9, Link{Width4x, FDR10}.BytesPerSecond())
	assert.Equal(t, FDR10, ParseSpeed("fdr10"))
	assert.Zero(t, ParseSpeed("???"))
}

func TestSetLinkIsTheInverseOfLink(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 1000 {
		link := Link{Width(1 << random.IntN(5)), SDR + Speed(random.IntN(int(XDR)))}
		offer := Offer{WidthSet(random.IntN(32)), SpeedSet(random.IntN(1<<XDR))<<1&^(1<<FDR10) | 1<<QDR}
		var info PortInfo
		info.Set(PortPhysicalState, uint64(PhysicalLinkUp))
		info.SetLink(link, offer)
		if link.Speed == FDR10 { // which only the vendor's attribute shows
			link.Speed = QDR
		}
		require.Equal(t, link, info.Link(PortHasExtSpeeds|PortHasExtSpeeds2))
		require.Equal(t, offer, info.Enabled(PortHasExtSpeeds|PortHasExtSpeeds2))
	}
}

func TestDegradedMeansBelowWhatBothEndsOffer(t *testing.T) {
	near := Offer{WidthSet(Width1x | Width2x | Width4x), 1<<SDR | 1<<EDR | 1<<HDR}
	best := near.Best(Offer{WidthSet(Width1x | Width2x), 1<<SDR | 1<<EDR | 1<<NDR})
	assert.Equal(t, Link{Width2x, EDR}, best)
	assert.False(t, best.Below(best))
	assert.True(t, Link{Width1x, EDR}.Below(best))
	assert.True(t, Link{Width2x, SDR}.Below(best))
	assert.True(t, Link{Width2x, EDR}.Below(Link{Width4x, EDR}), "2x has the greater code")
	assert.False(t, near.Best(Offer{}).Known())

	disabled := PortInfo{35: 0x07, 63: 30}
	assert.Equal(t, QDR, disabled.Enabled(PortHasExtSpeeds).Speeds.Fastest(), "30 turns the extended speeds off")
}

func TestDescriptionNeedsNoNUL(t *testing.T) {
	assert.Equal(t, strings.Repeat("x", 64), Description([]byte(strings.Repeat("x", 80))))
	assert.Equal(t, " a ", Description([]byte(" a \x00b")))
}

func FuzzAttributes(f *testing.F) {
	f.Add(make([]byte, SMPDataSize))
	f.Add([]byte(strings.Repeat("\xff", SMPDataSize)))
	f.Fuzz(func(t *testing.T, data []byte) {
		var info PortInfo
		copy(info[:], data)
		link := info.Link(info.Capabilities())
		assert.LessOrEqual(t, link.BytesPerSecond()*8/1e9, link.Gbps())
		offer := info.Enabled(info.Capabilities())
		for _, name := range []string{link.String(), offer.Best(offer).String(), info.State().String(), info.PhysicalState().String(), (*NodeInfo)(&info).Type().String()} {
			assert.NotEmpty(t, name)
		}
		assert.LessOrEqual(t, len(Description(data)), SMPDataSize)
	})
}
