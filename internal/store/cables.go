package store

import (
	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
)

// cablesFile has room for a month of every port of the largest fabric.
var cablesFile = list[finding.CableRecord]{header: "pmdaib cables 1\n", most: 2 * fabric.MaxPorts, mostBytes: 2 << 30}

// CablesBeside returns the path of the cables' records that go with a history of findings, or "" for "".
func CablesBeside(history string) string {
	if history == "" {
		return ""
	}
	return history + ".cables"
}

// SaveCables replaces a file of cables' records.
func SaveCables(path string, records []finding.CableRecord) error {
	return cablesFile.save(path, each(records))
}

// LoadCables is like [LoadLinks].
func LoadCables(path string) ([]finding.CableRecord, error) { return cablesFile.load(path) }
