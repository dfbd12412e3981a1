package console

import (
	"fmt"
	"slices"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/text/hostlist"
	"pmdaib/mad"
)

func flowCommands() []command {
	return []command{
		{"flow HOST HOST PERCENT", "send from one host to another, along the route", func(a *arguments) func() {
			flow := sim.Flow{From: a.host(), To: a.host(), Load: next(a, ParsePercent)}
			a.check(flow.From != flow.To, "a flow needs two hosts")
			return func() { a.fabric.StartFlows(flow) }
		}},
		{"job HOSTLIST PERCENT", "have each host send that much to the next", func(a *arguments) func() {
			hosts, load := a.hosts(), next(a, ParsePercent)
			a.check(len(hosts) > 1, "a job needs two hosts")
			return func() { a.fabric.StartFlows(sim.Ring(load, hosts...)...) }
		}},
		{"incast HOST HOSTLIST", "have those hosts send all they can to one", func(a *arguments) func() {
			to, senders := a.host(), a.hosts()
			a.check(!slices.Contains(senders, to), "the receiver is among the senders")
			return func() { a.fabric.StartFlows(sim.Incast(to, senders...)...) }
		}},
		{"slow HOST PERCENT", "have a host receive no faster than that", func(a *arguments) func() {
			host, intake := a.host(), next(a, ParsePercent)
			return func() { host.SetIntake(intake) }
		}},
		{"oversubscribe PORT", "send twice as much over an uplink as it carries", func(a *arguments) func() {
			port := a.socket()
			return func() {
				flows, err := port.Oversubscription()
				a.fail(err)
				a.fabric.StartFlows(flows...)
			}
		}},
		{"calm", "end every flow, and every slowness of a host", func(a *arguments) func() { return a.fabric.StopFlows }},
		{"dead-end SWITCH HOST", "take the host out of the switch's table", func(a *arguments) func() {
			node, to := a.node(), a.host()
			a.check(node == nil || node.IsSwitch(), "only a switch has a table")
			return func() { node.SetRoute(to, mad.NoRoute) }
		}},
		{"loop HOST HOST", "send the route from one to the other in a circle", func(a *arguments) func() {
			from, to := a.host(), a.host()
			return func() { a.fail(from.MakeLoop(to)) }
		}},
		{"reroute", "undo every dead end and loop", func(a *arguments) func() { return a.fabric.ResetRoutes }},
		{"adaptive NODES off|on", "have switches say that they route adaptively", onNodes(func(a *arguments) func(*sim.Node) {
			on := a.choice("off", "on") == 1
			return func(node *sim.Node) { node.SetAdaptiveRouting(on) }
		})},
	}
}

// host reads an adapter's port.
func (a *arguments) host() *sim.Port {
	port := a.port()
	a.check(port == nil || !port.Node.IsSwitch(), "name a host, not a switch")
	return port
}

// hosts reads a hostlist, and returns the first active port of each host.
func (a *arguments) hosts() (ports []*sim.Port) {
	byName := map[string]*sim.Port{}
	for _, port := range slices.Backward(a.fabric.Hosts()) {
		byName[fabric.HostName(port.Node.Name())] = port
	}
	for _, name := range next(a, hostlist.Expand) {
		a.check(byName[name] != nil, fmt.Sprintf("no host with an active port is called %q", name))
		ports = append(ports, byName[name])
	}
	return ports
}
