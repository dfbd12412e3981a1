package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/job"
	"pmdaib/internal/text/hostlist"
	"pmdaib/internal/text/safetext"
)

const separator = "|AB23CD45|"

// output returns what squeue prints for some rows, whose columns are given with semicolons.
func output(rows ...string) (text string) {
	for _, row := range rows {
		text += separator + strings.Join(strings.SplitN(row, ";", columns), separator) + separator + "\n"
	}
	return text
}

const plainRow = "7;7;RUNNING;1800000000;1800003600;gpu[01-02];ada;all;train"

func TestOnlyJobsThatHaveStartedAreListed(t *testing.T) {
	start, end := time.Unix(1800000000, 0), time.Unix(1800000060, 0)
	jobs, err := parse(output(
		plainRow,
		"8;5_3;SUSPENDED;1800000000;NONE;gpu03;bo;all;x",
		"9;9+1;TIMEOUT;1800000000;1800000060;gpu04;bo;all;x",
		"10;10;COMPLETING;1800000000;1800000060;gpu05;bo;all;x",
		"11;11_[1-99];PENDING;1800009000;N/A;;bo;all;x",
		"12;12;CANCELLED;1800000000;1800000000;;bo;all;cancelled in the queue",
		"13;13;CONFIGURING;1800000000;1800000060;gpu06;bo;all;its start will change",
		"14;14;COMPLETING;N/A;N/A;gpu07;bo;all;being requeued",
		"15;15;A_LATER_STATE;"+start.Format("2006-01-02T15:04:05")+";Unknown;gpu08;bo;all;x",
	), separator)
	require.NoError(t, err)
	other := func(id string, number uint32, nodes string, end time.Time) job.Job {
		return job.Job{ID: id, Number: number, User: "bo", Name: "x", Partition: "all", Nodes: nodes, Start: start, End: end, Completing: id == "10"}
	}
	assert.Equal(t, []job.Job{
		{ID: "7", Number: 7, User: "ada", Name: "train", Partition: "all", Nodes: "gpu[01-02]", Start: start},
		other("5_3", 8, "gpu03", time.Time{}), other("9+1", 9, "gpu04", end), other("10", 10, "gpu05", end), other("15", 15, "gpu08", time.Time{}),
	}, jobs)
}

func TestAWrappersBannerAndLineEndsChangeNothing(t *testing.T) {
	want, err := parse(output(plainRow, plainRow), separator)
	require.NoError(t, err)
	got, err := parse("Maintenance on Monday\r\n\r\n"+strings.ReplaceAll(output(plainRow, plainRow), "\n", " \r\n")+"2 jobs", separator)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	none, err := parse("\n", separator)
	require.NoError(t, err)
	assert.Empty(t, none)
}

func TestANameStaysText(t *testing.T) {
	jobs, err := parse(output(plainRow+"\n|8|8|RUNNING|\x1b[2J"+strings.Repeat("x", 2000)), separator)
	require.NoError(t, err)
	require.Len(t, jobs, 1)
	assert.Equal(t, ("train |8|8|RUNNING|?[2J" + strings.Repeat("x", maxText))[:maxText], jobs[0].Name)
}

func TestAFaultyListIsRefusedWhole(t *testing.T) {
	huge := fmt.Sprintf("7;7;RUNNING;1;2;n[1-%d];ada;all;x", hostlist.MaxHosts)
	for text, want := range map[string]string{
		"JOBID PARTITION NAME\n7 all train\n":                      "not in the format",
		strings.TrimSuffix(output(plainRow), "ain"+separator+"\n"): "cut short",
		output(plainRow, "x;8;RUNNING;1;2;n1;ada;all;x"):           `job "8": its number is "x"`,
		output("8;8;RUNNING;Ystday 10:00;2;n1;ada;all;x"):          `its start is "Ystday 10:00"`,
		output("8;8;RUNNING;1;2;n[1;ada;all;x"):                    "brackets",
	} {
		jobs, err := parse(text, separator)
		require.ErrorContains(t, err, want)
		assert.Empty(t, jobs)
	}
	if !testing.Short() {
		_, err := parse(output(huge, huge, huge, huge, huge), separator)
		require.ErrorContains(t, err, "too many nodes")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(output(plainRow, "9;9+1;TIMEOUT;1800000000;1800000060;gpu04;bo;all;x"))
	f.Fuzz(func(t *testing.T, text string) {
		jobs, _ := parse(text, separator)
		for _, j := range jobs {
			words := j.ID + j.User + j.Name + j.Partition
			assert.Equal(t, safetext.Terminal(words), words)
			assert.NotContains(t, j.ID, " ")
			assert.True(t, j.Running() || !j.End.Before(j.Start))
		}
	})
}

// standIn makes a script the only squeue on the PATH.
func standIn(t *testing.T, script string) (path string) {
	path = filepath.Join(t.TempDir(), "squeue")
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700))
	t.Setenv("PATH", filepath.Dir(path))
	return path
}

func TestSqueueGetsNoVariableThatHidesJobs(t *testing.T) {
	standIn(t, `echo "$* $SLURM_TIME_FORMAT $SLURM_CONF [$SQUEUE_USERS$SLURM_CLUSTERS]" >&2; exit 1`)
	for name, value := range map[string]string{"SQUEUE_USERS": "bo", "SLURM_CLUSTERS": "far", "SLURM_TIME_FORMAT": "relative", "SLURM_CONF": "site.conf"} {
		t.Setenv(name, value)
	}
	_, first := Jobs(t.Context())
	require.Error(t, first)
	assert.Regexp(t, `squeue: exit status 1: "-h -a -t all -o \|\w{8}\|%A\S+ %s site.conf \[\]"$`, first.Error())
	_, second := Jobs(t.Context())
	assert.NotEqual(t, first.Error(), second.Error(), "the separator is new each time")
}

func TestASqueueThatOthersCouldChangeIsNotRun(t *testing.T) {
	path := standIn(t, `: >"$0.ran"`)
	require.NoError(t, os.Chmod(filepath.Dir(path), 0o777))
	_, err := Jobs(t.Context())
	require.ErrorContains(t, err, "users other than root can write to")

	require.NoError(t, os.Chmod(filepath.Dir(path), 0o700))
	t.Chdir(filepath.Dir(path))
	t.Setenv("PATH", ".")
	_, err = Jobs(t.Context())
	require.ErrorContains(t, err, "relative to current directory")
	assert.NoFileExists(t, path+".ran")

	t.Setenv("PATH", t.TempDir())
	_, err = Jobs(t.Context())
	require.ErrorContains(t, err, "there is no squeue on the agent's PATH")
}
