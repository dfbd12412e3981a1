package health

import (
	"context"
	"errors"
	"slices"

	"pmdaib/internal/serve/fe"
)

// The queries. The report's attribute comes before theirs.
var (
	healthQuery = fe.Question[Question, Answer]{Attribute: fe.FirstVendorAttribute + 1, Subject: "findings"}
	muteQuery   = fe.Question[MuteRequest, MuteReply]{Attribute: fe.FirstVendorAttribute + 2, Subject: "findings"}
)

var errNotRoot = errors.New("only root, on the collector itself, can change the mutes")

// Offer has a server answer for the watchers of its fabrics.
func Offer(server *fe.Server, watcherOf func(*fe.Fabric) *Watcher, all func() []*Watcher) {
	healthQuery.Offer(server, func(_ context.Context, asked *fe.Fabric, question Question) (*Answer, error) {
		w := watcherOf(asked)
		if w == nil {
			return nil, fe.ErrReloading
		}
		return w.Answer(question)
	})
	cablesQuery.Offer(server, func(_ context.Context, asked *fe.Fabric, question CablesQuestion) (*CablesAnswer, error) {
		w := watcherOf(asked)
		if w == nil {
			return nil, fe.ErrReloading
		}
		return w.Cables(question)
	})
	muteQuery.Offer(server, func(ctx context.Context, _ *fe.Fabric, request MuteRequest) (*MuteReply, error) {
		if len(request.Targets) > 0 && !fe.FromRoot(ctx) {
			return nil, errNotRoot
		}
		reply, err := Mute(all(), request)
		return &reply, err
	})
}

// Ask puts a question about the fabric that a client is directed to.
func Ask(ctx context.Context, client *fe.Client, question Question) (*Answer, error) {
	answer, err := healthQuery.Ask(ctx, client, question)
	if err == nil && slices.Contains(answer.Findings, nil) {
		return nil, fe.ErrMalformed
	}
	return answer, err
}

// AskToMute sends a request about the mutes.
func AskToMute(ctx context.Context, client *fe.Client, request MuteRequest) (*MuteReply, error) {
	return muteQuery.Ask(ctx, client, request)
}
