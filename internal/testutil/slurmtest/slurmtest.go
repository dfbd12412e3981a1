// Package slurmtest stands in for Slurm, where a test needs only its list of jobs.
package slurmtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/job"
)

// script prints the file beside it, with the separator of whatever format it is given.
const script = `#!/bin/sh
for format; do :; done
sed "s/\x1f/${format%%\%*}/g" "$0.list"
`

// Squeue is a script that lists the jobs that it has been given.
type Squeue struct {
	t    testing.TB
	path string
}

// NewSqueue writes the script.
func NewSqueue(t testing.TB, jobs ...job.Job) Squeue {
	s := Squeue{t, filepath.Join(t.TempDir(), "squeue")}
	require.NoError(t, os.WriteFile(s.path, []byte(script), 0o700))
	s.List(jobs...)
	return s
}

// Env returns the variable that has an agent find the script first.
func (s Squeue) Env() string { return "PATH=" + filepath.Dir(s.path) + ":" + os.Getenv("PATH") }

// List replaces the jobs.
func (s Squeue) List(jobs ...job.Job) {
	var rows strings.Builder
	for _, j := range jobs {
		state, end := "RUNNING", "NONE"
		if !j.Running() {
			state, end = "COMPLETED", fmt.Sprint(j.End.Unix())
		}
		columns := []string{"", fmt.Sprint(j.Number), j.ID, state, fmt.Sprint(j.Start.Unix()), end, j.Nodes, j.User, j.Partition, j.Name, "\n"}
		rows.WriteString(strings.Join(columns, "\x1f"))
	}
	require.NoError(s.t, os.WriteFile(s.path+".new", []byte(rows.String()), 0o600))
	require.NoError(s.t, os.Rename(s.path+".new", s.path+".list"))
}
