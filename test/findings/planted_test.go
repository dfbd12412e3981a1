package findings

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// planted is a fault, and the one finding that it must give.
type planted struct {
	id string
	at time.Time
	// repair is nil for an event, which ends by itself.
	repair func()
}

// planter keeps the faults of one round on separate links, and the rest of the fabric in reach.
type planter struct {
	*site
	random *rand.Rand
	// within is how soon a fault must be a finding.
	within time.Duration
	taken  map[*sim.Port]bool
	// removed holds the switches that pass no SMPs.
	removed        map[*sim.Node]bool
	managerIsTaken bool
	// used holds the faults of which there can be only one.
	used map[string]bool
	// runs follows the losses that earlier rounds have caused, and downed holds each port's count of them.
	runs   map[*sim.Port]finding.Run
	downed map[*sim.Port]uint64
}

// followRuns lets a link rest before further faults would add up to one that never settles.
func (p *planter) followRuns() {
	if p.runs == nil {
		p.runs, p.downed = map[*sim.Port]finding.Run{}, map[*sim.Port]uint64{}
	}
	for _, port := range p.fabric.LinkedPorts() {
		run, downed := p.runs[port], readtest.Truth(port, mad.LinkDowned)
		run.Follow(finding.Rise{To: time.Now(), Count: downed - min(downed, p.downed[port])})
		p.runs[port], p.downed[port] = run, downed
	}
}

