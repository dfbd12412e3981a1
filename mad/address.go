package mad

import (
	"fmt"
	"strconv"
	"strings"
)

// GUID identifies a node, a port or a chassis for life. 0 means none.
type GUID uint64

// String returns 0x and 16 hexadecimal digits.
func (g GUID) String() string { return fmt.Sprintf("0x%016x", uint64(g)) }

// Colons returns the notation of sysfs, such as 0002:c903:0001:0203.
func (g GUID) Colons() string {
	return fmt.Sprintf("%04x:%04x:%04x:%04x", uint16(g>>48), uint16(g>>32), uint16(g>>16), uint16(g))
}

// ParseGUID reads a hexadecimal GUID, with or without 0x or colons.
func ParseGUID(text string) (GUID, error) {
	digits := strings.TrimPrefix(strings.ToLower(text), "0x")
	if strings.Contains(digits, ":") {
		digits = strings.ReplaceAll(digits, ":", "")
		if len(digits) != 16 {
			return 0, fmt.Errorf("%q is not a GUID: with colons it needs all 16 digits", text)
		}
	}
	value, err := strconv.ParseUint(digits, 16, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a GUID: expected up to 16 hexadecimal digits", text)
	}
	return GUID(value), nil
}

// MarshalText keeps a GUID exact in JSON, whose readers round large numbers.
func (g GUID) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText is [ParseGUID].
func (g *GUID) UnmarshalText(text []byte) (err error) {
	*g, err = ParseGUID(string(text))
	return err
}

// LID is an address that the subnet manager hands out, and may take back.
type LID uint16

// PermissiveLID addresses whichever port a directed route leads to.
const PermissiveLID LID = 0xFFFF

// Assigned reports whether l is the unicast address of some port.
func (l LID) Assigned() bool { return l != 0 && l < 0xC000 }

// Route is a directed route: one byte a hop, the port to leave by. The empty
// route is the local node, and the first hop must be the local port's number.
type Route string

// MaxHops is the longest directed route.
const MaxHops = 63

// Then returns the route extended through a port of the node at its end.
func (r Route) Then(port uint8) Route { return r + Route([]byte{port}) }

// String returns the notation of infiniband-diags, such as 0,1,17.
func (r Route) String() string {
	text := []byte{'0'}
	for _, port := range []byte(r) {
		text = strconv.AppendUint(append(text, ','), uint64(port), 10)
	}
	return string(text)
}

// Key is a management key. It prints as a placeholder under every verb, so
// that it cannot reach a log by accident.
type Key uint64

// Format implements [fmt.Formatter].
func (Key) Format(state fmt.State, _ rune) { _, _ = state.Write([]byte("(hidden)")) }

// MarshalText hides the key from structured logs too.
func (k Key) MarshalText() ([]byte, error) { return fmt.Append(nil, k), nil }
