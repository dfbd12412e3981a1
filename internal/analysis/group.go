package analysis

import (
	"fmt"
	"strings"

	"pmdaib/internal/fabric"
	"pmdaib/internal/snapshot"
)

// AllGroup names the group of every port.
const AllGroup = "All"

type group struct {
	name    string
	matches func(*snapshot.Node) bool
}

// groupsOf returns All, HFIs, SWs and the config's groups. They apply to every image, old ones too.
func groupsOf(f *snapshot.Fabric) []group {
	groups := []group{
		{AllGroup, func(*snapshot.Node) bool { return true }},
		{"HFIs", func(n *snapshot.Node) bool { return n.Role == fabric.CA }},
		{"SWs", func(n *snapshot.Node) bool { return n.Role == fabric.Switch }},
	}
	for _, g := range f.Config.Groups {
		groups = append(groups, group{g.Name, func(n *snapshot.Node) bool { return g.Selector.Match(n.Role, n.Name, n.GUID) }})
	}
	return groups
}

// GroupNames returns the names of a fabric's groups.
func GroupNames(f *snapshot.Fabric) []string {
	var names []string
	for _, g := range groupsOf(f) {
		names = append(names, g.name)
	}
	return names
}

// Selection is the ports of one image that are in a group or a partition.
type Selection struct {
	Name string
	// Undecided counts the ports whose membership could not be read.
	Undecided int

	index *index
	has   []bool // indexed like the links' ends
}

func (i *Image) newSelection(name string) *Selection {
	return &Selection{Name: name, index: i.index, has: make([]bool, i.ends)}
}

// Group returns the ports of a group, whose name may be in any letter case.
func (i *Image) Group(name string) (*Selection, error) {
	for _, g := range groupsOf(i.fabric) {
		if !strings.EqualFold(g.name, name) {
			continue
		}
		selection := i.newSelection(g.name)
		var (
			node    *snapshot.Node
			matches bool
		)
		for _, slot := range i.byAddress {
			if next := i.ports.At(slot).Node; next != node { // A node's ports are neighbours, and a glob is slow.
				node, matches = next, g.matches(next)
			}
			selection.has[slot] = matches
		}
		return selection, nil
	}
	return nil, fmt.Errorf("%w: %q; there are %s", ErrNoGroup, name, strings.Join(GroupNames(i.fabric), ", "))
}

// Has reports whether the port in a slot is selected.
func (s *Selection) Has(slot int32) bool { return s.has[slot] }

// reads reports whether an end is selected and is this collector's to read.
func (s *Selection) reads(end int32) bool { return s.has[end] && !s.index.ports.At(end).Foreign }

// counts reports whether an end is a member: read, and with its link up.
func (s *Selection) counts(end int32) bool { return s.reads(end) && s.index.ports.At(end).Live() }

// Members returns the selected ports that are up and that this collector
// reads, in order of LID and port number.
func (s *Selection) Members() []*snapshot.Port {
	var members []*snapshot.Port
	for _, slot := range s.index.byAddress {
		if s.counts(slot) {
			members = append(members, s.index.ports.At(slot))
		}
	}
	return members
}