// kinds plant a fault at a port, or return nil if they cannot.
var kinds = map[string]func(*planter, *sim.Port) *planted{
	"pulled cable": func(p *planter, port *sim.Port) *planted {
		if !p.staysWhole(port, nil) {
			return nil
		}
		defer port.Pull()
		return &planted{id: linkID(finding.LinkDown, port), repair: func() { port.Restore() }}
	},
	"lost lanes": func(_ *planter, port *sim.Port) *planted {
		link := port.Link()
		if link.Width == mad.Width1x {
			return nil
		}
		port.Retrain(mad.Link{Width: mad.Width1x, Speed: link.Speed})
		return &planted{id: linkID(finding.LinkDegraded, port), repair: func() { port.Retrain(link) }}
	},
	"flaps": func(_ *planter, port *sim.Port) *planted {
		bounce(port, 3)
		return &planted{id: linkID(finding.LinkFlapping, port)}
	},
	"errors": func(p *planter, port *sim.Port) *planted {
		counters := []mad.Counter{mad.SymbolErrors, mad.RcvErrors, mad.LinkErrorRecovery, mad.LocalLinkIntegrityErrors, mad.ExcessiveBufferOverruns}
		port.Add(pick(p.random, counters), 12+p.random.Uint64N(40_000))
		if p.random.IntN(2) == 0 {
			port.Peer().Add(mad.SymbolErrors, 500)
		}
		return &planted{id: linkID(finding.LinkErrors, port)}
	},
	"discards": func(_ *planter, port *sim.Port) *planted {
		port.Add(mad.XmitDiscards, 100)
		return &planted{id: linkID(finding.Discards, port)}
	},
	"hung node": func(p *planter, port *sim.Port) *planted {
		node := port.Node
		if !p.takeNode(node) {
			return nil
		}
		node.SetSilence(sim.Silent)
		return &planted{id: nodeID(finding.NodeSilent, node), repair: func() { node.SetSilence(sim.Answers) }}
	},
	"dead switch": func(p *planter, port *sim.Port) *planted {
		node := port.Node
		uplinks := slices.DeleteFunc(portsOf(node), func(own *sim.Port) bool { return !own.Peer().Node.IsSwitch() || own.Peer().Node == node })
		if !node.IsSwitch() || !p.takeNode(node) {
			return nil
		}
		id := nodeID(finding.SwitchDown, node)
		if len(uplinks) == 1 {
			id = linkID(finding.LinkDown, uplinks[0])
		}
		node.PowerOff()
		return &planted{id: id, repair: node.PowerOn}
	},
	"swapped cables": func(p *planter, port *sim.Port) *planted {
		fits := func(other *sim.Port) bool {
			return other.Node.IsSwitch() && !other.Peer().Node.IsSwitch() && other.Link() == port.Link() && !p.isSpared(other)
		}
		others := slices.DeleteFunc(p.fabric.LinkedPorts(), func(other *sim.Port) bool { return other == port || !fits(other) })
		if !fits(port) || len(others) == 0 {
			return nil
		}
		other := pick(p.random, others)
		host, otherHost := port.Peer(), other.Peer()
		p.taken[other], p.taken[otherHost] = true, true
		port.Connect(otherHost)
		other.Connect(host)
		id := finding.IDOf(finding.Miscabled, readtest.PlaceOf(port), readtest.PlaceOf(other), readtest.PlaceOf(host), readtest.PlaceOf(otherHost))
		return &planted{id: id, repair: func() {
			port.Connect(host)
			other.Connect(otherHost)
		}}
	},
	"no subnet manager": func(p *planter, _ *sim.Port) *planted {
		if len(p.taken) > 0 { // A link that comes up without one is a fault of its own.
			return nil
		}
		p.managerIsTaken = true
		p.fabric.StopSM()
		return &planted{id: "subnet_manager/missing", repair: func() { p.fabric.StartSM(p.fabric.Origin()) }}
	},
	"second master": func(p *planter, port *sim.Port) *planted {
		if port.Node.IsSwitch() || !p.once("rivals") {
			return nil
		}
		p.fabric.SetOtherSM(port, mad.SMMaster)
		return &planted{id: "subnet_manager/rivals", repair: func() { p.fabric.SetOtherSM(port, 0) }}
	},
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func (p *planter) once(what string) bool {
	defer func() { p.used[what] = true }()
	return !p.used[what]
}

func portsOf(node *sim.Node) (linked []*sim.Port) {
	for number := 1; number <= node.PortCount(); number++ {
		if port := node.Port(number); port.Peer() != nil {
			linked = append(linked, port)
		}
	}
	return linked
}

// takeNode takes all of a node's links, if they are free and nothing but adapters depends on it.
func (p *planter) takeNode(node *sim.Node) bool {
	ports := portsOf(node)
	if slices.ContainsFunc(ports, p.isSpared) || p.hasLostCable(node) || !p.staysWhole(nil, node) {
		return false
	}
	for _, port := range ports {
		p.taken[port], p.taken[port.Peer()] = true, true
	}
	p.removed[node] = true
	return true
}

func (p *planter) hasLostCable(node *sim.Node) bool {
	for port := range p.taken {
		if port.Node == node {
			return true
		}
	}
	return false
}

// isSpared keeps faults from the collectors' own links, and from links that have one.
func (p *planter) isSpared(port *sim.Port) bool {
	if min(p.runs[port].Losses.Count, p.runs[port.Peer()].Losses.Count) > 3 { // Three more would be too many.
		return true
	}
	return p.taken[port] || p.removed[port.Node] || p.removed[port.Peer().Node] || slices.ContainsFunc(p.collectors, func(c *collector) bool {
		return c.machine.Adapters[0].Node == port.Node || c.machine.Adapters[0].Node == port.Peer().Node
	})
}

// staysWhole reports whether every other switch stays in reach without a cable and a node.
func (p *planter) staysWhole(cable *sim.Port, without *sim.Node) bool {
	first := p.fabric.Origin().Peer().Node
	reached := map[*sim.Node]bool{first: true}
	for queue := []*sim.Node{first}; len(queue) > 0; queue = queue[1:] {
		for _, port := range portsOf(queue[0]) {
			if far := port.Peer().Node; far.IsSwitch() && !reached[far] && far != without && !p.removed[far] && port != cable && port.Peer() != cable {
				reached[far], queue = true, append(queue, far)
			}
		}
	}
	return !slices.ContainsFunc(p.fabric.Nodes(), func(node *sim.Node) bool {
		return node.IsSwitch() && !reached[node] && node != without && !p.removed[node]
	})
}

func (p *planter) plant() (kind string, fault *planted) {
	for fault == nil {
		port := pick(p.random, p.fabric.LinkedPorts())
		kind = pick(p.random, slices.Sorted(maps.Keys(kinds)))
		if far := port.Peer(); !p.isSpared(port) {
			fault = kinds[kind](p, port)
			if fault != nil {
				p.taken[port], p.taken[far] = true, true
				p.Logf("%s %s at %v to %v: %s", time.Now().Format("15:04:05.000"), kind, port, far, fault.id)
			}
		}
	}
	fault.at = time.Now()
	return kind, fault
}

// round plants one fault or several, and mends them.
func (p *planter) round(counts map[string]int) {
	p.taken, p.removed, p.used, p.managerIsTaken = map[*sim.Port]bool{}, map[*sim.Node]bool{}, map[string]bool{}, false
	var (
		faults      []*planted
		all, events []string
	)
	p.followRuns()
	before := p.opened()
	for range 1 + p.random.IntN(4) {
		if p.managerIsTaken || len(p.taken) > len(p.fabric.LinkedPorts())/2 {
			break
		}
		time.Sleep(time.Duration(p.random.Int64N(int64(sweep))))
		kind, fault := p.plant()
		counts[kind]++
		faults, all = append(faults, fault), append(all, fault.id)
		if fault.repair == nil {
			events = append(events, fault.id)
		}
	}
	time.Sleep(p.within)
	open := p.expect(all...)
	for _, fault := range faults {
		f := open[slices.IndexFunc(open, func(f *finding.Finding) bool { return f.ID == fault.id })]
		require.LessOrEqual(p, f.Changes[0].At.Sub(fault.at), p.within, f.ID)
	}
	time.Sleep(time.Duration(p.random.Int64N(int64(20 * time.Second))))
	p.expect(all...)

	for _, fault := range faults {
		if fault.repair != nil {
			fault.repair()
		}
	}
	time.Sleep(45 * time.Second) // A node that has long been silent is tried every 30 s.
	p.expect(events...)
	time.Sleep(10 * time.Minute) // Recoveries and flaps are counted for so long.
	p.expect()
	require.Equal(p, len(faults), p.opened()-before, "none came and went besides")
}

func TestEachFaultGivesOneFinding(t *testing.T) {
	seeds, rounds, counts := 3, 12, map[string]int{}
	if testing.Short() {
		seeds, rounds = 1, 1
	}
	if more, err := strconv.Atoi(os.Getenv("PMDAIB_SEEDS")); err == nil {
		seeds = more
	}
	for seed := range uint64(seeds) {
		for shape, build := range map[string]func() *sim.Fabric{"small": sim.Small, "fat tree": fatTree(120), "mesh": mesh(60, seed), "shared": fatTree(90)} {
			run(t, fmt.Sprint(shape, " ", seed), build, func(s *site) {
				s.forgetful = true
				if shape == "shared" {
					s.share(s.fabric.Origin(), s.fabric.Port("node2:1"), s.fabric.Port("node50:1"))
				} else {
					s.collect()
				}
				s.expect()
				p := &planter{site: s, within: promptly, random: rand.New(rand.NewPCG(seed, uint64(len(shape))))}
				for range rounds {
					p.round(counts)
				}
			})
		}
	}
	t.Log(counts)
	if !testing.Short() {
		require.Len(t, counts, len(kinds))
	}
}

// reboot is a restart as hardware makes it: the link comes and goes, with some errors each time.
func reboot(host *sim.Port, random *rand.Rand) {
	pause := func(longest time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(longest)))) }
	leaf := host.Peer()
	host.Node.PowerOff()
	leaf.Add(mad.SymbolErrors, 200)
	leaf.Add(mad.XmitDiscards, 5000)
	pause(2 * time.Minute)
	host.Node.PowerOn()
	for range 2 { // The boot loader starts the adapter again, and so does the driver.
		pause(40 * time.Second)
		bounce(host, 1)
		leaf.Add(mad.SymbolErrors, 50)
		host.Add(mad.SymbolErrors, 50)
	}
}

