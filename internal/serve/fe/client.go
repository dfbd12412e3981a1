package fe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"pmdaib/internal/progress"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// maxReasonSize bounds the text of a refusal.
const maxReasonSize = 1024

// Client asks a pmdaib agent or a Fabric Executive, one query at a time. After
// an error other than a [Refusal] it can only be closed.
type Client struct {
	conn   net.Conn
	tid    uint64
	fabric uint32
	native bool
}

// Dial connects to a "unix" or "tcp" address, with TLS unless security is nil.
func Dial(ctx context.Context, network, address string, security *tls.Config) (*Client, error) {
	defer progress.Begin(ctx, "connecting to the collector").End()
	dial := new(net.Dialer).DialContext
	if security != nil {
		dial = (&tls.Dialer{Config: security}).DialContext
	}
	conn, err := dial(ctx, network, address)
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("no answer from %s: %w", address, context.Cause(ctx))
	}
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn}, nil
}

// Close ends the connection. Freezes outlive it.
func (c *Client) Close() error { return c.conn.Close() }

// Native reports whether the last reply came from pmdaib, and so had the extensions.
func (c *Client) Native() bool { return c.native }

// Fabrics returns the names of a pmdaib collector's fabrics. Queries go to the
// first until UseFabric says otherwise.
func (c *Client) Fabrics(ctx context.Context) ([]string, error) {
	records, err := fabricList.Table(ctx, c, Empty{})
	names := make([]string, len(records))
	for n, name := range records {
		names[n] = name.String()
	}
	return names, err
}

// UseFabric directs later queries to one of Fabrics.
func (c *Client) UseFabric(ctx context.Context, name string) error {
	names, err := c.Fabrics(ctx)
	if err != nil {
		return fmt.Errorf("listing the collector's fabrics: %w", err)
	}
	index := slices.Index(names, name)
	if index < 0 {
		return fmt.Errorf("the collector has no fabric via %s, only via %s", name, strings.Join(names, " and "))
	}
	c.fabric = uint32(index)
	return nil
}

// Vendor asks for an attribute that the agent added with [Server.Handle].
func (c *Client) Vendor(ctx context.Context, attribute mad.Attribute, request []byte) ([]byte, error) {
	reply, err := c.exchange(ctx, paRequest(mad.MethodGet, attribute, request))
	if err != nil {
		return nil, err
	}
	return reply.payload, nil
}

func paRequest(method mad.Method, attribute mad.Attribute, payload []byte) *frame {
	request := &frame{payload: payload, header: header{
		BaseVersion: omniPathVersion, Class: classPA, ClassVersion: omniPathVersion, Method: method, Attribute: attribute,
	}}
	copy(request.Key[1:], omniPathOUI[:])
	return request
}

func (c *Client) exchange(ctx context.Context, request *frame) (*frame, error) {
	defer progress.Begin(ctx, "waiting for the collector").End()
	defer context.AfterFunc(ctx, func() { c.conn.Close() })()
	c.tid++
	request.TID, request.Modifier = c.tid, c.fabric
	err := request.writeTo(c.conn)
	var reply *frame
	// A Fabric Executive also sends notices that nobody asked for.
	for err == nil && (reply == nil || !reply.Method.IsResponse() || uint32(reply.TID) != uint32(request.TID)) {
		reply, err = readFrame(c.conn, maxReplySize)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("no answer from %s: %w", c.conn.RemoteAddr(), context.Cause(ctx))
	case errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%s closed the connection; it may want TLS, or have too many clients", c.conn.RemoteAddr())
	case err != nil:
		return nil, err
	}
	c.native = reply.signed()
	if reply.Status != 0 {
		refusal := &Refusal{Status: reply.Status, class: request.Class}
		if c.native {
			refusal.Reason = safetext.Terminal(string(reply.payload[:min(len(reply.payload), maxReasonSize)]))
		}
		return nil, refusal
	}
	if reply.Class != request.Class || reply.Attribute != request.Attribute {
		return nil, fmt.Errorf("%w: it answers another query", mad.ErrMalformed)
	}
	return reply, nil
}
