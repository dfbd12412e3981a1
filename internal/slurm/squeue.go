// Package slurm learns Slurm's jobs from squeue, and writes its topology.conf.
package slurm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"pmdaib/internal/job"
	"pmdaib/internal/program"
	"pmdaib/internal/text/hostlist"
	"pmdaib/internal/text/safetext"
)

const (
	// timeout outlasts Slurm's own of 10 s, whose message says more.
	timeout = 20 * time.Second
	// maxOutput has room for half a million jobs, most of which would be pending.
	maxOutput = 64 << 20
	// maxPlacements bounds the sum of the nodes of all jobs.
	maxPlacements = 1 << 20
	// maxText is how many bytes of a name are kept.
	maxText = 128
)

// The columns, in the order of formatLetters.
const (
	numberColumn = iota
	idColumn
	stateColumn
	startColumn
	endColumn
	nodesColumn
	userColumn
	partitionColumn
	nameColumn
	columns

	formatLetters = "AiTSeNuPj"
)

// A job in any other state has its nodes, even if it is suspended.
var (
	unstartedStates = strings.Fields("PENDING CONFIGURING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT REVOKED")
	endedStates     = strings.Fields("COMPLETING STAGE_OUT COMPLETED CANCELLED FAILED TIMEOUT NODE_FAIL PREEMPTED BOOT_FAIL DEADLINE OUT_OF_MEMORY")
)

// Jobs returns those that run, and those that have ended and that Slurm still
// remembers, which by default it does for five minutes.
func Jobs(ctx context.Context) ([]job.Job, error) {
	path, err := exec.LookPath("squeue")
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("there is no squeue on the agent's PATH, which is %q", os.Getenv("PATH"))
	}
	if err != nil {
		return nil, err
	}
	// squeue prints a job's name as it is, line breaks and all. Only a separator
	// that its user cannot know keeps a name from passing for another job.
	separator := "|" + rand.Text()[:8] + "|"
	output, err := program.Call{
		Path: path, Args: []string{"-h", "-a", "-t", "all", "-o", format(separator)}, Env: environment(), Timeout: timeout, MaxOutput: maxOutput,
	}.Output(ctx)
	var jobs []job.Job
	if err == nil {
		jobs, err = parse(string(output), separator)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return jobs, nil
}

// format has a separator around every column.
func format(separator string) string {
	return separator + "%" + strings.Join(strings.Split(formatLetters, ""), separator+"%") + separator
}

// environment lacks the variables that would make squeue leave jobs out, or list another cluster's.
func environment() []string {
	inherited := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "SQUEUE_") || strings.HasPrefix(setting, "SLURM_CLUSTERS=")
	})
	return append(inherited, "SLURM_TIME_FORMAT=%s")
}

// parse takes all of the list or none, since a job that is missing from it is taken to have ended.
func parse(output, separator string) (jobs []job.Job, err error) {
	if !strings.Contains(output, separator) && strings.TrimSpace(output) != "" {
		return nil, fmt.Errorf("its output is not in the format that was asked for: %.64q", output)
	}
	var row [columns]string
	// Whatever stands between two rows, such as a banner, is at column -1.
	column, placements := -2, 0
	for field := range strings.SplitSeq(output, separator) {
		column++
		if column < 0 {
			continue
		}
		if column < columns {
			row[column] = strings.TrimSpace(field)
			continue
		}
		column = -1
		listed, nodes, err := parseRow(&row)
		if err != nil {
			return nil, fmt.Errorf("job %.32q: %w", row[idColumn], err)
		}
		if nodes > 0 {
			jobs, placements = append(jobs, listed), placements+nodes
		}
		if placements > maxPlacements {
			return nil, fmt.Errorf("the jobs have too many nodes: the limit is %d in all", maxPlacements)
		}
	}
	if column != -1 {
		return nil, errors.New("its output is cut short")
	}
	return jobs, nil
}

// parseRow counts no nodes for a job that has not started.
func parseRow(row *[columns]string) (listed job.Job, nodes int, err error) {
	state := row[stateColumn]
	start, started := parseTime(row[startColumn])
	// A job that is being requeued is COMPLETING, and has lost its times.
	if slices.Contains(unstartedStates, state) || row[nodesColumn] == "" || !started && slices.Contains(endedStates, state) {
		return listed, 0, nil
	}
	if !started {
		return listed, 0, fmt.Errorf("its start is %.32q", row[startColumn])
	}
	number, err := strconv.ParseUint(row[numberColumn], 10, 32)
	if err != nil {
		return listed, 0, fmt.Errorf("its number is %.32q", row[numberColumn])
	}
	hosts, err := hostlist.Expand(row[nodesColumn])
	if err != nil {
		return listed, 0, err
	}
	listed = job.Job{
		ID: keep(row[idColumn]), Number: uint32(number), User: keep(row[userColumn]), Name: keep(row[nameColumn]), Partition: keep(row[partitionColumn]),
		Nodes: strings.Clone(row[nodesColumn]), Start: start, Completing: state == "COMPLETING",
	}
	if listed.ID == "" || strings.Trim(listed.ID, "0123456789_+") != "" {
		listed.ID = strconv.FormatUint(number, 10)
	}
	if slices.Contains(endedStates, state) {
		end, ended := parseTime(row[endColumn])
		if !ended || end.Before(start) {
			return job.Job{}, 0, nil
		}
		listed.End = end
	}
	return listed, len(hosts), nil
}

// parseTime also takes Slurm's usual form, since a site's wrapper may set a format of its own.
func parseTime(text string) (at time.Time, known bool) {
	if seconds, err := strconv.ParseUint(text, 10, 33); err == nil {
		return time.Unix(int64(seconds), 0), seconds > 0
	}
	at, err := time.ParseInLocation("2006-01-02T15:04:05", text, time.Local)
	return at, err == nil && at.Unix() > 0
}

// keep returns a harmless copy, which does not hold the whole output in memory.
func keep(text string) string {
	return strings.Clone(safetext.Terminal(text[:min(len(text), maxText)]))
}
