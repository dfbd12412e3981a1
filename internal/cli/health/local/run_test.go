package local

import (
	"strconv"
	"testing"
	"time"

	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/hosttest"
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

// withoutFarEnd returns a host that has only sysfs, and a function that gives its link one loss with the errors of one.
func withoutFarEnd(t *testing.T) (n *node, lose func(), addErrors func()) {
	n, tree := onTree(t)
	losses, symbolErrors := 0, 0
	addErrors = func() {
		symbolErrors += 5000
		tree.Write("mlx5_0/ports/1/counters", hosttest.Files{"link_downed": strconv.Itoa(losses), "symbol_error": strconv.Itoa(symbolErrors)})
	}
	n.healthy()
	return n, func() { losses++; addErrors() }, addErrors
}

func TestRebootsOfASwitchThatCannotBeReadDrainNobody(t *testing.T) {
	for _, between := range []time.Duration{2 * time.Minute, 20 * time.Minute} {
		t.Run(between.String(), func(t *testing.T) {
			n, lose, addErrors := withoutFarEnd(t)
			for range 6 {
				lose()
				n.after(between).healthy()
			}
			n.healthy().says("mlx5_0:1 has gone down 6 times").says("cannot tell")
			addErrors()
			n.after(between).warns(finding.LinkErrors).says("counted 5000 symbol errors")
		})
	}
}

func TestALinkThatKeepsGoingDownIsFoundWithoutTheFarEnd(t *testing.T) {
	for name, c := range map[string]struct {
		checks, lossesEach int
		between            time.Duration
	}{"at once": {1, 7, 5 * time.Minute}, "quickly": {7, 1, time.Minute}, "slowly": {7, 1, 20 * time.Minute}} {
		t.Run(name, func(t *testing.T) {
			n, lose, _ := withoutFarEnd(t)
			for range c.checks {
				n.healthy()
				for range c.lossesEach {
					lose()
				}
				n.after(c.between)
			}
			n.expect(finding.Verdict(finding.Critical), finding.LinkFlapping).says("Restarts of the switch look the same")
		})
	}
}

func TestLossesThatTheSwitchDidNotCountAreNotHeldAgainstALaterReseating(t *testing.T) {
	n, f := onFabric(t)
	n.healthy()
	for range 2 {
		// A switch that has had more packets since its reboot than before shows no fall.
		f.Origin().Add(mad.LinkDowned, 1)
		n.after(time.Minute).healthy()
	}
	for range 2 {
		flapWithErrors(f.Origin())
		n.after(time.Minute).healthy()
	}
	flap(f.Origin())
	n.after(time.Minute).expect(finding.Verdict(finding.Critical), finding.LinkFlapping).says("leaf1 port 1 counted 3 losses")
}

func TestALossThatTheSwitchDidNotCountIsExcusedLateInARunToo(t *testing.T) {
	n, f := onFabric(t)
	n.healthy()
	for range 3 {
		flap(f.Origin())
		n.after(6 * time.Minute).healthy()
	}
	f.Origin().Add(mad.LinkDowned, 1)
	f.Origin().Add(mad.SymbolErrors, 5000)
	n.after(6 * time.Minute).healthy()
}
