package fabric

import "strings"

// HostName returns the short name by which people know a node. A host's name is
// the first word of its adapters' names, so "gpu003 mlx5_0" gives gpu003. A
// managed switch puts its own among other things: "MF0;leaf1:MQM8700/U1" gives leaf1.
func HostName(nodeName string) string {
	for word := range strings.FieldsSeq(nodeName) {
		// Selectors call this with names in lower case.
		if maker, rest, found := strings.Cut(word, ";"); found && strings.EqualFold(maker, "MF0") {
			if name, _, _ := strings.Cut(rest, ":"); name != "" {
				return name
			}
		}
		return word
	}
	return ""
}
