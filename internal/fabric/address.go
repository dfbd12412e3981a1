package fabric

import (
	"strings"

	"pmdaib/mad"
)

// Address is where a named node answers: a switch, or one port of an adapter.
type Address struct {
	Node mad.GUID
	Name string
	LID  mad.LID // 0 if it has none
	Port uint8   // 0 for a switch
}

// IsCalled reports whether a word that somebody typed is one of a node's names,
// or the [HostName] of one, in any case.
func IsCalled(word string, names ...string) bool {
	for _, name := range names {
		if word != "" && (strings.EqualFold(word, strings.TrimSpace(name)) || strings.EqualFold(word, HostName(name))) {
			return true
		}
	}
	return false
}

// AddressesOf returns those of every node that [IsCalled] by a word, whether in
// the name map or in its own description.
func (t *Topology) AddressesOf(word string, names Names) []Address {
	var found []Address
	for _, node := range t.Nodes {
		name := names.Of(node)
		switch {
		case !IsCalled(word, name, node.Description):
		case node.IsSwitch():
			found = append(found, Address{node.GUID, name, node.Ports[0].LID, 0})
		default:
			for port := range node.LinkedPorts() {
				found = append(found, Address{node.GUID, name, port.LID, port.Number})
			}
		}
	}
	return found
}
