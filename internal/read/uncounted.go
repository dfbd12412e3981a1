package read

import (
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/pace"
	"pmdaib/mad"
)

// lastCountingTrial is the longest wait between two trials.
const lastCountingTrial = time.Hour

// uncounted is the state of a local port whose link is up, but whose own counter
// queries fail. It is not silent, since others are reached through it. Each such
// query may raise a trap, so it gets only a trial, ever more rarely.
type uncounted struct {
	trial pace.Backoff // failed for as long as this lasts
	cause error
	// onProbation keeps the wait from a trial that was answered until a whole visit
	// succeeds, since a port may answer that one query and no other.
	onProbation pace.Backoff
}

func (p *poller) stopCounting(cause error) {
	if !p.uncounted.onProbation.Failed() {
		p.log.Warn("the local port answers no counter query, so its counters come from sysfs; `pmdaib check` says why", zap.Error(cause))
	}
	p.uncounted = uncounted{trial: p.uncounted.onProbation, cause: cause}
	p.uncounted.trial.Fail(firstRetry, lastCountingTrial)
	p.local.forgetCapabilities()
	p.local.schedule()
}

// tryCounting sends the local port one counter query, if that is due.
func (p *poller) tryCounting() {
	if !p.uncounted.trial.Due() || p.uplink == nil {
		return
	}
	postpone(&p.uncounted.trial, firstRetry, lastCountingTrial)
	request := mad.PortCounters.Get(p.subnet.lid, p.uplink.Port)
	request.To = p.local.guid
	if p.subnet.up && p.answers(p.uplink, request) {
		p.uncounted = uncounted{onProbation: p.uncounted.trial}
	}
}

// counted follows a visit that has read the local port's counters.
func (p *poller) counted() {
	if p.uncounted.onProbation.Failed() {
		p.log.Info("the local port answers counter queries again")
		p.uncounted.onProbation.Reset()
	}
}

// hasten brings the next trial forward, after a change that may have ended the trouble.
func (u *uncounted) hasten() {
	if u.trial.Failed() {
		u.trial.Fail(firstRetry, firstRetry)
	}
}