func TestABusyFabricWithRebootsHasNoFalseFinding(t *testing.T) {
	testenv.Slow(t)
	const length = 7 * 24 * time.Hour
	run(t, "a week", sim.Small, func(s *site) {
		s.forgetful = true
		random := rand.New(rand.NewPCG(7, 7))
		s.fabric.SetFaults(sim.Faults{Loss: 0.001, Seed: 7})
		for _, port := range s.fabric.LinkedPorts() {
			port.SetRate(mad.SymbolErrors, 1.0/30) // This is the most that the standard allows a QDR link.
			port.SetRate(mad.XmitWait, 1e6)
		}
		s.collect()
		hosts := slices.DeleteFunc(s.fabric.LinkedPorts(), func(p *sim.Port) bool { return p.Node.IsSwitch() || p.Node == s.fabric.Origin().Node })
		reboots := 0
		for until := time.Now().Add(length); time.Now().Before(until); reboots++ {
			host, before := pick(random, hosts), s.collectors[0].Board().Opened[finding.LinkDown]
			switch random.IntN(3) {
			case 0:
				reboot(host, random)
			case 1:
				for range 5 {
					host.Node.Reboot()
					time.Sleep(time.Duration(random.Int64N(int64(time.Minute))))
				}
				require.Equal(s, before, s.collectors[0].Board().Opened[finding.LinkDown], "the link was never seen down")
			default:
				s.fabric.SetVariedLoad(random.Float64()/2, random.Uint64())
			}
			time.Sleep(promptly)
			s.expect()
			// While a host is off, its link is truly down.
			opened := s.collectors[0].Board().Opened
			require.Equal(s, int(opened[finding.LinkDown]), s.opened(), "%v at %v, by %v", opened, readtest.PlaceOf(host), time.Now())
			require.LessOrEqual(s, opened[finding.LinkDown], before+1)
			time.Sleep(time.Duration(random.Int64N(int64(20 * time.Minute))))
		}
		require.Positive(s, s.opened())
		s.Log(reboots, "steps")
	})
}
