package pa

import (
	"fmt"
	"strings"
	"sync/atomic"

	"pmdaib/mad"
)

// Group is a named choice of ports.
type Group struct {
	Name    string
	Matches func(*Port) bool
}

// AllPorts names the group of every port.
const AllPorts = "All"

type group struct {
	Group
	latest atomic.Pointer[Selection] // for the topology last asked about
}

// SetGroups replaces the groups that follow All, HFIs and SWs. They apply to
// every image, old ones too.
func (a *Administrator) SetGroups(configured []Group) {
	var groups []*group
	for _, g := range append([]Group{
		{AllPorts, func(*Port) bool { return true }},
		{"HFIs", func(p *Port) bool { return p.Type == mad.NodeCA }},
		{"SWs", func(p *Port) bool { return p.Type == mad.NodeSwitch }},
	}, configured...) {
		groups = append(groups, &group{Group: g})
	}
	a.groups.Store(&groups)
}

// Groups returns the names of the groups.
func (a *Administrator) Groups() []string {
	var names []string
	for _, g := range *a.groups.Load() {
		names = append(names, g.Name)
	}
	return names
}

// Selection is the ports of one image that are in a group or a partition.
type Selection struct {
	Name string
	// Undecided counts the ports whose membership could not be read.
	Undecided int

	topology *topology
	has      []bool // indexed like the links' ends
}

// Group returns the ports of a group, whose name may be in any letter case.
func (i *Image) Group(name string) (*Selection, error) {
	for _, g := range *i.admin.groups.Load() {
		if !strings.EqualFold(g.Name, name) {
			continue
		}
		selection := g.latest.Load()
		if selection == nil || selection.topology != i.topology {
			selection = &Selection{Name: g.Name, topology: i.topology, has: make([]bool, i.topology.ends)}
			for index := range int32(i.topology.size) {
				selection.has[index] = g.Matches(i.topology.port(index))
			}
			g.latest.Store(selection)
		}
		return selection, nil
	}
	return nil, fmt.Errorf("%w: %q; there are %s", ErrNoGroup, name, strings.Join(i.admin.Groups(), ", "))
}

// reads reports whether an end is selected and is this collector's to read.
func (s *Selection) reads(end int32) bool { return s.has[end] && !s.topology.port(end).Skipped }

// counts reports whether an end is a member: read, and with its link up.
func (s *Selection) counts(end int32) bool { return s.reads(end) && !s.topology.port(end).Down }

// Members returns the selected ports that are up and that this collector
// reads, in order of LID and port number.
func (s *Selection) Members() []*Port {
	var members []*Port
	for _, index := range s.topology.byAddress {
		if s.counts(index) {
			members = append(members, s.topology.port(index))
		}
	}
	return members
}
