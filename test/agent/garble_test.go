package agent_test

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/device/ibsim"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// garbler is a fabric that overwrites some bytes of some replies.
type garbler struct {
	*sim.Fabric
	random  *rand.Rand
	on      atomic.Bool
	garbled atomic.Int64
}

type garblingEndpoint struct {
	ibsim.Endpoint
	fabric         *garbler
	sound, replies *ibsim.Queue
}

func (g *garbler) Accept(client ibsim.Client, replies *ibsim.Queue) (ibsim.Endpoint, error) {
	sound := new(ibsim.Queue)
	endpoint, err := g.Fabric.Accept(client, sound)
	return garblingEndpoint{endpoint, g, sound, replies}, err
}

func (e garblingEndpoint) Serve(requests []ibsim.Packet, now time.Time) {
	e.Endpoint.Serve(requests, now)
	random := e.fabric.random
	for reply := e.sound.Take(now); reply != nil; reply = e.sound.Take(now) {
		out := e.replies.Add(now)
		out.Packet = reply.Packet
		if !e.fabric.on.Load() || random.IntN(8) != 0 {
			continue
		}
		e.fabric.garbled.Add(1)
		const afterTID = 16
		for range 1 << random.IntN(8) {
			out.Packet.MAD()[afterTID+random.IntN(mad.Size/2)] = byte(random.Uint32())
		}
	}
}

func TestGarbledRepliesNeverEndTheAgent(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	f := &garbler{Fabric: sim.Small(), random: rand.New(rand.NewPCG(1, 1))}
	a := startAgent(t, ibtest.Serve(t, f), lines(f.Fabric, "node01:1", "node04:1", "node08:1", "node09:1", "leaf1:1", "leaf2:4", "leaf3:7")...)
	a.expect("node01:1", map[string]string{"port.state": "Active", "port.in.bytes": "0"})
	client := a.Connect()
	metrics, err := client.Lookup("infiniband.port")
	require.NoError(t, err)

	f.on.Store(true)
	for deadline := time.Now().Add(testenv.Patience / 4); f.garbled.Load() < 1000 && time.Now().Before(deadline); {
		sample, err := client.Fetch(metrics)
		require.NoError(t, err)
		for i, metric := range metrics {
			require.NoError(t, sample.Err(i), metric.Name)
		}
	}
	f.on.Store(false)
	assert.NotZero(t, f.garbled.Load())
	a.expect("node01:1", map[string]string{"port.state": "Active"})
}
