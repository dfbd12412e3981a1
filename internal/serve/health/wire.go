package health

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"pmdaib/internal/analysis"
	"pmdaib/internal/serve/fe"
	"pmdaib/mad"
)

// The queries, whose requests and replies are JSON. The report's comes before them.
const (
	healthAttribute = fe.FirstVendorAttribute + 1 + iota
	muteAttribute
)

// maxQuestion leaves room for the frame's header.
const maxQuestion = fe.MaxRequestSize - 1<<10

var errNotRoot = errors.New("only root, on the collector itself, can change the mutes")

// Offer has a server answer for the watchers of its fabrics.
func Offer(server *fe.Server, watcherOf func(*fe.Fabric) *Watcher, all func() []*Watcher) {
	// One at a time, as each takes memory in step with the findings.
	var turn sync.Mutex
	server.Handle(healthAttribute, handler(&turn, func(_ context.Context, asked *fe.Fabric, question Question) (*Answer, error) {
		w := watcherOf(asked)
		if w == nil {
			return nil, fmt.Errorf("%w: the config is being changed; try again", analysis.ErrNotReady)
		}
		return w.Answer(question)
	}))
	server.Handle(muteAttribute, handler(&turn, func(ctx context.Context, _ *fe.Fabric, request MuteRequest) (MuteReply, error) {
		if len(request.Targets) > 0 && !fe.FromRoot(ctx) {
			return MuteReply{}, errNotRoot
		}
		return Mute(all(), request)
	}))
}

func handler[Request, Reply any](turn *sync.Mutex, answer func(context.Context, *fe.Fabric, Request) (Reply, error)) fe.Handler {
	return func(ctx context.Context, asked *fe.Fabric, payload []byte) ([]byte, error) {
		var request Request
		if err := json.Unmarshal(payload, &request); err != nil {
			return nil, fmt.Errorf("%w: %w", analysis.ErrInvalid, err)
		}
		turn.Lock()
		defer turn.Unlock()
		reply, err := answer(ctx, asked, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(reply)
	}
}

// Ask puts a question about the fabric that a client is directed to.
func Ask(ctx context.Context, client *fe.Client, question Question) (*Answer, error) {
	answer, err := exchange[Answer](ctx, client, healthAttribute, question)
	if err == nil && slices.Contains(answer.Findings, nil) {
		return nil, errors.New("the collector's answer is malformed")
	}
	return answer, err
}

// AskToMute sends a request about the mutes.
func AskToMute(ctx context.Context, client *fe.Client, request MuteRequest) (*MuteReply, error) {
	return exchange[MuteReply](ctx, client, muteAttribute, request)
}

func exchange[Reply, Request any](ctx context.Context, client *fe.Client, attribute mad.Attribute, request Request) (*Reply, error) {
	payload, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	if len(payload) > maxQuestion {
		return nil, fmt.Errorf("the request is longer than %d bytes; fold the names into a hostlist", maxQuestion)
	}
	payload, err = client.Vendor(ctx, attribute, payload)
	if _, refused := errors.AsType[*fe.Refusal](err); refused && (!client.Native() || errors.Is(err, mad.StatusUnsupportedAttribute)) {
		return nil, errors.New("that server has no findings: it is an earlier release, or no pmdaib collector")
	}
	if err != nil {
		return nil, err
	}
	reply := new(Reply)
	return reply, json.Unmarshal(payload, reply)
}
