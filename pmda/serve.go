package pmda

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"pmdaib/internal/pcp/pdu"
)

// MaxRequest is the size in bytes of the longest request that is read: 64
// times what pmcd takes from a client by default, and room for a profile of a
// million instances. A longer one is skipped and fails with ErrTooBig.
const MaxRequest = 4 << 20

// wantCredentials asks pmcd to pass on what it knows of each client. It makes
// no demand on the clients themselves.
const wantCredentials = 1 << 2

// Conn is an agent's link to pmcd.
type Conn struct {
	in      *pdu.Reader
	out     io.Writer
	handler Handler
	callers callers

	// These keep their memory from one request to the next.
	reply     reply
	fetch     FetchRequest
	requested []PMID
	result    Result
	labels    Labels
}

// Serve shakes hands with pmcd, then answers it until it closes the link.
func Serve(in io.Reader, out io.Writer, handler Handler) error {
	conn, err := Handshake(in, out)
	if err != nil {
		return err
	}
	return conn.Serve(handler)
}

// Handshake introduces the agent to pmcd, which allows three seconds for it
// from the start of the process.
func Handshake(in io.Reader, out io.Writer) (*Conn, error) {
	c := &Conn{in: pdu.NewReader(in, MaxRequest), out: out, callers: callers{}}
	c.reply.begin(pdu.Creds, 1, pdu.Version2|wantCredentials)
	if err := c.reply.send(out); err != nil {
		return nil, fmt.Errorf("greeting pmcd: %w", err)
	}
	answer, err := c.in.Next()
	if err != nil {
		return nil, fmt.Errorf("awaiting pmcd's greeting: %w", err)
	}
	if answer.Type != pdu.Creds {
		return nil, fmt.Errorf("awaiting pmcd's greeting: got a PDU of type %#x", uint32(answer.Type))
	}
	return c, nil
}

// Serve answers requests until pmcd closes the link, which is how it tells an
// agent to exit, and then returns nil. A malformed request fails by itself;
// only a broken stream ends Serve with an error.
func (c *Conn) Serve(handler Handler) error {
	c.handler = handler
	defer c.reply.close()
	for {
		request, err := c.in.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, pdu.ErrTooLong):
			return fmt.Errorf("reading from pmcd: %w", err)
		}
		if err := c.dispatch(request, err != nil); err != nil {
			return fmt.Errorf("writing to pmcd: %w", err)
		}
	}
}

// dispatch sends exactly one reply, or none if the type of request has none:
// replies are matched to requests by their order alone.
func (c *Conn) dispatch(request pdu.PDU, tooLong bool) error {
	var answer func(*Conn, pdu.PDU) error
	switch request.Type {
	case pdu.Profile:
		c.fetch.Profile.decode(request.Body)
	case pdu.Attribute:
		c.callers.note(request)
	case pdu.Error:
		if d := pdu.NewDecoder(request.Body); Error(d.Int32()) == errNotConnected {
			delete(c.callers, request.From)
			c.handler.Departed(request.From)
		}
	case pdu.Fetch:
		answer = (*Conn).answerFetch
	case pdu.Result:
		answer = (*Conn).answerStore
	case pdu.DescRequest:
		answer = (*Conn).answerDesc
	case pdu.InDomRequest:
		answer = (*Conn).answerInstances
	case pdu.TextRequest:
		answer = (*Conn).answerHelp
	case pdu.LabelRequest:
		answer = (*Conn).answerLabels
	case pdu.PMIDs:
		answer = func(*Conn, pdu.PDU) error { return ErrPMID }
	case pdu.Names, pdu.Children, pdu.Traverse:
		answer = func(*Conn, pdu.PDU) error { return ErrName }
	default:
	}
	if answer == nil {
		return nil
	}

	c.reply.mu.Lock()
	defer c.reply.mu.Unlock()
	var err error = ErrTooBig
	if !tooLong {
		err = answer(c, request)
	}
	if err == nil && c.reply.size() > maxReply {
		err = ErrTooBig
	}
	if err != nil {
		c.reply.begin(pdu.Error, uint32(codeFor(err)))
	}
	return c.reply.send(c.out)
}

func (c *Conn) answerDesc(request pdu.PDU) error {
	d := pdu.NewDecoder(request.Body)
	id := d.Uint32()
	if err := d.Err(); err != nil {
		return err
	}
	desc, err := c.handler.Desc(PMID(id))
	if err != nil {
		return err
	}
	var units uint32
	if desc.Units != nil {
		units = desc.Units.PMAPI()
	}
	c.reply.begin(pdu.Desc, id, uint32(desc.Type), uint32(desc.InDom), uint32(desc.Semantics), units)
	return nil
}

func (c *Conn) answerHelp(request pdu.PDU) error {
	const wantOneLine, ofMetric = 1, 4
	d := pdu.NewDecoder(request.Body)
	id, kind := d.Uint32(), d.Uint32()
	var help Help
	err := d.Err()
	switch {
	case err != nil:
	case kind&ofMetric != 0:
		help, err = c.handler.MetricHelp(PMID(id))
	default:
		help, err = c.handler.InDomHelp(InDom(id))
	}
	if err != nil {
		return err
	}
	text := cmp.Or(help.Long, help.OneLine)
	if kind&wantOneLine != 0 {
		text = help.OneLine
	}
	if text == "" {
		return ErrText
	}
	c.reply.begin(pdu.Text, id)
	c.reply.head.Text(text)
	return nil
}
