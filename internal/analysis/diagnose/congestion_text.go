package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// mostListed bounds the links of each sort in the evidence.
	mostListed = 5
	// The roots of one sweep share a search for so many victims, of which each gets
	// at least a few. With congestion everywhere, each would else list the whole fabric.
	victimsSought, fewVictims = 10_000, 32
)

func percent(share float64) float64 { return math.Round(100 * share) }

// victims returns up to so many of the ports that wait for the root, the nearest first.
func (r *root) victims(most int) (victims []*sender, complete bool) {
	seen := map[*sender]bool{}
	for queue := [][]*sender{r.first}; len(queue) > 0; queue = queue[1:] {
		for _, s := range queue[0] {
			switch {
			case seen[s]:
				continue
			case slices.Contains(r.links, s):
			case len(victims) == most:
				return victims, false
			default:
				victims = append(victims, s)
			}
			seen[s], queue = true, append(queue, s.backward)
		}
	}
	return victims, true
}

func mostStalledFirst(a, b *sender) int {
	if order := cmp.Compare(percent(b.stall()), percent(a.stall())); order != 0 {
		return order
	}
	return fabric.ComparePlaces(a.Place(), b.Place())
}

func (t *tracer) mostVictims() int { return max(fewVictims, victimsSought/len(t.roots)) }

func (t *tracer) describe(r *root) finding.Finding {
	most := t.mostVictims()
	victims, complete := r.victims(most)
	slices.SortFunc(victims, mostStalledFirst)
	f := finding.Finding{Severity: finding.Warning, Seen: t.Now}
	slices.SortFunc(r.links, func(a, b *sender) int { return cmp.Compare(a.Number, b.Number) })
	for _, link := range r.links {
		f.Ends = append(f.Ends, t.endsOf(link)...)
	}
	if r.cause == unread {
		f.Ends = t.endsOf(slices.MinFunc(r.first, mostStalledFirst))
	} else if len(r.links) == 0 {
		f.Ends = []finding.End{t.end(r.at, 0)}
	}
	f.Text, f.Advice = t.word(r, f.Ends)

	for _, link := range r.links[:min(len(r.links), mostListed)] {
		f.Evidence = append(f.Evidence, t.loadFigure("root_load_percent", link))
		if r.cause == slowHost {
			f.Evidence = append(f.Evidence, t.stallFigure("root", link))
		}
	}
	slices.SortStableFunc(r.suspects, func(a, b *sender) int { return cmp.Compare(percent(b.Sending), percent(a.Sending)) })
	if len(r.links) > 0 {
		r.suspects = nil
	}
	for _, link := range r.suspects[:min(len(r.suspects), mostListed)] {
		f.Evidence = append(f.Evidence, t.loadFigure("suspect_load_percent", link))
	}
	counted := figure("victims", len(victims), "ports that wait behind it: %s", commas(len(victims)))
	if !complete {
		counted.Text += " and more; only the nearest are followed to their hosts"
	}
	f.Evidence = append(f.Evidence, counted)
	for _, victim := range victims[:min(len(victims), mostListed)] {
		f.Evidence = append(f.Evidence, t.stallFigure("victim", victim))
	}
	addHosts(&f, slices.Concat(r.links, victims), most)
	if share := t.Config.Share; share.Count > 1 {
		f.Evidence = append(f.Evidence, figure("shares", share.Count, "this collector reads share %v of the fabric, and sees no victims in the rest", share))
	}
	return f
}

// endsOf puts the sender first.
func (t *tracer) endsOf(s *sender) link {
	return link{t.end(s.Node, s.Number), t.end(s.Peer, s.PeerNumber)}
}

