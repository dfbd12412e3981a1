// Package fabric_test runs a collector under the real pmcd, and looks at the
// fabric metrics as a user does.
package fabric_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/pmda"
)

const (
	prefix = "infiniband.fabric."
	// whole is the instance of the metrics about the fabric as a whole.
	whole = "ibsim0:1"
	// none stands for no value.
	none = ""
)

// collector is pmdaib with a fabric line, under a private pmcd. Its methods take
// metric names without the prefix.
type collector struct {
	*pcptest.PMCD
	t *testing.T
}

// prepare returns a pmcd whose folders a test may fill before calling start.
func prepare(t *testing.T, settings ...string) collector {
	c := collector{pcptest.New(t), t}
	c.Configure(config(settings))
	return c
}

func config(settings []string) string {
	text := "fabric via " + whole + "\nnode_name_map = \"\"\n" + strings.Join(settings, "\n") + "\n"
	if !strings.Contains(text, "sweep =") {
		text += "sweep = 300ms\n"
	}
	return text
}

// start runs the agent, behind a wrapper's words if there are any.
func (c collector) start(fabric ibtest.Fabric, wrapper ...string) collector {
	agent := pcptest.Simulated(c.t, fabric)
	agent.Command = append(wrapper, agent.Command...)
	c.Start(agent)
	return c
}

func (c collector) reload(settings ...string) { c.Reload(config(settings)) }

// small serves sim.Small, with too little traffic to fill a narrow counter.
func small(t *testing.T) (*sim.Fabric, ibtest.Fabric) {
	testenv.Slow(t)
	t.Parallel()
	f := sim.Small()
	f.SetLoad(1e-5)
	return f, ibtest.Serve(t, f)
}

// startSmall returns a collector that has seen the whole of sim.Small.
func startSmall(t *testing.T, settings ...string) (*sim.Fabric, collector) {
	f, socket := small(t)
	c := prepare(t, settings...).start(socket)
	c.await(healthy)
	return f, c
}

const smallPorts = 38

var healthy = state{whole: {
	"reachable": "1", "nodes": "17", "switches": "5", "hosts": "12", "routers": "0", "links": "19",
	"links_down": "0", "links_degraded": "0", "silent": "0", "discovery.gaps": "0",
}}

// state holds values as pminfo prints them, by the first word of the instance's name and then by metric.
type state map[string]map[string]string

func key(p *sim.Port) string { return fmt.Sprintf("%s:%d", p.Node.GUID, p.Number) }

func (c collector) fetch(names ...string) state {
	c.t.Helper()
	var full []string
	for _, name := range names {
		full = append(full, prefix+name)
	}
	got := state{}
	for name, instances := range c.Info(full...) {
		require.NotContains(c.t, instances, pcptest.Failed, name)
		for instance, value := range instances {
			word, _, _ := strings.Cut(instance, " ")
			if got[word] == nil {
				got[word] = map[string]string{}
			}
			got[word][strings.TrimPrefix(name, prefix)] = value
		}
	}
	return got
}

// await waits until one fetch has all these values.
func (c collector) await(want state) {
	c.t.Helper()
	var names []string
	seen := map[string]bool{}
	for _, values := range want {
		for name := range values {
			if !seen[name] {
				seen[name], names = true, append(names, name)
			}
		}
	}
	got := state{}
	testenv.Until(func() bool {
		fetched := c.fetch(names...)
		for instance, values := range want {
			got[instance] = map[string]string{}
			for name := range values {
				got[instance][name] = fetched[instance][name]
			}
		}
		return assert.ObjectsAreEqual(want, got)
	})
	require.Equal(c.t, want, got)
}

// awaitCounters waits until so many ports have traffic counters, and returns them.
func (c collector) awaitCounters(count int) (got state) {
	c.t.Helper()
	testenv.Until(func() bool {
		got = c.fetch("port.out.bytes")
		return len(got) == count
	})
	require.Len(c.t, got, count)
	return got
}

func (c collector) portDomain(client *pcptest.Client) pmda.InDom {
	metrics, err := client.Lookup(prefix + "port.state")
	require.NoError(c.t, err)
	return metrics[0].InDom
}

// numbers returns the ports' instance numbers, by the first word of their names.
func (c collector) numbers() map[string]int32 {
	c.t.Helper()
	client := c.Connect()
	defer client.Close()
	instances, err := client.Instances(c.portDomain(client))
	require.NoError(c.t, err)
	numbers := map[string]int32{}
	for number, name := range instances {
		word, _, _ := strings.Cut(name, " ")
		numbers[word] = number
	}
	return numbers
}
