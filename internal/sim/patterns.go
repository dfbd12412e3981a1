package sim

import (
	"errors"
	"slices"
)

// These return the flows of well-known kinds of traffic, for [Fabric.StartFlows].

// Incast returns flows at full rate from each sender to one host.
func Incast(to *Port, senders ...*Port) []Flow {
	var list []Flow
	for _, from := range senders {
		list = append(list, Flow{from, to, 1})
	}
	return list
}

// Ring returns the flows of a job in which each host sends that load to the next.
func Ring(load float64, hosts ...*Port) []Flow {
	var list []Flow
	for i, from := range hosts {
		list = append(list, Flow{from, hosts[(i+1)%len(hosts)], load})
	}
	return list
}

// Hosts returns the active ports of the adapters.
func (f *Fabric) Hosts() []*Port {
	defer f.lock().Unlock()
	return f.hosts()
}

func (f *Fabric) hosts() (hosts []*Port) {
	for _, node := range f.nodes {
		if !node.IsSwitch() {
			hosts = slices.AppendSeq(hosts, portsWhere(node.ports[1:], func(p *Port) bool { return p.active }))
		}
	}
	return hosts
}

// Oversubscription returns flows at full rate that ask twice as much of the link
// from a switch's port as it can carry, or as near to that as the hosts allow.
// They share no link before it, and no receiver.
func (p *Port) Oversubscription() ([]Flow, error) {
	defer p.fabric().lock().Unlock()
	var list []Flow
	asked, capacity, used := 0.0, p.link.BytesPerSecond(), map[*Port]bool{}
	hosts := p.fabric().hosts()
	for _, to := range hosts {
		if !p.Node.IsSwitch() || p.Node.exit(to, 0) != p.Number || asked >= 2*capacity {
			continue
		}
		for _, from := range hosts {
			senders, arrives := from.route(to)
			at := slices.Index(senders, p)
			if !arrives || at < 0 || used[from] || used[to.peer] {
				continue
			}
			if before := senders[:at]; !slices.ContainsFunc(before, func(sender *Port) bool { return used[sender] }) {
				for _, sender := range before {
					used[sender] = true
				}
				list, asked, used[to.peer] = append(list, Flow{from, to, 1}), asked+from.link.BytesPerSecond(), true
			}
		}
	}
	if asked <= capacity || len(list) < 2 {
		return nil, errors.New("too few hosts are routed over that link to oversubscribe it; name a switch's port that leads to another switch")
	}
	return list, nil
}
