package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

func mixedTopology() string {
	return testenv.Data("fabrics/mixed.topo")
}

// editedTopology saves the mixed topology with some text replaced.
func editedTopology(t *testing.T, oldNew ...string) string {
	t.Helper()
	text, err := os.ReadFile(mixedTopology())
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "edited.topo")
	require.NoError(t, os.WriteFile(path, []byte(strings.NewReplacer(oldNew...).Replace(string(text))), 0o600))
	return path
}

// discoverOffline runs the command in this process.
func discoverOffline(t *testing.T, args ...string) (output string, exit exitError) {
	t.Helper()
	var out bytes.Buffer
	root := newRootCommand()
	root.SetOut(&out)
	root.SetArgs(append([]string{"discover"}, args...))
	if err := root.Execute(); err != nil {
		require.True(t, errors.As(err, &exit), err)
	}
	return out.String(), exit
}

func TestDiscoverComparesTwoFiles(t *testing.T) {
	narrowed := editedTopology(t, "2xHDR", "1xHDR")

	output, exit := discoverOffline(t, "--diff", mixedTopology(), "--load-cache", mixedTopology(), "--exit-code")
	assert.Empty(t, output)
	assert.Zero(t, exit)

	output, exit = discoverOffline(t, "--diff", mixedTopology(), "--load-cache", narrowed)
	assert.Contains(t, output, "> [2]\t\"H-0002c90300001200\"[1](2c90300001201) \t\t# \" node2 mlx5_0 \" lid 16 1xHDR\n")
	assert.Zero(t, exit)

	output, exit = discoverOffline(t, "--diff", mixedTopology(), "--load-cache", narrowed, "--exit-code", "--json")
	assert.Equal(t, exitError{status: 1}, exit)
	var parsed struct {
		Differences []struct{ Kind, Node string }
	}
	require.NoError(t, json.Unmarshal([]byte(output), &parsed))
	assert.Equal(t, []struct{ Kind, Node string }{{"width_changed", "0x0002c9030000a100"}}, parsed.Differences)
}

func TestDiscoverTakesADashForStandardOutput(t *testing.T) {
	file := mixedTopology()
	t.Chdir(t.TempDir())
	output, exit := discoverOffline(t, "--load-cache", file, "-S", "-")
	assert.Zero(t, exit)
	assert.Contains(t, output, "Switch")
	assert.NoFileExists(t, "-")
}

func TestDiscoverRefusesMisuse(t *testing.T) {
	file := mixedTopology()
	for want, args := range map[string][]string{
		"choose one of":       {"-p", "--diff", file},
		"give the newer":      {"--diff", file, "newer.topo"},
		"needs --diff":        {"--diffcheck", "lid"},
		`unknown check "lids`: {"--diff", file, "--diffcheck", "sw,lids"},
		"at least 1":          {"-o", "0"},
		"needs a file name":   {"--diff", ""},
		"unknown flag":        {"--bogus"},
	} {
		_, exit := discoverOffline(t, args...)
		assert.Equal(t, statusDiagsMisused, exit.status, args)
		assert.ErrorContains(t, exit.cause, want)
	}
}

func TestDiscoverKeepsGoodFilesWhenItsInputIsBad(t *testing.T) {
	dir := t.TempDir()
	cache, report := filepath.Join(dir, "cache"), filepath.Join(dir, "report")
	_, exit := discoverOffline(t, "--load-cache", mixedTopology(), "--cache", cache, report)
	require.Zero(t, exit)

	broken := editedTopology(t, `Rt	2 "R-0002c9030000b100"`, `Rt	2 "R-00`)
	_, exit = discoverOffline(t, "--load-cache", broken, "--cache", cache, report)
	assert.Equal(t, statusDiagsFailed, exit.status)
	assert.Regexp(t, `edited\.topo:\d+: `, exit.Error())

	output, exit := discoverOffline(t, "--diff", cache, "--load-cache", report, "--diffcheck", "port,lid,nodedesc", "--exit-code")
	assert.Empty(t, output)
	assert.Zero(t, exit)
}
