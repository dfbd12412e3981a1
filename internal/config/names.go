package config

import (
	"errors"
	"io/fs"

	"pmdaib/internal/fabric"
)

// LoadNames reads the node name map. The default one need not exist.
func (c *Config) LoadNames() (fabric.Names, error) {
	if c.NodeNameMap == "" {
		return nil, nil
	}
	names, err := fabric.LoadNames(c.NodeNameMap)
	if errors.Is(err, fs.ErrNotExist) && c.NodeNameMap == DefaultNodeNameMap {
		return nil, nil
	}
	return names, err
}
