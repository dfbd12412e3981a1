package main

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/cli/manual"
	"pmdaib/internal/testutil/testenv"
)

func TestManShowsEveryCommandAndFlag(t *testing.T) {
	root := newRootCommand()
	var warnings bytes.Buffer
	man := exec.Command(testenv.Tool(t, "man"), "--warnings", "--local-file", "-")
	man.Env = append(os.Environ(), "MANWIDTH=200", "LC_ALL=C.UTF-8")
	man.Stdin, man.Stderr = strings.NewReader(manual.Page(root)), &warnings
	output, err := man.Output()
	require.NoError(t, err)
	assert.Empty(t, warnings.String())

	page := string(output)
	assert.Contains(t, page, "clear = none|ports|auto|all")
	for _, command := range append(root.Commands(), root) {
		if command.Hidden {
			continue
		}
		assert.Contains(t, page, command.CommandPath())
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			assert.True(t, flag.Hidden || strings.Contains(page, "--"+flag.Name), flag.Name)
		})
	}
}
