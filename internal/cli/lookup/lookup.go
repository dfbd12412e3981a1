// Package lookup turns a node's name into a LID, for the commands that take either.
package lookup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"pmdaib/internal/fabric"
	"pmdaib/internal/text/safetext"
)

// mostListed keeps a name that a thousand switches share from flooding the terminal.
const mostListed = 16

// IsName tells a name from a number, be that mistyped or out of range.
func IsName(text string) bool {
	text = strings.ToLower(strings.TrimSpace(text))
	isPrefixed := len(text) > 1 && text[0] == '0' && strings.ContainsRune("xob", rune(text[1]))
	return !isPrefixed && strings.ContainsFunc(text, unicode.IsLetter)
}

// A Finder returns the addresses of every node with a name.
type Finder func(ctx context.Context, name string) ([]fabric.Address, error)

// One returns the only address with a name. Each port of an adapter has a LID
// of its own, so port, unless it is 0, chooses among them.
func (find Finder) One(ctx context.Context, name string, port uint8) (fabric.Address, error) {
	name = strings.TrimSpace(name)
	found, err := find(ctx, name)
	if err != nil {
		return fabric.Address{}, fmt.Errorf("looking up %.64q: %w", name, err)
	}
	if len(found) == 0 {
		return fabric.Address{}, fmt.Errorf("no node or host of the fabric is called %.64q", name)
	}
	slices.SortFunc(found, func(a, b fabric.Address) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Port, b.Port))
	})
	isOneNode := found[0].Node == found[len(found)-1].Node
	if i := slices.IndexFunc(found, func(a fabric.Address) bool { return a.Port == port }); isOneNode && i >= 0 {
		found = found[i : i+1]
	}
	// The planes of an adapter share one LID.
	found = slices.CompactFunc(found, func(a, b fabric.Address) bool { return a.Node == b.Node && a.LID == b.LID })
	switch {
	case len(found) > 1 && isOneNode:
		return fabric.Address{}, fmt.Errorf("%.64q has %d ports; give the LID of one: %s", name, len(found), list(found))
	case len(found) > 1:
		return fabric.Address{}, fmt.Errorf("%.64q names several nodes; give the whole name or the LID of one: %s", name, list(found))
	case !found[0].LID.Assigned():
		return fabric.Address{}, fmt.Errorf("%.64q has no LID: it has left the fabric, or no subnet manager has given it one", name)
	}
	return found[0], nil
}

func list(addresses []fabric.Address) string {
	var items []string
	for _, a := range addresses[:min(len(addresses), mostListed)] {
		item := `"` + safetext.Terminal(a.Name) + `"`
		if a.Port != 0 {
			item += fmt.Sprintf(" port %d", a.Port)
		}
		if a.LID.Assigned() {
			items = append(items, fmt.Sprintf("%s (LID %d)", item, a.LID))
		} else {
			items = append(items, item+" (no LID)")
		}
	}
	if len(addresses) > mostListed {
		items = append(items, fmt.Sprintf("and %d more", len(addresses)-mostListed))
	}
	return strings.Join(items, ", ")
}