func (t *tracer) word(r *root, ends link) (text, advice string) {
	const (
		likely    = "The likely root of congestion is "
		spreadOut = "Spread the traffic: check the routing, place the jobs on fewer switches, or add links."
	)
	switch {
	case r.cause == slowHost:
		return fmt.Sprintf(likely+"%v, which takes packets from %v too slowly.", ends[1], ends[0]),
			"Look at that host: a hung or overloaded process, a PCIe slot that is too slow, or memory on the far socket. The ports that wait behind it need no repair."
	case r.cause == degradedLink:
		return fmt.Sprintf(likely+"the link %v, which runs at %v and should at %v.", ends, r.links[0].Link, r.links[0].Best),
			"Routing gives it a full link's traffic. Reseat or replace its cable, and disable the port until then if there is another way."
	case r.cause == fullLink && len(r.links) > 1:
		return fmt.Sprintf(likely+"%v, of whose links to other switches %d are full.", ends[0].Node(), len(r.links)), spreadOut
	case r.cause == fullLink && r.links[0].toSwitch():
		return fmt.Sprintf(likely+"the link %v, which is full.", ends), spreadOut
	case r.cause == fullLink:
		return fmt.Sprintf(likely+"the link %v, which is full.", ends),
			"More is sent to that host than its link carries. See what runs there, and spread the senders over more hosts or ports."
	case r.cause == severalExits:
		return fmt.Sprintf("Congestion begins at %v, but its counters do not show at which port.", ends[0]),
			"Several of its ports are busy, or the traffic comes in bursts. A shorter `sweep` may tell them apart."
	case r.cause == hiddenExits:
		return fmt.Sprintf("Congestion leads to %v, and cannot be followed further.", ends[0]),
			"Some of its ports give no stall share, so the root may lie beyond it. Look for a full link or a slow host there."
	case r.cause == circle:
		return fmt.Sprintf("Congestion goes round in a circle of switches through %v.", ends[0]),
			"The routing may have a credit loop. Check it with ibdiagnet, and use a routing engine that is free of them, such as updn or ftree."
	}
	return fmt.Sprintf("Congestion leads to %v, which this collector does not read, so it cannot name the root.", ends[1].Node()),
		"The collector that reads the root may name it. One that reads the whole fabric always sees the whole of the congestion."
}

func (t *tracer) loadFigure(name string, s *sender) finding.Figure {
	return figure(name, percent(s.Sending), "the link %v carries %g%% of what it can", t.endsOf(s), percent(s.Sending))
}

func (t *tracer) stallFigure(whose string, s *sender) finding.Figure {
	end := t.end(s.Node, s.Number)
	if s.Overrun {
		return figure(whose+"_overrun", 1, "%v waits more than its counter can measure", end)
	}
	if !s.HasStall && s.Stall > 0 {
		return figure(whose+"_least_stall_percent", percent(s.Stall), "%v is stalled at least %g%% of the time; its tick is unknown", end, percent(s.Stall))
	}
	return figure(whose+"_stall_percent", percent(s.Stall), "%v is stalled %g%% of the time", end, percent(s.Stall))
}

// addHosts lists the hosts that wait to send into the congested switches. Those
// that feed the root are among them, and so are those that only share their way.
// A host that sends there and gives no stall share is listed last.
func addHosts(f *finding.Finding, congested []*sender, most int) {
	hosts := where(congested, func(s *sender) bool { return !s.IsSwitch() })
	var unmeasured []*snapshot.Node
	entered := map[*junction]bool{nil: true}
	for _, s := range congested {
		if entered[s.home] || len(hosts) > 2*most {
			continue
		}
		entered[s.home] = true
		for _, port := range s.home.exits {
			switch host := port.far; {
			case port.toSwitch():
			case host.stall() >= waitingShare:
				hosts = append(hosts, host)
			case !host.measured() && port.Receiving >= waitingShare:
				unmeasured = append(unmeasured, port.Peer)
			}
		}
	}
	slices.SortFunc(hosts, mostStalledFirst)
	listed := map[mad.GUID]bool{}
	list := func(node *snapshot.Node) {
		if node.Role == fabric.Aggregation { // It is a part of its switch, and runs no job.
			return
		}
		switch host := (finding.End{GUID: node.GUID, Name: node.Name, Role: node.Role}); {
		case listed[node.GUID]:
		case len(f.Behind) < min(most, finding.MaxBehind):
			f.Behind = append(f.Behind, host)
		default:
			f.MoreBehind = append(f.MoreBehind, host)
		}
		listed[node.GUID] = true
	}
	for _, host := range hosts {
		list(host.Node)
	}
	waiting := len(listed)
	f.Evidence = append(f.Evidence, figure("hosts", waiting, "adapters that wait to send: %s", commas(waiting)))
	for _, node := range unmeasured {
		list(node)
	}
	if more := len(listed) - waiting; more > 0 {
		f.Evidence = append(f.Evidence, figure("unmeasured_hosts", more, "adapters that send into the same switches, and give no stall share: %s", commas(more)))
	}
}

func (l *look) describeStuckWaits(c *congestion) finding.Finding {
	return finding.Finding{
		Severity: finding.Warning, Text: "Some PortXmitWait counters are full, and can show no congestion.",
		Evidence: []finding.Figure{figure("ports", c.stuck, "ports with a full counter: %s, such as %v", commas(c.stuck), l.end(c.firstStuck.Node, c.firstStuck.Number))},
		Advice:   "Leave it to a collector with `clear = auto` to clear them.",
	}
}
