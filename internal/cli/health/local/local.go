// Package local is `pmdaib health --local`: it judges this host's own links,
// with no agent, for a scheduler that drains the node on any finding.
//
// The same check runs on every node at once, so only a fault of the host or of
// its cables is a finding. Whatever else is in the way is a note.
package local

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/internal/finding"
	"pmdaib/internal/pace"
	"pmdaib/internal/read"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// defaultDeadline is under the 10 s that a site commonly gives one check of NHC.
const defaultDeadline = 8 * time.Second

// Options say what to expect of the host, and how to reach its ports.
type Options struct {
	// Ports is how many ports must have a link. With 0, all that have had one must.
	Ports uint
	// Gbps is the lowest good rate. With 0, it is what both ends have enabled.
	Gbps float64
	// Forget accepts the host as it is now.
	Forget bool

	// ConfigPath is "" for the agent's config.
	ConfigPath string
	Agent      Agent
	// StateFolder is "" for the caller's default.
	StateFolder string

	Ibsim string
	// Device and Port narrow the check, unless they are zero.
	Device string
	Port   uint8
	// MKey and KeyFiles replace the config's, unless they are zero.
	MKey      mad.Key
	KeyFiles  config.PortKeyFiles
	PKeyIndex *uint16
	// Timeout is the longest wait for one reply.
	Timeout time.Duration

	// Tests replace the rest.
	deadline time.Duration
	now      func() time.Time
	pause    func(context.Context, time.Duration)
	bootID   func() string
	open     func(*attach.Source, *host.Port) (*attach.Conn, error)
}

// checker is one run.
type checker struct {
	Options
	config *config.Config
	// configIsSound is false if a setting may have been lost with a bad line.
	configIsSound bool
	state         *state
	report        *finding.Report
	// clearedElsewhere holds the agent's clears of the ports of other nodes that it watches.
	clearedElsewhere map[read.Address]store.Cleared
}

// Check returns by its deadline, even if a driver or a disk hangs.
func Check(ctx context.Context, options Options) *finding.Report {
	options.fillIn()
	ctx, cancel := context.WithTimeoutCause(ctx, options.deadline, fmt.Errorf("the check did not end within %v", options.deadline))
	defer cancel()
	done := make(chan *finding.Report, 1)
	go func() {
		c := newChecker(options)
		c.run(ctx)
		done <- c.finish()
	}()
	select {
	case report := <-done:
		return report
	case <-ctx.Done():
		// Nothing can interrupt a hung system call, so the goroutine ends with the process.
		c := newChecker(options)
		c.blind(context.Cause(ctx).Error(), "See dmesg for a hung driver or disk.")
		return c.finish()
	}
}

func (o *Options) fillIn() {
	o.deadline = cmp.Or(o.deadline, defaultDeadline)
	if o.now == nil {
		o.now = time.Now
	}
	if o.pause == nil {
		o.pause = func(ctx context.Context, wait time.Duration) { pace.Sleep(ctx, wait) }
	}
	if o.bootID == nil {
		o.bootID = store.ThisBoot // Where the kernel does not say, the counters still show most reboots.
	}
	if o.open == nil {
		o.open = (*attach.Source).Open
	}
}

func newChecker(options Options) *checker {
	return &checker{Options: options, report: &finding.Report{Scope: "this host", At: options.now()}}
}

func (c *checker) run(ctx context.Context) {
	// The waits end early, which leaves time to judge what sysfs alone can tell.
	waiting, cancel := context.WithTimeout(ctx, c.deadline*5/8)
	defer cancel()
	c.loadConfig(waiting)
	file := c.openState(waiting)
	defer file.close()
	c.settleSettings()

	seen, err := c.survey(waiting)
	if err != nil {
		c.blind(err.Error(), "Run `pmdaib check`.")
		return
	}
	defer seen.close()
	// Another run may have had the lock since this one began.
	c.report.At = c.now()
	links := c.recall(seen.found)

	// Counts are believed only once they are saved. Otherwise every later run
	// would find the same errors new, and the node would never come back.
	before := c.state.holds()
	for _, l := range links {
		c.count(l)
	}
	if err := file.save(c.state); err != nil {
		c.note("Errors between checks are not judged, since this one cannot be remembered: %v.", err)
		c.state.restore(before)
		for _, l := range those(links, (*link).up) {
			l.undated = slices.ContainsFunc(l.seen.readings[:], c.hasErrors)
		}
	}
	if c.lookAgain(waiting, seen, links) {
		_ = file.save(c.state) // What a second look finds is new, whether or not it is remembered.
	}
	c.judge(links)
}

func (c *checker) finish() *finding.Report {
	slices.SortFunc(c.report.Findings, finding.WorstFirst)
	c.report.Verdict = finding.Judge(c.report.Findings)
	return c.report
}

func (c *checker) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(c.report.Notes, text) {
		c.report.Notes = append(c.report.Notes, text)
	}
}
