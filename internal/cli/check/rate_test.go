package check

import (
	"testing"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func TestALinkBelowWhatBothEndsHaveEnabledIsAProblem(t *testing.T) {
	f := sim.Small()
	f.Origin().SetLink(mad.Link{Width: mad.Width1x, Speed: mad.HDR})
	onFabric(t, f, "").expect(1, `PROBLEM +the link runs at 1xHDR, although both ends have enabled 4xHDR$`, `Fix: reseat the cable`)

	f.Origin().Peer().SetOffer(mad.Offer{Widths: mad.WidthSet(mad.Width1x), Speeds: 1 << mad.HDR})
	onFabric(t, f, "").expect(0, `ok +the link is active at 50 Gb/s`)
}
