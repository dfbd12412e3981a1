package analysis

import (
	"fmt"
	"strings"
	"sync/atomic"

	"pmdaib/internal/config"
	"pmdaib/mad"
)

// AllGroup names the group of every port.
const AllGroup = "All"

type group struct {
	name    string
	matches func(*Port) bool
	latest  atomic.Pointer[Selection] // for the topology last asked about
}

// SetGroups replaces the groups that follow All, HFIs and SWs. They apply to
// every image, old ones too.
func (a *Administrator) SetGroups(configured []config.Group) {
	groups := []*group{
		{name: AllGroup, matches: func(*Port) bool { return true }},
		{name: "HFIs", matches: func(p *Port) bool { return p.role() == config.CA }},
		{name: "SWs", matches: func(p *Port) bool { return p.role() == config.Switch }},
	}
	for _, g := range configured {
		matches := func(p *Port) bool { return g.Selector.Match(p.role(), p.Name, p.GUID) }
		groups = append(groups, &group{name: g.Name, matches: matches})
	}
	a.groups.Store(&groups)
}

func (p *Port) role() config.NodeType {
	switch {
	case p.Aggregation:
		return config.Aggregation
	case p.Type == mad.NodeSwitch:
		return config.Switch
	case p.Type == mad.NodeRouter:
		return config.Router
	}
	return config.CA
}

// Groups returns the names of the groups.
func (a *Administrator) Groups() []string {
	var names []string
	for _, g := range *a.groups.Load() {
		names = append(names, g.name)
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
		if !strings.EqualFold(g.name, name) {
			continue
		}
		selection := g.latest.Load()
		if selection == nil || selection.topology != i.topology {
			selection = &Selection{Name: g.name, topology: i.topology, has: make([]bool, i.topology.ends)}
			for index := range int32(i.topology.size) {
				selection.has[index] = g.matches(i.topology.port(index))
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
