package sa

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"

	"pmdaib/mad"
)

// GID is a subnet prefix and a port GUID, or the name of a multicast group.
type GID [16]byte

const gidBits = 128

// NewGID returns the GID of a port in a subnet.
func NewGID(prefix uint64, port mad.GUID) GID {
	var gid GID
	binary.BigEndian.PutUint64(gid[:], prefix)
	binary.BigEndian.PutUint64(gid[8:], uint64(port))
	return gid
}

// parseGID reads IPv6 notation, or Omni-Path's 0xPREFIX:0xGUID.
func parseGID(text string) (GID, error) {
	if address, err := netip.ParseAddr(text); err == nil && address.Is6() && address.Zone() == "" {
		return address.As16(), nil
	}
	if halves := strings.Split(text, ":"); len(halves) == 2 {
		prefix, prefixErr := mad.ParseGUID(halves[0])
		port, portErr := mad.ParseGUID(halves[1])
		if prefixErr == nil && portErr == nil {
			return NewGID(uint64(prefix), port), nil
		}
	}
	return GID{}, fmt.Errorf("%q is not a GID, such as fe80::2:c903:1:203 or 0xfe80000000000000:0x0002c90300010203", text)
}

// String returns IPv6 notation.
func (g GID) String() string { return netip.AddrFrom16(g).String() }

// Prefix returns the subnet's half.
func (g GID) Prefix() uint64 { return binary.BigEndian.Uint64(g[:]) }

// GUID returns the lower half.
func (g GID) GUID() mad.GUID { return mad.GUID(binary.BigEndian.Uint64(g[8:])) }

func (g GID) isZero() bool { return g == GID{} }
