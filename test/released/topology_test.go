package released_test

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
)

func TestSavedTopologiesLoadWhole(t *testing.T) {
	testenv.Slow(t)
	date := regexp.MustCompile(`generated on .*`)
	want := date.ReplaceAllString(contents(t, sample("small.topo")), "")
	for _, name := range []string{"small.topo", "small.cache"} {
		discover := exec.CommandContext(t.Context(), ibtest.Binary(t),
			"discover", "--full", "--exit-code", "--node-name-map", "/dev/null", "--load-cache", sample(name))
		report, err := discover.CombinedOutput()
		require.NoError(t, err, "%s:\n%s", name, report)
		assert.Equal(t, want, date.ReplaceAllString(string(report), ""), name)
	}
}
