package config

import (
	"fmt"
	"strconv"
	"strings"

	"pmdaib/mad"
)

// MaxShares is the most collectors that can share a fabric.
const MaxShares = 1024

// Share is one collector's part of a fabric: number Index, counted from 1, of
// Count. The zero value is the whole fabric.
type Share struct {
	Index, Count int
}

func (s Share) String() string { return fmt.Sprintf("%d/%d", s.Index, s.Count) }

// Owns reports whether this collector reads the node with that node GUID.
//
// Collectors of different versions must agree without talking, so this
// function can never change. It is Lamping and Veach's jump hash, in integers:
// adding a collector moves nodes only to the new one.
func (s Share) Owns(node mad.GUID) bool {
	if s.Count <= 1 {
		return true
	}
	// GUIDs come in regular runs; SplitMix64's finaliser breaks them up.
	key := uint64(node)
	key = (key ^ key>>30) * 0xbf58476d1ce4e5b9
	key = (key ^ key>>27) * 0x94d049bb133111eb
	key ^= key >> 31

	var owner uint64
	for next := uint64(0); next < uint64(s.Count); {
		owner = next
		key = key*2862933555777941757 + 1
		next = (owner + 1) << 31 / (key>>33 + 1)
	}
	return int(owner)+1 == s.Index
}

func parseShare(text string) (Share, error) {
	k, n, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(strings.TrimSpace(k))
	count, countErr := strconv.Atoi(strings.TrimSpace(n))
	if indexErr != nil || countErr != nil || index < 1 || index > count || count > MaxShares {
		return Share{}, fmt.Errorf("%.64q: want K/N, with K from 1 to N and N at most %d", text, MaxShares)
	}
	return Share{Index: index, Count: count}, nil
}
