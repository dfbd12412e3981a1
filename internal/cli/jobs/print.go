package jobs

import (
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"pmdaib/internal/cli/rows"
	"pmdaib/internal/finding"
	"pmdaib/internal/job"
)

const (
	// MostShown is how many jobs the text gives, unless all are asked for.
	MostShown = 1000
	// wholeEnough allows for the second to which Slurm rounds its times.
	wholeEnough = 0.99
	// widestList keeps one scattered job from widening every line.
	widestList = 40
)

// state tells a job whose last sweeps are still to come from one whose totals are final.
func state(r *job.Record) string {
	switch {
	case r.Running():
		return "running"
	case !r.Final:
		return "ending"
	}
	return "ended"
}

func stall(r *job.Record) rows.Value {
	share, known := r.Stall()
	return rows.Percent(100 * share).When(known)
}

// coverage is rounded down, so that 100 means all.
func coverage(r *job.Record) rows.Value { return rows.Percent(math.Floor(1000*r.Coverage()+1e-6) / 10) }

// Rows yields the jobs with exact values, for JSON and CSV.
func (l *List) Rows() iter.Seq[rows.Row] {
	return func(yield func(rows.Row) bool) {
		for _, r := range l.Jobs {
			var row rows.Row
			row.Add("id", rows.Text(r.ID))
			row.Add("user", rows.Text(r.User))
			row.Add("name", rows.Text(r.Name))
			row.Add("partition", rows.Text(r.Partition))
			row.Add("state", rows.Text(state(r)))
			row.Add("start", rows.Time(r.Start))
			row.Add("end", rows.Time(r.End).When(!r.Running()))
			row.Add("end_estimated", rows.Bool(r.Vanished))
			row.Add("nodes", rows.Text(r.Nodes))
			row.Add("in_bytes", rows.Number(r.InBytes).When(r.Counted > 0))
			row.Add("out_bytes", rows.Number(r.OutBytes).When(r.Counted > 0))
			row.Add("stall_percent", stall(r))
			row.Add("counted_percent", coverage(r))
			row.Add("shared", rows.Bool(r.Shared != ""))
			row.Add("shared_nodes", rows.Text(r.Shared))
			row.Add("unseen_nodes", rows.Text(r.Unseen))
			if !yield(row) {
				return
			}
		}
	}
}

// WriteText prints a line for each job, and then what its remarks mean.
func (l *List) WriteText(w io.Writer, now time.Time) error {
	var document rows.Document
	table := document.Table("jobs", "job", "user", "state", "start", "time", "nodes", "in", "out", "stall", "name", "remarks")
	var explanations []string
	for _, r := range l.Jobs {
		var said []string
		for _, remark := range remarks {
			if text := remark.of(r); text != "" {
				said = append(said, text)
				if !slices.Contains(explanations, remark.explanation) {
					explanations = append(explanations, remark.explanation)
				}
			}
		}
		end := r.End
		if r.Running() {
			end = now
		}
		table.Add(
			rows.Text(r.ID), rows.Text(r.User), rows.Text(state(r)), rows.Time(r.Start),
			rows.Text(finding.Span(max(0, end.Sub(r.Start)).Truncate(time.Second))), rows.Text(shorten(r.Nodes)),
			size(r.InBytes).When(r.Counted > 0), size(r.OutBytes).When(r.Counted > 0), stall(r), rows.Text(shorten(r.Name)),
			rows.Text(strings.Join(said, "; ")).When(len(said) > 0),
		)
	}
	for _, note := range slices.Concat(explanations, l.Notes) {
		document.Note("%s", note)
	}
	return document.WriteText(w)
}

// remarks holds each thing that can be amiss with a job's totals. of returns "" if it is not.
var remarks = []struct {
	of          func(*job.Record) string
	explanation string
}{
	{
		func(r *job.Record) string { return when(r.Shared != "", "shared "+shorten(r.Shared)) },
		"shared: these nodes had another job at the same time, so their ports' traffic is not one job's. Each job is given all of it.",
	}, {
		func(r *job.Record) string { return when(r.Unseen != "", "unseen "+shorten(r.Unseen)) },
		"unseen: the collector reads no adapter that bears the name of these nodes, so the totals lack them.",
	}, {
		func(r *job.Record) string {
			return when(r.Due > 0 && r.Coverage() < wholeEnough, "counted "+coverage(r).String())
		},
		"counted: the totals cover only this part of the time of the job's ports. The collector was not running or had no reading, or another tool cleared the counters.",
	}, {
		func(r *job.Record) string { return when(r.Vanished, "end estimated") },
		"end estimated: Slurm requeued or forgot the job, and gave no end.",
	},
}

func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

func shorten(text string) string {
	if letters := []rune(text); len(letters) > widestList {
		return string(letters[:widestList-3]) + "..."
	}
	return text
}

// size gives bytes in powers of 1,000, as link rates are.
func size(bytes uint64) rows.Value {
	value, unit := float64(bytes), 0
	for ; value >= 999.95; unit++ {
		value /= 1000
	}
	return rows.Text(fmt.Sprintf("%.*f %s", min(unit, 1), value, []string{"B", "kB", "MB", "GB", "TB", "PB", "EB"}[unit]))
}
