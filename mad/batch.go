package mad

import (
	"context"
	"slices"
)

// Callback receives the outcome of a request. The reply is never nil, and is
// valid only during the call.
type Callback func(reply *Reply, err error)

// Batch is a set of requests that travel together, within the client's limits.
//
// Nothing is sent before Wait, and callbacks run one at a time and only during
// Wait, so they share the caller's variables without a lock. A callback may add
// to its batch. It holds up the whole client, so it must not block, nor use the
// client in any other way. A batch can be reused after a Wait that returned nil.
type Batch struct {
	client    *Client
	added     []addition
	open      int // requests that are admitted and unfinished
	abandoned bool
	idle      chan struct{}
}

type addition struct {
	request Request
	done    Callback
}

// NewBatch returns an empty batch.
func (c *Client) NewBatch() *Batch {
	return &Batch{client: c, idle: make(chan struct{}, 1)}
}

// Go adds a request. Requests of one kind are sent in the order added.
func (b *Batch) Go(request Request, done Callback) {
	b.added = append(b.added, addition{request, done})
}

// Wait sends the requests and returns nil once each has had its callback. If
// ctx ends first, it drops the rest and returns the context's error.
func (b *Batch) Wait(ctx context.Context) error {
	if err := ctx.Err(); err != nil || len(b.added) == 0 {
		return err
	}
	c := b.client
	c.mu.Lock()
	b.admitAdded()
	c.pump()
	c.mu.Unlock()

	select {
	case <-b.idle:
		return nil
	case <-ctx.Done():
		c.mu.Lock()
		b.abandoned = true
		c.mu.Unlock()
		return ctx.Err()
	}
}

func (b *Batch) admitAdded() {
	for i := range b.added {
		b.open++
		b.client.admit(b, &b.added[i])
	}
	clear(b.added)
	b.added = b.added[:0]
}

// finishOne follows every callback.
func (b *Batch) finishOne() {
	b.admitAdded()
	b.open--
	if b.open == 0 {
		b.idle <- struct{}{}
	}
}

// Do exchanges one request. The reply is the caller's to keep.
func (c *Client) Do(ctx context.Context, request Request) (*Reply, error) {
	var (
		kept    Reply
		outcome error
	)
	batch := c.NewBatch()
	batch.Go(request, func(reply *Reply, err error) {
		kept, outcome = *reply, err
		kept.Data = slices.Clone(reply.Data)
	})
	if err := batch.Wait(ctx); err != nil {
		return nil, err
	}
	if outcome != nil {
		return nil, outcome
	}
	return &kept, nil
}
