package fe

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"pmdaib/mad"
)

// OmniPathGbps returns what a rate's code means on Omni-Path, which gives four
// of InfiniBand's codes to rates of its own. It is 0 for an unknown code.
func OmniPathGbps(code mad.RateCode) float64 {
	switch gbps := code.Gbps(); gbps {
	case 14:
		return 12.5
	case 40:
		return 37.5
	case 56:
		return 50
	case 80:
		return 75
	default:
		return gbps
	}
}

// Do sends a subnet administration query in InfiniBand's format, and answers
// as [mad.Client.Do] would. A Fabric Executive wants a whole record as the template.
func (c *Client) Do(ctx context.Context, request mad.Request) (*mad.Reply, error) {
	reply, err := c.askSA(ctx, request, 1, mad.ClassSA.Version())
	if err == nil && request.Method == mad.MethodGet {
		reply.Data = padded(reply.Data, mad.SADataSize)
	}
	return reply, err
}

// OmniPathSA sends subnet administration queries in Omni-Path's format.
type OmniPathSA struct{ Client *Client }

// Do is like [Client.Do], but a record is as long as it came.
func (o OmniPathSA) Do(ctx context.Context, request mad.Request) (*mad.Reply, error) {
	return o.Client.askSA(ctx, request, omniPathVersion, omniPathVersion)
}

// IsExecutive tells a Fabric Executive from a collector, by a query that costs
// the first little and that the second refuses without asking its fabric.
func (c *Client) IsExecutive(ctx context.Context) (bool, error) {
	_, err := OmniPathSA{c}.Do(ctx, mad.SAGet(mad.AttrClassPortInfo, 0, make([]byte, ClassPortInfo.size)))
	if _, refused := errors.AsType[*Refusal](err); err != nil && !refused {
		return false, err
	}
	return !c.native, nil
}

func (c *Client) askSA(ctx context.Context, request mad.Request, baseVersion, classVersion uint8) (*mad.Reply, error) {
	if request.Class != mad.ClassSA {
		return nil, errors.New("only SA queries can go through a Fabric Executive")
	}
	var key [8]byte
	binary.BigEndian.PutUint64(key[:], uint64(request.SAKey))
	sent := time.Now()
	answer, err := c.exchange(ctx, &frame{payload: request.Data, header: header{
		BaseVersion: baseVersion, Class: mad.ClassSA, ClassVersion: classVersion, Key: key,
		Method: request.Method, Attribute: request.Attribute, ComponentMask: request.ComponentMask,
	}})
	reply := &mad.Reply{Request: request, Sent: sent, Received: time.Now()}
	switch table := request.Method.Response() == mad.MethodGetTableResp; {
	case table && errors.Is(err, mad.StatusNoRecords):
	case err != nil:
		return reply, err
	case table:
		reply.Data, reply.Stride = answer.payload, 8*int(answer.Stride)
	default:
		reply.Data = answer.payload
	}
	return reply, nil
}
