package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric/plan"
	"pmdaib/internal/testutil/testenv"
)

func TestDiscoverWritesAPlanAndChecksIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plan.csv")
	_, exit := discoverOffline(t, "--load-cache", mixedTopology(), "--write-plan", path)
	require.Zero(t, exit)
	args := []string{"--load-cache", mixedTopology(), "--plan", path}
	output, exit := discoverOffline(t, append(args, "--exit-code", "--json")...)
	assert.JSONEq(t, `{"mismatches": []}`, output)
	assert.Zero(t, exit)

	swapped := "From,From Port,To,To Port\n0x0002c9030000a100,2,0x0002c90300001100,1\n0x0002c9030000a100,1,0x0002c90300001200,1\n"
	require.NoError(t, os.WriteFile(path, []byte(swapped), 0o600))
	output, exit = discoverOffline(t, append(args, "--labels", testenv.Data("fabrics/mixed.db_csv"))...)
	assert.Regexp(t, `^swapped: .*\n(  .*\n){2}  Fix: Swap the plugs in .* port 1/1/1 and .* port 1/1/2\.\n$`, output)
	assert.Zero(t, exit)

	require.NoError(t, os.WriteFile(path, []byte(swapped+"0x0002c9030000a100,200,other,1\n"), 0o600))
	output, exit = discoverOffline(t, append(args, "--json")...)
	assert.Equal(t, statusDiagsFailed, exit.status)
	var parsed struct{ Mismatches []plan.Mismatch }
	require.NoError(t, json.Unmarshal([]byte(output), &parsed))
	assert.Len(t, parsed.Mismatches, 1)

	require.NoError(t, os.WriteFile(path, []byte("From,From Port,To,To Port\n0x0002c9030000a100,200,other,1\n"), 0o600))
	output, exit = discoverOffline(t, append(args, "--json")...)
	assert.Equal(t, statusDiagsFailed, exit.status)
	assert.Empty(t, output)

	require.NoError(t, os.WriteFile(path, []byte(swapped), 0o600))
	_, exit = discoverOffline(t, append(args, "--exit-code")...)
	assert.Equal(t, exitError{status: discoverDiffers}, exit)
}

func TestDiscoverRefusesPlanFlagsThatDoNotGoTogether(t *testing.T) {
	for _, args := range [][]string{
		{"--plan", "a", "--diff", "b"}, {"--plan", "a", "-p"}, {"--plan", "a", "b"}, {"--plan", ""}, {"--write-plan", ""}, {"--write-plan", "-", "--json"},
	} {
		_, exit := discoverOffline(t, append(args, "--load-cache", mixedTopology())...)
		assert.Equal(t, statusDiagsMisused, exit.status, args)
	}
}
