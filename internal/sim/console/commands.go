package console

import (
	"slices"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

type command struct {
	usage, summary string
	// parse reads the arguments. What it returns runs only if all were good.
	parse func(a *arguments) (action func())
}

func commands() []command {
	return slices.Concat(generalCommands(), counterCommands(), cableCommands(), nodeCommands(), subnetCommands(), flowCommands(), diagnosticCommands())
}

func onSocket(action func(*sim.Port)) func(*arguments) func() {
	return func(a *arguments) func() {
		port := a.socket()
		return func() { action(port) }
	}
}

// onNodes makes a command that reads a node or "all", and then what parse reads.
func onNodes(parse func(a *arguments) func(*sim.Node)) func(*arguments) func() {
	return func(a *arguments) func() {
		nodes := a.nodes()
		action := parse(a)
		return func() {
			for _, node := range nodes {
				action(node)
			}
		}
	}
}

func generalCommands() []command {
	return []command{
		{"help", "list the commands", func(a *arguments) func() { return func() { Help(a.out) } }},
		{"show [NODE]", "list the nodes, or one node's ports", func(a *arguments) func() {
			if !a.more() {
				return func() { showNodes(a.fabric, a.out) }
			}
			node := a.node()
			return func() { showPorts(node, a.out) }
		}},
		{"stats", "count the MADs since the last stats", func(a *arguments) func() {
			return func() {
				showStats(a.fabric.Stats(), a.out)
				a.fabric.ResetStats()
			}
		}},
		{"quit", "end the simulator", func(a *arguments) func() { return func() { a.fail(ErrQuit) } }},
	}
}

func counterCommands() []command {
	return []command{
		{"load PERCENT [PORT]", "set what a port sends, or every port", func(a *arguments) func() {
			fraction := next(a, ParsePercent)
			if !a.more() {
				return func() { a.fabric.SetLoad(fraction) }
			}
			port := a.socket()
			return func() { port.SetLoad(fraction) }
		}},
		{"send PORT BYTES", "send that much at once", func(a *arguments) func() {
			port, bytes := a.socket(), a.integer(56)
			a.check(bytes%mad.DataUnit == 0, "data is counted in units of 4 bytes")
			return func() { port.Transfer(bytes) }
		}},
		{"add PORT COUNTER N", "add to one counter", func(a *arguments) func() {
			port := a.port()
			layout, index := a.counter()
			count := a.integer(56)
			return func() { port.AddField(layout, index, count) }
		}},
		{"rate PORT COUNTER N", "make a counter grow by N a second", func(a *arguments) func() {
			port := a.port()
			layout, index := a.counter()
			a.check(layout != mad.PortCountersExtended || !mad.TrafficCounters.Has(mad.Counter(index)), "set traffic with load")
			rate := a.between(0, maxRate)
			return func() { port.SetFieldRate(layout, index, rate) }
		}},
		{"clear PORT", "clear every counter, as another tool would", func(a *arguments) func() {
			port := a.port()
			return func() {
				for _, layout := range sim.Layouts() {
					port.ClearFields(layout, ^uint64(0))
				}
			}
		}},
		{"hot PORT", "send at 97% of the link's rate", onSocket((*sim.Port).MakeHot)},
		{"bad PORT", "drop the link to 1x and receive errors", onSocket((*sim.Port).MakeBad)},
		{"congest PORT", "wait to send, and discard", onSocket((*sim.Port).MakeCongested)},
	}
}

func cableCommands() []command {
	return []command{
		{"pull PORT", "take the cable out", onSocket((*sim.Port).Pull)},
		{"restore PORT", "put a pulled cable back", func(a *arguments) func() {
			port := a.socket()
			return func() { a.check(port.Restore(), "that port has no pulled cable") }
		}},
		{"connect PORT PORT", "cable two ports, pulling what they had", func(a *arguments) func() {
			near, far := a.socket(), a.socket()
			a.check(near != far, "a cable needs two ports")
			return func() { near.Connect(far) }
		}},
		{"link PORT RATE", "set the width and speed, such as 2xEDR", func(a *arguments) func() {
			port, link := a.socket(), next(a, parseLink)
			return func() { port.Retrain(link) }
		}},
	}
}

func nodeCommands() []command {
	return []command{
		{"host NAME PORT", "add an adapter, cabled to that port", func(a *arguments) func() {
			name, port := a.word(), a.socket()
			return func() { a.fabric.AddNode(sim.NodeSpec{Name: name}).Port(1).Connect(port) }
		}},
		{"rename NODE NAME", "set the node description", func(a *arguments) func() {
			node, name := a.node(), a.word()
			return func() { node.Rename(name) }
		}},
		{"power NODES off|on|cycle", "remove, bring back or reboot", onNodes(func(a *arguments) func(*sim.Node) {
			return []func(*sim.Node){(*sim.Node).PowerOff, (*sim.Node).PowerOn, (*sim.Node).Reboot}[a.choice("off", "on", "cycle")]
		})},
		{"ignore NODES none|smps|all", "leave those MADs unanswered", onNodes(func(a *arguments) func(*sim.Node) {
			silence := []sim.Silence{sim.Answers, sim.SilentToSMPs, sim.Silent}[a.choice("none", "smps", "all")]
			return func(node *sim.Node) { node.SetSilence(silence) }
		})},
		{"model NODES MODEL", "set the device model", onNodes(func(a *arguments) func(*sim.Node) {
			model := next(a, ParseModel)
			return func(node *sim.Node) { node.SetModel(model) }
		})},
		{"delay NODES TIME", "answer that much later", onNodes(func(a *arguments) func(*sim.Node) {
			delay := next(a, ParseDelay)
			return func(node *sim.Node) { node.SetDelay(delay) }
		})},
		{"busy NODES N", "answer the next N counter queries with BUSY", onNodes(func(a *arguments) func(*sim.Node) {
			queries := int(a.integer(31))
			return func(node *sim.Node) { node.SetBusy(queries) }
		})},
		{"redirect NODES off|on", "redirect counter queries to another QP", onNodes(func(a *arguments) func(*sim.Node) {
			redirect := a.choice("off", "on") == 1
			return func(node *sim.Node) { node.SetRedirect(redirect) }
		})},
		{"mkey NODES KEY", "ignore SMPs without that M_Key; 0 lifts it", onNodes(func(a *arguments) func(*sim.Node) {
			key := mad.Key(a.integer(64))
			return func(node *sim.Node) { node.SetMKey(key, true) }
		})},
		{"pmkey NODES KEY", "ignore counter queries without that PM_Key; 0 lifts it", onNodes(func(a *arguments) func(*sim.Node) {
			key := mad.Key(a.integer(64))
			return func(node *sim.Node) { node.SetPMKey(key) }
		})},
	}
}

func subnetCommands() []command {
	return []command{
		{"sm start|new|stop|never", "start one, start one with new LIDs, stop it, or drop its LIDs too", func(a *arguments) func() {
			f := a.fabric
			return []func(){
				func() { f.StartSM(f.Origin()) }, func() { f.NewSM(f.Origin()) }, f.StopSM, f.Unconfigure,
			}[a.choice("start", "new", "stop", "never")]
		}},
		{"swap PORT PORT", "trade two LIDs", func(a *arguments) func() {
			first, second := a.port(), a.port()
			return func() { a.check(a.fabric.SwapLIDs(first, second), "the two differ in LMC") }
		}},
		{"pkeys PORT KEY...", "set the P_Key table", func(a *arguments) func() {
			port, keys := a.port(), []uint16{uint16(a.integer(16))}
			for a.more() {
				keys = append(keys, uint16(a.integer(16)))
			}
			a.check(len(keys) <= sim.MaxPKeys, "the table holds 32 keys")
			return func() { port.SetPKeys(keys...) }
		}},
		{"round-trip TIME", "set how long every reply takes", func(a *arguments) func() {
			roundTrip := next(a, ParseDelay)
			return func() { a.fabric.SetRoundTrip(roundTrip) }
		}},
		{"fault KIND PERCENT", "set the chance of loss, late, duplicate, reorder or busy", func(a *arguments) func() {
			faults := a.fabric.Faults()
			chances := []*float64{&faults.Loss, &faults.Late, &faults.Duplicate, &faults.Reorder, &faults.Busy}
			chance := chances[a.choice("loss", "late", "duplicate", "reorder", "busy")]
			*chance = next(a, ParsePercent)
			return func() { a.fabric.SetFaults(faults) }
		}},
	}
}
