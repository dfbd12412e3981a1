package config

import (
	"cmp"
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

// NameMap is the node name map of a command. The zero value gives no names.
type NameMap struct {
	// Named is the file that the user has asked for, and Site the one to take otherwise.
	Named, Site string
	// Warn is told of a site's file that cannot be used.
	Warn func(message string)
}

// Load fails only for a map that the user has named. Somebody else's mistake
// in the site's must not keep a command from saying what is wrong with the fabric.
func (m NameMap) Load() (fabric.Names, error) {
	if m.Named != "" {
		return fabric.LoadNames(m.Named)
	}
	names, _ := m.loadSite()
	return names, nil
}

func (m NameMap) loadSite() (_ fabric.Names, usable bool) {
	names, err := fabric.LoadNames(m.Site)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		m.Warn(err.Error() + "; nodes go by their own descriptions instead")
	}
	return names, err == nil
}

// ApplyTo has some settings take the map, on the same terms as Load.
func (m NameMap) ApplyTo(settings *Config) *Config {
	settings.NodeNameMap = cmp.Or(m.Named, settings.NodeNameMap)
	if m.Named == "" && settings.NodeNameMap == m.Site {
		if _, usable := m.loadSite(); !usable {
			settings.NodeNameMap = ""
		}
	}
	return settings
}
