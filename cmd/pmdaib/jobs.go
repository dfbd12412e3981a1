package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"pmdaib/internal/cli/jobs"
	"pmdaib/internal/cli/rows"
	"pmdaib/internal/text/hostlist"
)

// recentJobs is how far back the list goes, unless jobs or a period are named.
const recentJobs = 24 * time.Hour

type jobsFlags struct {
	collectorFlags
	user           string
	nodes          nodesFlag
	period         periodFlags
	json, csv, all bool
}

func newJobsCommand() *cobra.Command {
	var j jobsFlags
	command := &cobra.Command{
		Use:   "jobs [ID...] [--user NAME] [--nodes HOSTLIST] [--since TIME] [--until TIME]",
		Short: "List Slurm's jobs with their traffic",
		Long: `List the jobs that run and those that have ended, each with all that its nodes
sent and received meanwhile. Without an ID or a TIME, the list goes back one day.
The jobs come from this host's collector, or from those that -h names as a
hostlist. Its config needs the line "jobs = slurm".`,
		Example: `  pmdaib jobs
  pmdaib jobs 4242 --json
  pmdaib jobs --nodes gpu003 --since 02:10 --until 03:00`,
		RunE: j.run,
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVarP(&j.user, "user", "u", "", "only the jobs of the user with this `name`")
	j.nodes.addTo(flags, "only the jobs that had any of these hosts")
	j.period.addTo(flags, "the jobs that ran")
	flags.BoolVar(&j.all, "all", false, fmt.Sprintf("show more than the newest %d jobs, as JSON and CSV do", jobs.MostShown))
	flags.BoolVar(&j.json, "json", false, "print JSON")
	flags.BoolVar(&j.csv, "csv", false, "print CSV")
	j.addTo(command)
	_ = flags.MarkHidden("fabric") // The flag exists, and is refused.
	command.MarkFlagsMutuallyExclusive("json", "csv")
	return command
}

func (j *jobsFlags) question(ids []string) (question jobs.Question, err error) {
	nodes, err := j.nodes.words()
	question = jobs.Question{IDs: hostlist.Split(strings.Join(ids, ",")), User: j.user, Nodes: strings.Join(nodes, ",")}
	switch {
	case err != nil:
		return question, err
	case strings.ContainsAny(question.Nodes, `*?:"'`): // It would match no job, and say nothing.
		return question, errors.New("--nodes: a job has only the names of its hosts, so give a hostlist without patterns, selectors or ports")
	case len(ids) > 0 && len(question.IDs) == 0:
		return question, errors.New("the ID of a job is empty")
	}
	if !j.json && !j.csv && !j.all {
		question.Most = jobs.MostShown
	}
	question.Since, question.Until, err = j.period.parse()
	if question.Since.IsZero() && len(ids) == 0 {
		question.Since = time.Now().Add(-recentJobs)
	}
	return question, err
}

func (j *jobsFlags) run(command *cobra.Command, ids []string) error {
	if err := refuse(command, "does not apply: a job's totals are over all fabrics", "fabric"); err != nil {
		return err
	}
	question, err := j.question(ids)
	if err != nil {
		return err
	}
	targets, err := j.targets()
	if err != nil {
		return err
	}
	ctx, cancel := j.limit(command.Context())
	defer cancel()
	list, err := jobs.Gather(ctx, targets, question)
	if err != nil {
		return err
	}
	if !j.json && !j.csv {
		return list.WriteText(command.OutOrStdout(), time.Now())
	}
	for _, note := range list.Notes {
		warner(command)(note)
	}
	if j.csv {
		return rows.WriteCSV(command.OutOrStdout(), list.Rows())
	}
	return rows.WriteJSON(command.OutOrStdout(), list.Rows())
}
