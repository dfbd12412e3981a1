package pmda_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/pcp/pmcd"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
)

// These tests use the package from another module, set up as the docs say.

func readSource(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(), name))
	require.NoError(t, err)
	return string(text)
}

// buildInAnotherModule returns the program that a main.go builds.
func buildInAnotherModule(t *testing.T, source string) string {
	t.Helper()
	testenv.Slow(t)
	lines := regexp.MustCompile(`(?m)^(require|replace) pmdaib .*$`).FindAllString(readSource(t, "docs/pmda-library.md"), -1)
	require.Len(t, lines, 2)

	parent := t.TempDir()
	dir := filepath.Join(parent, "agent")
	require.NoError(t, os.Symlink(testenv.Root(), filepath.Join(parent, "pmdaib")))
	require.NoError(t, os.Mkdir(dir, 0o755))
	for name, text := range map[string]string{
		"main.go": source,
		"go.mod":  "module example.com/agent\n\ngo 1.26.0\n\n" + strings.Join(lines, "\n") + "\n",
		// With our sums and -mod=mod, the build does the work of `go mod tidy` without a network.
		"go.sum": readSource(t, "go.sum"),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	build := exec.Command("go", "build", "-mod=mod", "-buildvcs=false", "-o", "agent")
	build.Dir = dir
	build.Env = append(os.Environ(), "GOWORK=off")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return filepath.Join(dir, "agent")
}

func TestTheExampleIsAWholeAgent(t *testing.T) {
	asProgram := strings.NewReplacer("package pmda_test", "package main", "func Example()", "func main()")
	program := buildInAnotherModule(t, asProgram.Replace(readSource(t, "pmda/example_agent_test.go")))
	p := pcptest.Start(t, pmcd.Agent{
		Name: "example", Domain: 251, Symbol: "EXAMPLE", PMNS: "example {\n\tfetches 251:0:0\n}\n", Command: []string{program},
	})
	for _, want := range []string{"1", "2"} {
		assert.Equal(t, pcptest.Metrics{"example.fetches": {"": want}}, p.Info("example"))
	}
	assert.Contains(t, p.Run("pminfo", "-t", "example"), "[Fetches since the agent started]")
}

// importer prints its environment and, given an argument, makes an MMV file.
const importer = `package main

import (
	"fmt"
	"os"

	"github.com/performancecopilot/speed/v4"

	_ "pmdaib/mad"
	_ "pmdaib/pmda"
	_ "pmdaib/umad"
)

func main() {
	fmt.Print(os.Environ())
	if len(os.Args) > 1 {
		client, err := speed.NewPCPClient(os.Args[1])
		if err != nil {
			panic(err)
		}
		client.MustStart()
	}
}
`

func TestImportingThePackageGoesUnnoticed(t *testing.T) {
	program := buildInAnotherModule(t, importer)
	run := func(t *testing.T, env []string, args ...string) {
		var stdout, stderr bytes.Buffer
		command := exec.Command(program, args...)
		command.Env, command.Stdout, command.Stderr = env, &stdout, &stderr
		assert.NoError(t, command.Run(), env)
		assert.Empty(t, stderr.String(), env)
		assert.Equal(t, "["+strings.Join(env, " ")+"]", stdout.String())
	}

	t.Run("without PCP", func(t *testing.T) {
		absent := filepath.Join(t.TempDir(), "absent")
		for _, env := range [][]string{{}, {"PCP_DIR=" + absent}, {"PCP_CONF=" + absent}, {"PCP_DIR="}, {"PCP_CONF="}} {
			run(t, env)
		}
	})
	t.Run("speed still reads pcp.conf", func(t *testing.T) {
		dir := t.TempDir()
		conf := filepath.Join(dir, "etc", "pcp.conf")
		require.NoError(t, os.Mkdir(filepath.Dir(conf), 0o755))
		require.NoError(t, os.WriteFile(conf, []byte("PCP_TMP_DIR=/scratch\n"), 0o644))
		run(t, []string{"PCP_DIR=" + dir, "TMPDIR=" + t.TempDir()}, "mine")
		assert.FileExists(t, filepath.Join(dir, "scratch", "mmv", "mine"))
	})
}
