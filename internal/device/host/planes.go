package host

import (
	"fmt"
	"slices"
	"strings"

	"pmdaib/mad"
)

// planes returns the twin's ports that make up this one. mlx5 gives each its own
// rate, but the state of the whole port, so a lost plane may show only as a slow one.
func (p *Port) planes() []*Port {
	if p.Device.Twin == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Device.Twin.Ports), func(plane *Port) bool { return plane.GUID != p.GUID })
}

// WantPlanes asks the next Read for what [Port.PlaneRates] needs.
func (p *Port) WantPlanes() {
	for _, plane := range p.planes() {
		plane.State.Want()
		plane.Link.Want()
	}
}

// PlaneRates holds the Gb/s of each plane of a port, which is 0 for one that is down.
type PlaneRates []float64

// Uneven reports whether some plane is slower than another.
func (r PlaneRates) Uneven() bool { return len(r) > 0 && slices.Min(r) < slices.Max(r) }

func (r PlaneRates) String() string {
	var rates []string
	for _, gbps := range r {
		rates = append(rates, fmt.Sprint(gbps))
	}
	return strings.Join(rates, ", ") + " Gb/s"
}

// PlaneRates returns nil for a port without planes, and if any of them cannot be read.
func (p *Port) PlaneRates() (rates PlaneRates) {
	for _, plane := range p.planes() {
		rate, known := plane.rate()
		if !known {
			return nil
		}
		rates = append(rates, rate)
	}
	return rates
}

func (p *Port) rate() (gbps float64, known bool) {
	state, known := p.State.Get()
	if !known || state <= mad.StateDown {
		return 0, known
	}
	link, known := p.Link.Get()
	return link.Gbps(), known
}

// plane returns the one to send SMPs by, which is the first of the fastest, or nil.
func (p *Port) plane() (best *Port) {
	p.WantPlanes()
	p.Device.host.Read()
	fastest := -1.0
	for _, plane := range p.planes() {
		if rate, _ := plane.rate(); rate > fastest {
			best, fastest = plane, rate
		}
	}
	return best
}
