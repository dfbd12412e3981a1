package metrics

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/analysis/ledger"
	"pmdaib/internal/text/safetext"
	"pmdaib/pmda"
)

// maxListedJobs bounds the instances, of which each costs every archive and scraper.
const maxListedJobs = 10_000

// jobList is the jobs as one request sees them.
type jobList struct {
	// board is nil unless jobs are followed.
	board   *ledger.Board
	current bool
	// listed holds the instances, out of so many running jobs.
	listed  []*ledger.Entry
	running int
}

// jobInstance is the job's own number, so that nothing is stored and nothing piles up.
func jobInstance(e *ledger.Entry) int32 { return int32(e.Number & math.MaxInt32) }

// jobs prefers the oldest, which keep their instances while short ones come and go.
func (v *View) jobs() *jobList {
	if v.jobList != nil {
		return v.jobList
	}
	l := &jobList{}
	v.jobList = l
	l.board, l.current = v.source.Jobs()
	if !l.current {
		return l
	}
	taken := map[int32]bool{}
	for _, e := range slices.Backward(l.board.Jobs) {
		if !e.Running() {
			continue
		}
		l.running++
		if len(l.listed) < maxListedJobs && !taken[jobInstance(e)] {
			l.listed, taken[jobInstance(e)] = append(l.listed, e), true
		}
	}
	return l
}

func jobDomains() []instanceDomain {
	return []instanceDomain{{
		serial: jobInDom,
		help:   "Running jobs\nEach is named by its ID, and then its user. There are none unless the config has jobs = slurm, and at most 10000, the oldest.",
		list: func(v *View, list *pmda.InstanceList) {
			for _, e := range v.jobs().listed {
				list.Add(jobInstance(e), strings.TrimSpace(e.ID+" "+safetext.Label(e.User)))
			}
		},
		// Prometheus has a label of its own called job.
		labels: func(v *View, labels *pmda.Labels) {
			for _, e := range v.jobs().listed {
				labels.Begin(jobInstance(e))
				labels.Add("job_id", e.ID)
				labels.Add("job_name", safetext.Label(e.Name))
				labels.Add("partition", safetext.Label(e.Partition))
				labels.Add("user", safetext.Label(e.User))
			}
		},
	}}
}

func jobMetrics() []metric {
	// None is discrete, which would make a job outlast its end when an archive is replayed.
	row := func(leaf string, item uint32, k kind, help string, get func(*ledger.Entry) value) metric {
		return metric{
			name: "job." + leaf, id: metricID{jobCluster, item}, kind: k, inDom: jobInDom, help: help,
			emit: func(f *fetch) {
				selection := f.selection(jobInDom)
				for _, e := range f.jobs().listed {
					f.add(jobInstance(e), get(e).when(selection.Has(jobInstance(e))))
				}
			},
		}
	}
	whole := func(leaf string, item uint32, k kind, help string, get func(*jobList) value) metric {
		return metric{
			name: "job." + leaf, id: metricID{jobCluster, item}, kind: k, inDom: singular, help: help,
			emit: func(f *fetch) { f.add(pmda.NoInstance, get(f.jobs())) },
		}
	}
	const newest = "\nIt covers the newest sweep, and has no value until one lies wholly within the job."
	byteRate := instant(speed.Uint64Type, speed.ByteUnit.Time(speed.SecondUnit, -1))
	return []metric{
		row("in.byte_rate", 0, byteRate, "Data that the ports of the job's nodes received"+newest,
			func(e *ledger.Entry) value { return number(uint64(e.InRate)).when(e.Measured > 0) }),
		row("out.byte_rate", 1, byteRate, "Data that the ports of the job's nodes sent"+newest,
			func(e *ledger.Entry) value { return number(uint64(e.OutRate)).when(e.Measured > 0) }),
		row("stall.mean", 2, percentKind, "Percentage of the time that the ports of the job's nodes waited to send, on average"+newest,
			func(e *ledger.Entry) value { return fraction(100 * e.Stall).when(e.Judged > 0) }),
		row("stall.max", 3, percentKind, "Percentage of the time that the job's most stalled port waited to send"+newest,
			func(e *ledger.Entry) value { return fraction(100 * e.WorstStall).when(e.Judged > 0) }),
		row("findings", 4, gaugeKind, "Open findings on the job's nodes, and on the links among them\nMuted ones do not count. pmdaib health --job shows them.",
			func(e *ledger.Entry) value { return number(e.Findings).when(e.FindingsKnown) }),
		row("nodes", 5, gaugeKind, "Nodes that the job has",
			func(e *ledger.Entry) value { return number(len(e.Hosts)) }),
		row("shared_nodes", 6, gaugeKind, "Nodes of the job that have had another job at the same time\nTheir ports' traffic counts for each of those jobs.",
			func(e *ledger.Entry) value { return number(e.SharedHosts) }),
		row("ports", 7, gaugeKind, "Ports of the job's nodes that are up, and that this collector reads",
			func(e *ledger.Entry) value { return number(e.Ports) }),
		row("unanswered", 8, gaugeKind, "Those of the job's ports that its rates lack",
			func(e *ledger.Entry) value { return number(e.Ports - e.Measured) }),
		row("nodelist", 9, instant(speed.StringType, nil), "The job's nodes, as a Slurm hostlist",
			func(e *ledger.Entry) value { return text(e.Nodes) }),
		whole("running", 20, gaugeKind, "Running jobs, listed or not\nIt has no value once Slurm has given no list for three minutes.",
			func(l *jobList) value { return number(l.running).when(l.current) }),
		whole("list_age", 21, secondsKind, "Time since Slurm last listed the jobs", func(l *jobList) value {
			if l.board == nil || l.board.ListedAt.IsZero() {
				return noValue
			}
			return fraction(time.Since(l.board.ListedAt).Seconds())
		}),
	}
}
