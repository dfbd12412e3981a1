package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
)

func TestOnlyANameMapThatWasAskedForStopsACommand(t *testing.T) {
	dir := t.TempDir()
	sound, damaged, absent := filepath.Join(dir, "sound"), filepath.Join(dir, "damaged"), filepath.Join(dir, "absent")
	require.NoError(t, os.WriteFile(sound, []byte("0x10 leaf\n"), 0o600))
	require.NoError(t, os.WriteFile(damaged, []byte("0x10 leaf\n<<<<<<< HEAD\n"), 0o600))
	for name, c := range map[string]struct {
		named, site  string
		want         fabric.Names
		warns, fails bool
	}{
		"the site's":             {site: sound, want: fabric.Names{0x10: "leaf"}},
		"a site without one":     {site: absent},
		"the site's is damaged":  {site: damaged, warns: true},
		"another in its place":   {named: sound, site: damaged, want: fabric.Names{0x10: "leaf"}},
		"the site's, by name":    {named: damaged, site: damaged, fails: true},
		"a named one is missing": {named: absent, site: sound, fails: true},
	} {
		warned := false
		nameMap := config.NameMap{Named: c.named, Site: c.site, Warn: func(string) { warned = true }}
		bySettings := func() (fabric.Names, error) { return nameMap.ApplyTo(&config.Config{NodeNameMap: c.site}).LoadNames() }
		for _, load := range []func() (fabric.Names, error){nameMap.Load, bySettings} {
			warned = false
			names, err := load()
			assert.Equal(t, c.want, names, name)
			assert.Equal(t, c.fails, err != nil, name)
			assert.Equal(t, c.warns, warned, name)
		}
	}
}
