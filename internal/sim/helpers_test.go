package sim_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tester asks the fabric questions from one port.
type tester struct {
	t      *testing.T
	client *mad.Client
}

func attach(t *testing.T, port *sim.Port, options mad.Options) tester {
	client := port.Client(options)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return tester{t, client}
}

func (c tester) try(request mad.Request) error {
	_, err := c.client.Do(c.t.Context(), request)
	return err
}

func (c tester) ask(request mad.Request) *mad.Reply {
	c.t.Helper()
	reply, err := c.client.Do(c.t.Context(), request)
	require.NoError(c.t, err)
	return reply
}

func (c tester) read(port *sim.Port, layout *mad.Layout, counter mad.Counter) uint64 {
	c.t.Helper()
	return layout.Fields[counter].Get(c.ask(layout.Get(port.LID(), port.Number)).Data)
}

func (c tester) nameAt(lid mad.LID) string {
	c.t.Helper()
	return mad.Description(c.ask(mad.SMPGet(lid, mad.AttrNodeDescription, 0)).Data)
}

func (c tester) count(attribute mad.Attribute) int {
	c.t.Helper()
	reply := c.ask(mad.SAGetTable(attribute, 0, nil))
	if reply.Stride == 0 {
		return 0
	}
	return len(reply.Data) / reply.Stride
}

func counterQuery(port *sim.Port) mad.Request { return mad.PortCounters.Get(port.LID(), port.Number) }

func stateOf(port *sim.Port) mad.PortState {
	info := port.PortInfo()
	return info.State()
}
