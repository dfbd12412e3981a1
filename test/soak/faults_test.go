package soak

import (
	"math/rand/v2"
	"time"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// later undoes a fault after a while.
func (s *soak) later(undo func()) {
	s.repairs = append(s.repairs, repair{time.Now().Add(time.Duration(s.random.Int64N(int64(40 * time.Second)))), undo})
}

type repair struct {
	at   time.Time
	undo func()
}

func (s *soak) repairUntil(limit time.Time) {
	due := s.repairs
	s.repairs = nil
	for _, r := range due {
		if r.at.After(limit) {
			s.repairs = append(s.repairs, r)
		} else {
			r.undo()
		}
	}
}

// strike brings on one fault.
func (s *soak) strike() {
	random, f := s.random, s.fabric
	p := pick(random, s.ports)
	remote := p.Node != f.Origin().Node
	fault := random.IntN(14)
	s.Logf("%s fault %d at %v", time.Now().Format("15:04:05.000000"), fault, p)
	switch fault {
	case 0:
		f.SetFaults(sim.Faults{Loss: 0.05, Late: 0.01, Duplicate: 0.02, Reorder: 0.1, Busy: 0.02, Seed: random.Uint64()})
		s.later(func() { f.SetFaults(sim.Faults{}) })
	case 1:
		if remote {
			p.Node.Reboot()
			for number := 1; number <= p.Node.PortCount(); number++ {
				s.disturb(p.Node.Port(number))
			}
		}
	case 2:
		if p.Peer() != nil {
			p.Pull()
			s.later(func() { p.Restore() })
		}
	case 3:
		if !p.Node.IsSwitch() && p.Peer() != nil {
			f.NewSM(p)
			s.later(func() { f.StartSM(f.Origin()) })
		}
	case 4:
		f.SwapLIDs(p, pick(random, s.ports))
	case 5:
		p.Clear(mad.CounterSet(random.Uint32()) & mad.AllCounters)
		s.disturb(p)
	case 6:
		if remote {
			p.Node.SetSilence(sim.Silent)
			s.later(func() { p.Node.SetSilence(sim.Answers) })
		}
	case 7:
		p.Node.SetBusy(random.IntN(20))
	case 8:
		p.Node.SetRedirect(random.IntN(2) == 0)
	case 9:
		if random.IntN(3) == 0 {
			s.machine.Unplug(true)
			s.later(func() { s.machine.Unplug(false) })
		}
	case 10:
		if remote && !p.Node.IsSwitch() {
			p.Node.PowerOff()
			s.later(func() {
				p.Node.PowerOn()
				for number := 1; number <= p.Node.PortCount(); number++ {
					s.disturb(p.Node.Port(number))
				}
			})
		}
	case 11:
		if remote {
			p.Node.SetDelay(time.Duration(random.Int64N(int64(800 * time.Millisecond))))
			s.later(func() { p.Node.SetDelay(0) })
		}
	case 12: // A tenth of the hosts hang at once.
		for _, node := range f.Nodes() {
			if !node.IsSwitch() && node != f.Origin().Node && random.IntN(10) == 0 {
				node.SetSilence(sim.Silent)
				s.later(func() { node.SetSilence(sim.Answers) })
			}
		}
	default:
		p.Add(pick(random, []mad.Counter{mad.SymbolErrors, mad.RcvErrors, mad.XmitDiscards}), random.Uint64N(50))
	}
}
