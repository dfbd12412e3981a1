package jobs

import (
	"context"
	"errors"
	"slices"

	"pmdaib/internal/serve/fe"
	"pmdaib/internal/serve/health"
)

var (
	jobsQuery   = fe.Question[Question, Answer]{Attribute: fe.FirstVendorAttribute + 0x10, Subject: "jobs"}
	healthQuery = fe.Question[HealthQuestion, health.Answer]{Attribute: fe.FirstVendorAttribute + 0x11, Subject: "jobs"}
)

var (
	errOff        = errors.New("the collector follows no jobs; its config needs the line `jobs = slurm`")
	errUnanswered = errors.New("Slurm has yet to answer the collector") //nolint:staticcheck // It is a name.
)

// Offer has a server answer for a tracker, which is nil while no jobs are followed.
func Offer(server *fe.Server, tracker func() *Tracker, watcherOf func(*fe.Fabric) *health.Watcher) {
	jobsQuery.Offer(server, func(ctx context.Context, _ *fe.Fabric, question Question) (*Answer, error) {
		t := tracker()
		if t == nil {
			return nil, errOff
		}
		return t.Answer(ctx, question)
	})
	healthQuery.Offer(server, func(ctx context.Context, asked *fe.Fabric, question HealthQuestion) (*health.Answer, error) {
		t, w := tracker(), watcherOf(asked)
		switch {
		case t == nil:
			return nil, errOff
		case w == nil:
			return nil, fe.ErrReloading
		}
		return t.Health(ctx, w, question)
	})
}

// Ask puts a question about the jobs on all of a collector's fabrics.
func Ask(ctx context.Context, client *fe.Client, question Question) (*Answer, error) {
	answer, err := jobsQuery.Ask(ctx, client, question)
	if err == nil && slices.Contains(answer.Jobs, nil) {
		return nil, fe.ErrMalformed
	}
	return answer, err
}

// AskHealth puts a question about a job, on the fabric that a client is directed to.
func AskHealth(ctx context.Context, client *fe.Client, question HealthQuestion) (*health.Answer, error) {
	answer, err := healthQuery.Ask(ctx, client, question)
	if err == nil && slices.Contains(answer.Findings, nil) {
		return nil, fe.ErrMalformed
	}
	return answer, err
}
