package check

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
)

func TestMain(m *testing.M) {
	// No test may depend on this machine's PCP, or reach its pmcd.
	if err := os.Setenv("PCP_PMCDCONF_PATH", os.DevNull); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// result is what a check printed.
type result struct {
	t        *testing.T
	text     string
	problems int
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func runCheck(t *testing.T, options Options) result {
	t.Helper()
	var out strings.Builder
	problems, err := Run(t.Context(), options, &out)
	require.NoError(t, err)
	t.Log("\n" + out.String())
	assert.Equal(t, problems, strings.Count(out.String(), "  PROBLEM "))
	return result{t, out.String(), problems}
}

// onFabric checks a config at the fabric's origin, and that nothing was set.
func onFabric(t *testing.T, f *sim.Fabric, config string) result {
	t.Helper()
	r := runCheck(t, Options{Ibsim: ibtest.Serve(t, f).Name, ConfigPath: writeFile(t, config)})
	assert.Zero(t, f.Stats().Sets)
	return r
}

// expect takes the number of problems, and patterns that each match within a line.
func (r result) expect(problems int, patterns ...string) {
	r.t.Helper()
	assert.Equal(r.t, problems, r.problems)
	for _, pattern := range patterns {
		assert.True(r.t, regexp.MustCompile("(?m)"+pattern).MatchString(r.text), "no line matches %s", pattern)
	}
	if problems > 0 {
		assert.Contains(r.t, r.text, "Fix: ")
	}
}

func portLines(ports ...*sim.Port) string {
	var lines strings.Builder
	for _, p := range ports {
		fmt.Fprintf(&lines, "%s-%d %v %d via ibsim0:1\n", p.Node.Name(), p.Number, p.GUID, p.Number)
	}
	return lines.String()
}
