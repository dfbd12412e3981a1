package pcptest

import (
	"fmt"
	"iter"
	"math"
	"net"
	"time"

	"github.com/performancecopilot/speed/v4"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/pcp/pdu"
	"pmdaib/pmda"
)

// Client is one connection to pmcd. It keeps process start-up out of
// benchmarks and gives tests pmcd's own timestamps. Its methods return errors,
// so each of many goroutines may use a Client of its own.
type Client struct {
	conn    net.Conn
	in      *pdu.Reader
	request pdu.Buffer
	sets    []pdu.ValueSet
}

// Metric is a name that has been looked up.
type Metric struct {
	Name  string
	ID    pmda.PMID
	Type  speed.MetricType
	InDom pmda.InDom
}

// Sample is the result of a fetch. It is valid until the client's next request.
type Sample struct {
	Time    time.Time // as stamped by pmcd
	metrics []Metric
	sets    []pdu.ValueSet
}

// Value is one value. Its metric's type says which field is set.
type Value = pdu.Value

// Connect connects to the Unix socket, until Close or the end of the test.
func (p *PMCD) Connect() *Client {
	p.t.Helper()
	conn, err := net.Dial("unix", p.Socket())
	require.NoError(p.t, err)
	c := &Client{conn: conn, in: pdu.NewReader(conn, math.MaxInt32)}
	p.t.Cleanup(c.Close)
	_, err = c.receive(pdu.Error)
	require.NoError(p.t, err)
	c.begin(pdu.Creds, 1, pdu.Version2)
	require.NoError(p.t, c.send())
	require.NoError(p.t, c.Restrict(pmda.NoInDom))
	return c
}

// Close ends the connection.
func (c *Client) Close() { _ = c.conn.Close() }

// Lookup resolves metrics and subtrees to their leaves, in order.
func (c *Client) Lookup(names ...string) ([]Metric, error) {
	var metrics []Metric
	for _, name := range names {
		leaves, err := c.leaves(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		for _, leaf := range leaves {
			metric, err := c.describe(leaf)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", leaf, err)
			}
			metrics = append(metrics, metric)
		}
	}
	return metrics, nil
}

func (c *Client) leaves(name string) ([]string, error) {
	c.begin(pdu.Traverse, 0)
	c.request.Text(name)
	d, err := c.exchange(pdu.Names)
	if err != nil {
		return nil, err
	}
	d.Bytes(8) // the names' total size, and a count of statuses that is 0 here
	leaves := make([]string, d.Count(4))
	for i := range leaves {
		leaves[i] = string(d.Text())
	}
	return leaves, d.Err()
}

func (c *Client) describe(name string) (Metric, error) {
	c.begin(pdu.Names, uint32(len(name)+1), 0, 1)
	c.request.Text(name)
	d, err := c.exchange(pdu.PMIDs)
	if err != nil {
		return Metric{}, err
	}
	d.Bytes(8) // status and count
	c.begin(pdu.DescRequest, d.Uint32())
	d, err = c.exchange(pdu.Desc)
	if err != nil {
		return Metric{}, err
	}
	metric := Metric{Name: name, ID: pmda.PMID(d.Uint32()), Type: speed.MetricType(d.Int32()), InDom: pmda.InDom(d.Uint32())}
	return metric, d.Err()
}

// Instances returns the names of an instance domain's members, by number.
func (c *Client) Instances(indom pmda.InDom) (map[int32]string, error) {
	const anyInstance = math.MaxUint32
	c.begin(pdu.InDomRequest, uint32(indom), 0, 0, anyInstance, 0)
	d, err := c.exchange(pdu.InDom)
	if err != nil {
		return nil, err
	}
	d.Uint32() // the instance domain again
	count := d.Count(8)
	names := make(map[int32]string, count)
	for range count {
		number := d.Int32()
		names[number] = string(d.Text())
	}
	return names, d.Err()
}

// Restrict limits later fetches to some instances of one instance domain, and
// lifts any earlier limit. With no instances, it only lifts the limit.
func (c *Client) Restrict(indom pmda.InDom, instances ...int32) error {
	const context, include, exclude = 0, 0, 1
	if len(instances) == 0 {
		c.begin(pdu.Profile, context, include, 0, 0)
		return c.send()
	}
	c.begin(pdu.Profile, context, include, 1, 0, uint32(indom), exclude, uint32(len(instances)), 0)
	for _, instance := range instances {
		c.request.Words(uint32(instance))
	}
	return c.send()
}

// Fetch fetches metrics. It leaves their values undecoded, so that a benchmark
// measures the agent and pmcd.
func (c *Client) Fetch(metrics []Metric) (Sample, error) {
	c.begin(pdu.Fetch, 0, 0, 0, uint32(len(metrics)))
	for _, metric := range metrics {
		c.request.Words(uint32(metric.ID))
	}
	d, err := c.exchange(pdu.Result)
	if err != nil {
		return Sample{}, err
	}
	sample := Sample{metrics: metrics}
	sample.Time, c.sets, err = pdu.DecodeResult(d.Rest(), c.sets[:0])
	sample.sets = c.sets
	return sample, err
}

// Count returns how many values the i-th metric of the fetch has.
func (s Sample) Count(i int) int { return max(s.sets[i].Count, 0) }

// Err returns the pmda.Error with which the i-th metric failed, or nil.
func (s Sample) Err(i int) error {
	if code := s.sets[i].Count; code < 0 {
		return pmda.Error(code)
	}
	return nil
}

// Values yields the values of the i-th metric. It panics at one that is not
// of the metric's type, which no working agent sends.
func (s Sample) Values(i int) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for n := range s.Count(i) {
			value, err := s.sets[i].Value(n, s.metrics[i].Type)
			if err != nil {
				panic(fmt.Errorf("%s: %w", s.metrics[i].Name, err))
			}
			if !yield(value) {
				return
			}
		}
	}
}

// Uints returns a copy of the i-th metric's integer values, by instance. Signed
// ones are converted.
func (s Sample) Uints(i int) map[int32]uint64 {
	values := make(map[int32]uint64, s.Count(i))
	for value := range s.Values(i) {
		values[value.Instance] = value.Uint + uint64(value.Int)
	}
	return values
}

func (c *Client) begin(t pdu.Type, words ...uint32) {
	c.request.Begin(t)
	c.request.Words(words...)
}

func (c *Client) send() error {
	if err := c.conn.SetDeadline(time.Now().Add(clientTimeout)); err != nil {
		return err
	}
	c.request.Seal(0)
	_, err := c.conn.Write(c.request)
	return err
}

func (c *Client) exchange(want pdu.Type) (pdu.Decoder, error) {
	if err := c.send(); err != nil {
		return pdu.Decoder{}, err
	}
	return c.receive(want)
}

func (c *Client) receive(want pdu.Type) (pdu.Decoder, error) {
	for {
		reply, err := c.in.Next()
		if err != nil {
			return pdu.Decoder{}, err
		}
		d := pdu.NewDecoder(reply.Body)
		if reply.Type == pdu.Error {
			code := d.Int32()
			if code < 0 {
				return d, pmda.Error(code)
			}
			if code > 0 {
				continue // news of agents coming or going, ahead of a result
			}
		}
		if reply.Type != want {
			return d, fmt.Errorf("pmcd sent a PDU of type %#x, not %#x", uint32(reply.Type), uint32(want))
		}
		return d, nil
	}
}
