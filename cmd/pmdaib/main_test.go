package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// execute runs a command line in this process.
func execute(line string) (string, error) {
	var out bytes.Buffer
	root := newRootCommand(strings.Fields(line)...)
	root.SetOut(&out)
	root.SetArgs(strings.Fields(line))
	err := root.Execute()
	return out.String(), err
}

func TestAStrayWordIsExplained(t *testing.T) {
	for line, want := range map[string]string{
		"discovr":                     "did you mean discover?",
		"xyzzy":                       `unknown command "xyzzy"; --help`,
		"check site.conf":             `"site.conf" needs a flag before it`,
		"report out.html":             `"out.html" needs a flag before it`,
		"query groupList":             `"groupList" needs a flag before it`,
		"query -o freezeImage -b 1 2": `"2" needs a flag before it`,
		"query -o freezeImage 0xg":    `--imgNum: "0xg"`,
	} {
		_, err := execute(line)
		assert.ErrorContains(t, err, want, line)
	}
}

func TestHelpHasTheStockAgentsLetterAndTheUsualOne(t *testing.T) {
	for _, flag := range []string{"-?", "-h", "--help"} {
		output, err := execute(flag)
		require.NoError(t, err, flag)
		assert.Contains(t, output, "--write-config", flag)
	}
}

func TestPerfqueryNamesNoDeviceAsTheRealToolDoes(t *testing.T) {
	t.Setenv("IB_STATSPATH", t.TempDir())
	output, err := execute("perfquery -P 2")
	require.Error(t, err)
	assert.Equal(t, "perfquery: iberror: failed: Failed to open '(null)' port '2'\n", output)
}
