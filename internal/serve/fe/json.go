package fe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"pmdaib/internal/analysis"
	"pmdaib/mad"
)

// maxQuestion leaves room for the frame's header.
const maxQuestion = MaxRequestSize - 1<<10

var (
	// ErrReloading answers a question about a fabric that is leaving the config.
	ErrReloading = fmt.Errorf("%w: the config is being changed; try again", analysis.ErrNotReady)
	// ErrMalformed is for a reply that is JSON, and yet none that a collector would give.
	ErrMalformed = errors.New("the collector's answer is malformed")
)

// Question is a vendor attribute whose request and reply are JSON.
type Question[Request, Reply any] struct {
	Attribute mad.Attribute
	// Subject is what a server that lacks the attribute has none of, such as "findings".
	Subject string
}

// Offer has a server answer the question. It answers one at a time, as each
// takes memory in step with its reply.
func (q Question[Request, Reply]) Offer(server *Server, answer func(context.Context, *Fabric, Request) (*Reply, error)) {
	var turn sync.Mutex
	server.Handle(q.Attribute, func(ctx context.Context, asked *Fabric, payload []byte) ([]byte, error) {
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
	})
}

// Ask puts the question about the fabric that a client is directed to.
func (q Question[Request, Reply]) Ask(ctx context.Context, client *Client, request Request) (*Reply, error) {
	payload, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	if len(payload) > maxQuestion {
		return nil, fmt.Errorf("the request is longer than %d bytes; fold the names into a hostlist", maxQuestion)
	}
	payload, err = client.Vendor(ctx, q.Attribute, payload)
	if _, refused := errors.AsType[*Refusal](err); refused && (!client.Native() || errors.Is(err, mad.StatusUnsupportedAttribute)) {
		return nil, fmt.Errorf("that server has no %s: it is an earlier release, or no pmdaib collector", q.Subject)
	}
	if err != nil {
		return nil, err
	}
	reply := new(Reply)
	return reply, json.Unmarshal(payload, reply)
}
