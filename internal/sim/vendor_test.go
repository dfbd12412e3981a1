package sim_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

func TestVendstatReadsTheGeneralInfo(t *testing.T) {
	testenv.Slow(t)
	f := sim.Small()
	f.Node("leaf1").SetFirmware(sim.Firmware{Major: 27, Minor: 2010, Patch: 6102})
	output := ibtest.Serve(t, f).Run("vendstat", "-N", fmt.Sprint(f.Port("leaf1").LID()))
	for _, line := range []string{`hw_dev_id: +0xd2f0`, `fw_version: +27\.2010\.6102`, `fw_psid: +'SIM_0000054000'`, `hw_uptime: +0x000151[89ab].`} {
		assert.Regexp(t, "(?m)^"+line+"$", output)
	}
}

func TestALaneThatDimsTakesItsLinkDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		port := sim.Small().Port("leaf1:7")
		port.DimLane(0, 3, 1)
		time.Sleep(7*24*time.Hour - time.Minute)
		assert.Zero(t, port.Total(mad.LinkDowned))
		time.Sleep(time.Hour + 2*time.Minute)
		assert.EqualValues(t, 2, port.Total(mad.LinkDowned))
		port.SetCable(sim.Cable{})
		time.Sleep(24 * time.Hour)
		assert.EqualValues(t, 2, port.Total(mad.LinkDowned), "a new cable ends it")
	})
}
