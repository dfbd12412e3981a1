package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

// The test builds version.go in a repository of its own, whose tags it can set.
func TestVersionComesFromTheMakefileOrElseFromGo(t *testing.T) {
	testenv.Slow(t)
	dir, program := t.TempDir(), filepath.Join(t.TempDir(), "program")
	source, err := os.ReadFile("version.go")
	require.NoError(t, err)
	for name, text := range map[string]string{
		"version.go": string(source),
		"main.go":    "package main\n\nfunc main() { println(programVersion()) }\n",
		"go.mod":     "module pmdaib\n\ngo 1.24\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	run := func(tool string, args ...string) string {
		command := exec.Command(testenv.Tool(t, tool), args...)
		command.Dir = dir
		command.Env = append(os.Environ(), "GOFLAGS=", "GOWORK=off", "GIT_CONFIG_GLOBAL="+os.DevNull)
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return strings.TrimSpace(string(output))
	}
	built := func(flag string) string {
		run("go", "build", flag, "-o", program)
		return run(program)
	}

	run("git", "init")
	run("git", "add", ".")
	run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Start")
	assert.Regexp(t, `^0\.0\.0-\d{14}-`+run("git", "rev-parse", "HEAD")[:12]+"$", built("-buildvcs=true"))
	run("git", "tag", "v1.2.0")
	assert.Equal(t, "1.2.0", built("-buildvcs=true"))
	assert.Equal(t, "1.2.0+5.gabc1234", built("-ldflags=-X main.version=1.2.0+5.gabc1234"))
	assert.Equal(t, "devel", built("-buildvcs=false"))
}

func TestEachCommandShowsTheVersion(t *testing.T) {
	original := version
	t.Cleanup(func() { version = original })
	version = "1.2.0"
	for _, line := range []string{"--version", "perfquery -V"} {
		output, err := execute(line)
		require.NoError(t, err, line)
		assert.Contains(t, output, " 1.2.0", line)
	}
}
