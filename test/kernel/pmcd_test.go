package kernel

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/mad"
)

// agent is pmdaib under the real pmcd.
type agent struct {
	*pcptest.PMCD
	t *testing.T
}

func startAgent(t *testing.T, config ...string) agent {
	a := agent{pcptest.New(t), t}
	a.Configure(config...)
	a.Start(pcptest.InfiniBand(t, nil, agentPath))
	return a
}

func startCollector(t *testing.T, settings ...string) agent {
	return startAgent(t, append(settings, "fabric via "+local, "sweep = 1s")...)
}

// values holds what pminfo prints, by the metric's name without "infiniband.",
// and then by the first word of the instance's name.
type values map[string]map[string]string

func (a agent) fetch(names ...string) values {
	a.t.Helper()
	var full []string
	for _, name := range names {
		full = append(full, "infiniband."+name)
	}
	got := values{}
	for name, instances := range a.Info(full...) {
		byWord := map[string]string{}
		for instance, value := range instances {
			word, _, _ := strings.Cut(instance, " ")
			byWord[word] = value
		}
		got[strings.TrimPrefix(name, "infiniband.")] = byWord
	}
	return got
}

// await waits for a fetch in which these metrics have exactly these values.
func (a agent) await(want values) {
	a.t.Helper()
	// Fetches without a pause would take the guest's one processor from the agent.
	const pause = 200 * time.Millisecond
	names := slices.Collect(maps.Keys(want))
	got := a.fetch(names...)
	for deadline := time.Now().Add(patience); !assert.ObjectsAreEqual(want, got) && time.Now().Before(deadline); {
		time.Sleep(pause)
		got = a.fetch(names...)
	}
	require.Equal(a.t, want, got)
}

// ofLocal returns values that each have the local port as their only instance.
func ofLocal(byMetric map[string]string) values {
	want := values{}
	for name, value := range byMetric {
		want[name] = map[string]string{local: value}
	}
	return want
}

func bytesOf(port *sim.Port, counter mad.Counter) string {
	return decimal(port.Total(counter) * mad.DataUnit)
}

// localCounters returns all that the local port has ever counted, as read from a source.
func localCounters(own *sim.Port, source string) values {
	return ofLocal(map[string]string{
		"port.source":              source,
		"port.state":               "Active",
		"port.in.bytes":            bytesOf(own, mad.RcvData),
		"port.out.bytes":           bytesOf(own, mad.XmitData),
		"port.out.packets":         decimal(own.Total(mad.XmitPkts)),
		"port.total.errors.symbol": decimal(own.Total(mad.SymbolErrors)),
	})
}

// switchPort returns what the agent is to say of the far end of the local cable.
func switchPort(own *sim.Port) values {
	far := own.Peer()
	return ofLocal(map[string]string{
		"port.peer.name":            far.Node.Name(),
		"port.peer.port":            decimal(far.Number),
		"port.switch.out.bytes":     bytesOf(far, mad.RcvData),
		"port.switch.errors.symbol": decimal(far.Total(mad.SymbolErrors)),
	})
}

// wholeFabric returns what a collector is to say of a healthy fabric and of each of its ports.
func wholeFabric(f *sim.Fabric) values {
	ports := f.LinkedPorts()
	want := ofLocal(map[string]string{
		"fabric.reachable":  "1",
		"fabric.nodes":      fmt.Sprint(len(f.Nodes())),
		"fabric.links":      fmt.Sprint(len(ports) / 2),
		"fabric.links_down": "0",
		"fabric.silent":     "0",
	})
	received, sent, errors := map[string]string{}, map[string]string{}, map[string]string{}
	for _, port := range ports {
		instance := fmt.Sprintf("%s:%d", port.Node.GUID, port.Number)
		received[instance], sent[instance] = bytesOf(port, mad.RcvData), bytesOf(port, mad.XmitData)
		errors[instance] = decimal(port.Total(mad.SymbolErrors))
	}
	want["fabric.port.in.bytes"], want["fabric.port.out.bytes"], want["fabric.port.total.errors.symbol"] = received, sent, errors
	return want
}
