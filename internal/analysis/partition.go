package analysis

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// PartitionNames returns the names of a fabric's partitions, Default first.
func PartitionNames(tables snapshot.PKeys) []string {
	seen := map[uint16]bool{}
	for _, keys := range tables {
		for _, key := range keys {
			seen[key&^mad.FullMember] = true
		}
	}
	var names []string
	for _, key := range slices.Sorted(maps.Keys(seen)) {
		if key == mad.DefaultPartition {
			names = slices.Insert(names, 0, mad.PartitionName(key))
		} else {
			names = append(names, mad.PartitionName(key))
		}
	}
	return names
}

// FindPartition returns the P_Key of a partition, by its name or by the key itself.
func FindPartition(tables snapshot.PKeys, name string) (uint16, error) {
	key, err := strconv.ParseUint(name, 0, 16)
	if strings.EqualFold(name, mad.PartitionName(mad.DefaultPartition)) {
		key, err = mad.DefaultPartition, nil
	}
	key &^= mad.FullMember
	if names := PartitionNames(tables); err != nil || !slices.Contains(names, mad.PartitionName(uint16(key))) {
		return 0, fmt.Errorf("%w: %q; there are %s", ErrNoPartition, name, strings.Join(names, ", "))
	}
	return uint16(key), nil
}

// Partition returns a partition's end ports, and the switch ports that they are cabled to.
func (i *Image) Partition(tables snapshot.PKeys, key uint16) *Selection {
	s := i.newSelection(mad.PartitionName(key))
	for _, l := range i.links {
		for _, ends := range [...]link{l, {l.far, l.near}} {
			port, peer := i.ports.At(ends.near), i.ports.At(ends.far)
			if port == nil || port.IsSwitch() || !port.Live() {
				continue
			}
			switch keys, known := tables[port.Place()]; {
			case !known:
				s.Undecided++
			case slices.Contains(keys, key) || slices.Contains(keys, key|mad.FullMember):
				s.has[ends.near] = true
				s.has[ends.far] = s.has[ends.far] || peer != nil && peer.IsSwitch()
			}
		}
	}
	return s
}
