package pmda_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/pmda"
)

const pcpConf = "# PCP_VAR_DIR=/old\nPCP_VAR_DIR=/var/pcp\nPCP_AWK_PROG=\"awk -v a=b\"\nPCP_VERSION=7.0.10\n"

func clearEnvironment(t *testing.T) {
	for _, name := range []string{"PCP_CONF", "PCP_DIR", "PCP_VAR_DIR", "PCP_AWK_PROG", "PCP_VERSION"} {
		t.Setenv(name, "")
	}
}

func TestConfigReadsSettings(t *testing.T) {
	clearEnvironment(t)
	for _, text := range []string{
		strings.ReplaceAll(pcpConf, "\n", "  # checked\n"),
		pcpConf, strings.TrimSpace(pcpConf), "\ufeff" + strings.ReplaceAll(pcpConf, "\n", " \r\n\r\n\t"),
	} {
		t.Setenv("PCP_CONF", fileWith(t, text))
		config, err := pmda.LoadConfig()
		require.NoError(t, err)
		assert.Equal(t, "awk -v a=b", config.Get("PCP_AWK_PROG"))
		assert.Equal(t, "/var/pcp/config/pmda/91.1", config.CachePath(pmda.NewInDom(91, 1)))
		version, err := config.Version()
		require.NoError(t, err)
		assert.Equal(t, "7.0.10", version.String())
	}
}

func TestEnvironmentOverridesConfig(t *testing.T) {
	clearEnvironment(t)
	dir := t.TempDir()
	t.Setenv("PCP_DIR", dir)
	_, err := pmda.LoadConfig()
	require.ErrorIs(t, err, pmda.ErrNoPCP)
	require.ErrorContains(t, err, dir+"/etc/pcp.conf")

	require.NoError(t, os.Mkdir(filepath.Join(dir, "etc"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "etc/pcp.conf"), []byte(pcpConf), 0o644))
	t.Setenv("PCP_VERSION", "seven")
	config, err := pmda.LoadConfig()
	require.NoError(t, err)
	_, err = config.Version()
	require.ErrorContains(t, err, `"seven"`)

	t.Setenv("PCP_CONF", fileWith(t, "something else"))
	_, err = pmda.LoadConfig()
	assert.ErrorContains(t, err, "does not set PCP_VAR_DIR")
}

func TestVersionsCompareByNumber(t *testing.T) {
	for version, want := range map[pmda.Version]bool{
		{6, 3, 8}: false, {7, 0, 2}: false, {7, 0, 3}: true, {7, 0, 10}: true, {7, 1, 0}: true, {10, 0, 0}: true,
	} {
		assert.Equal(t, want, version.AtLeast(7, 0, 3), version)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(pcpConf)
	f.Add("A=\"\n='")
	f.Fuzz(func(t *testing.T, text string) {
		clearEnvironment(t)
		t.Setenv("PCP_CONF", fileWith(t, text+"\nPCP_VAR_DIR=/last\n"))
		config, err := pmda.LoadConfig()
		require.NoError(t, err)
		require.Equal(t, "/last", config.Get("PCP_VAR_DIR"))
	})
}
