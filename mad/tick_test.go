package mad_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"pmdaib/mad"
)

func TestTicksASecond(t *testing.T) {
	for _, test := range []struct {
		chip   string
		device uint16
		link   mad.Link
		want   float64
	}{
		{"Quantum", 0xd2f0, mad.Link{Width: mad.Width4x, Speed: mad.HDR}, 25e9 / 8},
		{"Quantum, split", 0xd2f0, mad.Link{Width: mad.Width2x, Speed: mad.HDR}, 12.5e9 / 8},
		{"Quantum-2", 0xd2f2, mad.Link{Width: mad.Width4x, Speed: mad.NDR}, 50e9 / 8},
		{"Switch-IB", 0xcb20, mad.Link{Width: mad.Width4x, Speed: mad.EDR}, 12.5e9 / 128},
		{"Switch-IB, one lane", 0xcb20, mad.Link{Width: mad.Width1x, Speed: mad.EDR}, 12.5e9 / 128},
		{"no link", 0xd2f0, mad.Link{}, 0},
		{"ConnectX-5, unasked", 0x1017, mad.Link{Width: mad.Width4x, Speed: mad.EDR}, 0},
		{"unknown", 0x7322, mad.Link{Width: mad.Width4x, Speed: mad.QDR}, 0},
	} {
		tick, _ := mad.FamilyTick(test.device)
		assert.Equal(t, test.want, tick.PerSecond(test.link), test.chip)
	}
}
