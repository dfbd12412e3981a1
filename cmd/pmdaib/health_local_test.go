package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/finding"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
)

func TestLocalHealthGivesItsVerdictAsTheStatus(t *testing.T) {
	simulator, state := ibtest.Serve(t, sim.Small()).Name, filepath.Join(t.TempDir(), "state")
	run := func(args ...string) (status int, output string) {
		var out strings.Builder
		root := newRootCommand()
		root.SetOut(&out)
		root.SetArgs(append([]string{"health", "--local", "--ibsim", simulator, "--state", state, "--config", os.DevNull}, args...))
		exit := exitError{status: -1}
		if err := root.ExecuteContext(t.Context()); err == nil {
			exit.status = 0
		} else {
			errors.As(err, &exit)
		}
		return exit.status, out.String()
	}
	for args, want := range map[string]int{
		"--ports 1 --rate 4xHDR": 0, "--rate 400": 1, "--ports 2": 2, "--Ca mlx5_9": 3, "--Port 2": 3, "--rate fast": 3, "--ports many": 3,
	} {
		status, output := run(strings.Fields(args)...)
		assert.Equal(t, want, status, "%s: %s", args, output)
	}

	_, output := run("--json", "--rate", "400")
	var report finding.Report
	require.NoError(t, json.Unmarshal([]byte(output), &report))
	require.Len(t, report.Findings, 1)
	assert.Equal(t, finding.LinkDegraded, report.Findings[0].Kind)
}
