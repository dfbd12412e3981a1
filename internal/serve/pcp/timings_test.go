package pcp

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/host"
	"pmdaib/internal/metrics"
	"pmdaib/pmda"
)

func TestOnlyTheLiveAgentWritesTimings(t *testing.T) {
	for name, test := range map[string]struct {
		private, simulated bool
		env                [2]string
		domain             uint32
		trial              bool
	}{
		"installed":                  {domain: metrics.DefaultDomain},
		"as pmcd's script starts it": {domain: metrics.DefaultDomain, env: [2]string{"PCP_TMP_DIR", "/pcp/tmp"}},
		"with its own pcp.conf":      {domain: metrics.DefaultDomain, private: true, simulated: true},
		"simulated":                  {domain: metrics.DefaultDomain, simulated: true, trial: true},
		"on a captured tree":         {domain: metrics.DefaultDomain, env: [2]string{host.RootVariable, "/capture"}, trial: true},
		"in other folders":           {domain: metrics.DefaultDomain, env: [2]string{"PCP_TMP_DIR", "/scratch"}, trial: true},
		"in another domain":          {domain: 200, trial: true},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			conf := filepath.Join(root, "etc", "pcp.conf")
			require.NoError(t, os.Mkdir(filepath.Dir(conf), 0o755))
			require.NoError(t, os.WriteFile(conf, []byte("PCP_VAR_DIR=/pcp\nPCP_TMP_DIR=/pcp/tmp\n"), 0o644))
			t.Setenv("PCP_DIR", root)
			t.Setenv("PCP_CONF", "")
			if test.private {
				t.Setenv("PCP_CONF", conf)
			}
			if test.env[0] != "" {
				t.Setenv(test.env[0], test.env[1])
			}
			pcp, err := pmda.LoadConfig()
			require.NoError(t, err)
			options := Options{Domain: test.domain, PCP: pcp}
			if test.simulated {
				options.Ibsim = "sim"
			}
			assert.Equal(t, test.trial, isTrial(options))
		})
	}
}
