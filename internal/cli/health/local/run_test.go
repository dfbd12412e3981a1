package local

import (
	"testing"
	"time"

	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func flapWithErrors(p *sim.Port) {
	flap(p)
	p.Add(mad.SymbolErrors, 5000)
}

func TestOnlyOneReseatingExcusesErrors(t *testing.T) {
	for _, end := range []string{"node01:1", "leaf1:1"} {
		for _, between := range []time.Duration{5 * time.Minute, time.Hour} {
			n, f := onFabric(t)
			n.healthy()
			for range 2 {
				flapWithErrors(f.Port(end))
				n.after(between).healthy()
				n.healthy() // A job's prolog comes between the regular checks.
			}
			flapWithErrors(f.Port(end))
			n.after(between).warns(finding.LinkErrors).says("counted 5000 symbol errors")
		}
	}
}

func TestALinkThatNeverSettlesIsFlapping(t *testing.T) {
	for setting, allowed := range map[string]int{"": 6, "max_flaps = 3/10m": 9} {
		n, f := onFabric(t)
		n.configure(setting)
		n.healthy()
		for range allowed {
			flap(f.Origin())
			n.after(5 * time.Minute).healthy()
		}
		flap(f.Origin())
		n.after(5*time.Minute).expect(finding.Verdict(finding.Critical), finding.LinkFlapping).says("without a steady 1h")
		n.after(59*time.Minute).expect(finding.Verdict(finding.Critical), finding.LinkFlapping).says("stays for 1h")
		n.after(time.Minute).healthy()
	}
}

func TestOneReseatingMayBounceTheLink(t *testing.T) {
	n, f := onFabric(t)
	n.healthy()
	for range 8 {
		flapWithErrors(f.Origin())
	}
	n.after(time.Hour).healthy()
}

func TestReseatingsThatLieApartAreEachExcused(t *testing.T) {
	for name, between := range map[string]func(*node){
		"a steady hour":    func(n *node) { n.after(time.Hour).healthy() },
		"rare checks":      func(n *node) { n.after(2 * time.Hour) },
		"a reboot":         func(n *node) { n.boot += "again"; n.healthy() },
		"a clock set back": func(n *node) { n.after(-24 * time.Hour).healthy() },
	} {
		t.Run(name, func(t *testing.T) {
			n, f := onFabric(t)
			n.healthy()
			for range 3 {
				between(n)
				flapWithErrors(f.Origin())
				n.after(6 * time.Minute).healthy()
			}
		})
	}
}
