package diagnose

import (
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

const (
	// opening is how long the collector's port may take to open at the start.
	opening = time.Second
	// lastingGap lets a node that seemed keyed pass its first trial, or the SA show what it hides.
	lastingGap = 90 * time.Second
	// A sweep is overdue after so many intervals, and a slack.
	missedSweeps, sweepSlack = 3, time.Minute
)

const checkAdvice = "Run `pmdaib check` on the collector."

func sightBlindness(l *look) {
	for _, trouble := range slices.Concat(l.Problems, l.Troubles) {
		l.sightBlind(fmt.Sprintf("agent/%08x", crc32.ChecksumIEEE([]byte(trouble))), 0, func() finding.Finding {
			return finding.Finding{Severity: finding.Warning, Text: "The collector does without something: " + safetext.Terminal(trouble) + ".", Advice: checkAdvice}
		})
	}
	if l.Trouble != "" {
		l.sightUnreachable()
	}
	if l.watching {
		l.sightOverdueSweep()
		l.sightGaps()
		l.sightFullCounters()
	}
}

func (l *look) sightBlind(what string, patience time.Duration, describe func() finding.Finding) {
	l.sight(finding.Blind, fmt.Sprintf("%s/%s", finding.Blind, what), patience, describe)
}

func (l *look) sightUnreachable() {
	l.sightBlind("unreachable", opening, func() finding.Finding {
		f := finding.Finding{
			Severity: finding.Critical, Text: fmt.Sprintf("The fabric cannot be seen from %v: %s.", l.Via, safetext.Terminal(l.Trouble)),
			Advice: "Nothing new can be found until this is mended. Check that port's cable and its switch. " + checkAdvice,
		}
		if l.topology != nil && l.portAt(l.topology.Origin.Place()) != nil {
			f.Ends = l.linkAt(l.portAt(l.topology.Origin.Place()))
		}
		return f
	})
}

func (l *look) sightOverdueSweep() {
	last := l.LastSweep()
	if last == nil {
		last = l.Recent[0]
	}
	if allowed := missedSweeps*max(l.Config.Sweep, 2*last.Duration) + sweepSlack; time.Since(last.Start) > allowed {
		l.sightBlind("stale", 0, func() finding.Finding {
			return finding.Finding{
				Severity: finding.Critical, Text: "The collector's sweeps have stalled.", Advice: "See its log. " + checkAdvice,
				Evidence: []finding.Figure{figure("seconds", allowed.Seconds(), "none has ended for over %s", finding.Span(allowed))},
			}
		})
	}
}

var gapAdvice = map[fabric.Cause]string{
	fabric.Unread:        "The node answers only now and then. Check its console.",
	fabric.Avoided:       "The node behind wants an M_Key, and the subnet manager does not show it either. Give the key in the config.",
	fabric.TooFar:        "Run a collector nearer to that part of the fabric.",
	fabric.DuplicateGUID: "Two devices have one GUID. Give one of them its own.",
	fabric.Nonsense:      "The node behind gives impossible answers. Restart it, or update its firmware.",
	fabric.Hidden:        "The subnet manager has not found what is behind that port. Its log should say why.",
}

// sightGaps leaves silence to the findings of its own kind.
func (l *look) sightGaps() {
	for _, gap := range l.topology.Gaps {
		if gapAdvice[gap.Cause] == "" || !l.Config.Share.Owns(gap.Port.Node.GUID) {
			continue
		}
		l.sightBlind(gap.Port.Place().String(), lastingGap, func() finding.Finding {
			end := finding.EndOf(gap.Port, l.Discovery.Names)
			return finding.Finding{
				Severity: finding.Warning, Ends: []finding.End{end}, Text: fmt.Sprintf("Discovery cannot see past %v.", end), Advice: gapAdvice[gap.Cause],
				Evidence: []finding.Figure{figure("gaps", 1, "%s", gap.Describe(l.Discovery.Names))},
			}
		})
	}
}

// sightFullCounters waits for two sweeps, since by default a full counter is cleared after the first.
func (l *look) sightFullCounters() {
	full := l.tracker.counts.full
	if full.ports == 0 {
		return
	}
	l.sightBlind("saturated", 2*l.Config.Sweep+time.Second, func() finding.Finding {
		f := finding.Finding{
			Severity: finding.Warning, Text: "Some error counters are full, and can show no new errors.",
			Evidence: []finding.Figure{figure("ports", full.ports, "ports with a full counter: %s", commas(full.ports))},
			Advice:   "Clear them with `pmdaib perfquery -R`, or leave that to a collector with `clear = auto`.",
		}
		for _, example := range full.examples {
			f.Evidence = append(f.Evidence, figure("full", 1, "%v at %v", example.counter, example.end))
		}
		return f
	})
}

// fullCounters is what the last sweep has shown of them.
type fullCounters struct {
	ports    int
	examples []fullCounter
}

type fullCounter struct {
	end     finding.End
	counter mad.Counter
}

func (f *fullCounters) add(end func() finding.End, counters mad.CounterSet) {
	const mostNamed = 5
	f.ports++
	for counter := range counters.All() {
		if len(f.examples) < mostNamed {
			f.examples = append(f.examples, fullCounter{end(), counter})
		}
	}
}
