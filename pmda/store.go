package pmda

import (
	"bytes"
	"strconv"

	"pmdaib/internal/pcp/pdu"
)

// StoreRequest asks for values to be changed.
type StoreRequest struct {
	Caller Caller
	Values []Value // never empty
}

// Value is a value to store, already checked against its metric's type, which
// says which field is set.
type Value struct {
	PMID     PMID
	Instance int32 // whatever the client sent; it need not exist
	Int      int64
	Uint     uint64
	Float    float64
	Text     string
}

// Caller is the user behind a request.
//
// The user is known only where the kernel vouches for it, which means a client
// on pmcd's Unix socket. A TCP client is unknown even on loopback, and even
// after SASL, whose user names need have nothing to do with local accounts.
type Caller struct {
	UID   uint32
	Known bool
}

// IsRoot reports whether the caller is known to be root.
func (c Caller) IsRoot() bool { return c.Known && c.UID == 0 }

// callers holds what pmcd has said about the client in each slot.
//
// A client can set no attribute but its container. pmcd takes the uid either
// from the socket's peer credentials, and then adds a pid, or from SASL, and
// then adds a user name. It says nothing of an anonymous client, so only the
// notice of departure stops one from inheriting a slot's uid. pmcd withholds
// that notice from an agent that is "not ready", which this one never is, or
// in the middle of a request, when pmcd removes no clients.
type callers map[int32]credentials

type credentials struct {
	uid                      uint32
	hasUID, hasPID, doubtful bool
}

func (c callers) note(attribute pdu.PDU) {
	const userName, userID, processID = 5, 11, 14
	d := pdu.NewDecoder(attribute.Body)
	known := c[attribute.From]
	switch d.Uint32() {
	case userID:
		uid, err := strconv.ParseUint(string(bytes.TrimSuffix(d.Rest(), []byte{0})), 10, 32)
		if err != nil || known.hasUID && known.uid != uint32(uid) {
			known.doubtful = true
		}
		known.uid, known.hasUID = uint32(uid), true
	case processID:
		known.hasPID = true
	case userName:
		known.doubtful = true
	}
	c[attribute.From] = known
}

func (c callers) caller(slot int32) Caller {
	if known := c[slot]; known.hasUID && known.hasPID && !known.doubtful {
		return Caller{UID: known.uid, Known: true}
	}
	return Caller{}
}

func (c *Conn) answerStore(request pdu.PDU) error {
	values, err := c.decodeStore(request.Body)
	if err != nil {
		return err
	}
	if err := c.handler.Store(&StoreRequest{Caller: c.callers.caller(request.From), Values: values}); err != nil {
		return err
	}
	c.reply.begin(pdu.Error, 0)
	return nil
}

func (c *Conn) decodeStore(body []byte) ([]Value, error) {
	_, sets, err := pdu.DecodeResult(body, nil)
	if err != nil {
		return nil, err
	}
	var values []Value
	// Values may point at the same block, so a small request could claim a huge amount of text.
	textLeft := len(body)
	for _, set := range sets {
		desc, err := c.handler.Desc(PMID(set.PMID))
		if err != nil {
			return nil, err
		}
		for i := range set.Count {
			v, err := set.Value(i, desc.Type)
			if err != nil {
				return nil, err
			}
			textLeft -= len(v.Text)
			if textLeft < 0 {
				return nil, pdu.ErrMalformed
			}
			values = append(values, Value{
				PMID: PMID(set.PMID), Instance: v.Instance,
				Int: v.Int, Uint: v.Uint, Float: v.Float, Text: string(v.Text),
			})
		}
	}
	if len(values) == 0 {
		return nil, ErrBadStore
	}
	return values, nil
}
