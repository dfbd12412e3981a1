package fabric

import "io"

// Prefixes of the lines of a diff.
const (
	markOld    = "< "
	markNew    = "> "
	markUnseen = "? "
)

// WriteDiff writes what [Diff] finds in the form of ibnetdiscover's --diff: the
// lines of the two reports that differ, marked "<" and ">". Those that could
// not be checked, since they lie behind a gap, are marked "?".
func WriteDiff(w io.Writer, before, after *Topology, checks Checks, style Style) error {
	d := diffPrinter{newPrinter(w, style), newComparison(before, after, checks, style.Names)}
	d.gaps(d.newGaps())
	for _, nodeType := range nodeTypes {
		for _, old := range before.Nodes {
			if old.Type == nodeType && checks.covers(old) {
				d.oldNode(old)
			}
		}
		for _, now := range after.Nodes {
			if now.Type == nodeType && checks.covers(now) && d.before.node(now) == nil {
				d.block(markNew, now)
			}
		}
	}
	return d.Flush()
}

type diffPrinter struct {
	printer
	*comparison
}

func (d diffPrinter) oldNode(old *Node) {
	now := d.after.node(old)
	switch {
	case d.unreachable[old]:
		d.block(markUnseen, old)
	case now == nil:
		d.block(markOld, old)
	case d.checks&^checkNodes != 0:
		d.keptNode(old, now)
	}
}

func (d diffPrinter) keptNode(old, now *Node) {
	introduced := d.renamed(old, now) || d.lidChanged(&old.Ports[0], &now.Ports[0])
	if introduced {
		d.preamble("", old)
		d.heading(markOld, old)
		d.heading(markNew, now)
	}
	introduce := func() {
		if !introduced {
			d.preamble("", old)
			d.heading("", old)
		}
		introduced = true
	}
	if old.PortCount() != now.PortCount() {
		introduce()
		d.printf("%snumports = %d\n%snumports = %d\n", markOld, old.PortCount(), markNew, now.PortCount())
		return
	}
	for i := 1; i < len(old.Ports); i++ {
		was, is := &old.Ports[i], &now.Ports[i]
		if !d.lineChanged(was, is) {
			continue
		}
		introduce()
		if was.Peer != nil && is.Peer == nil && d.unseen(was) {
			d.cable(markUnseen, was)
		} else if was.Peer != nil {
			d.cable(markOld, was)
		}
		if is.Peer != nil {
			d.cable(markNew, is)
		}
	}
}

// lineChanged reports whether a port's line differs in anything that is checked.
func (d diffPrinter) lineChanged(old, now *Port) bool {
	if old.Peer == nil || now.Peer == nil {
		return old.Peer != now.Peer && d.checks.has(CheckPorts)
	}
	return d.lidChanged(old, now) || d.checks.has(CheckPorts) &&
		(!d.after.hasCable(old) || old.GUID != now.GUID || old.Peer.GUID != now.Peer.GUID || d.linkChanged(old, now) ||
			d.lidChanged(old.Peer, now.Peer) || d.renamed(old.Peer.Node, now.Peer.Node))
}
