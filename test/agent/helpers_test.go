// Package agent_test runs the agent under the real pmcd, and looks at it as a
// user does: through PCP's clients, beside the real InfiniBand tools.
package agent_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
)

// local is the instance of the port at which the agent is attached.
const local = "ibsim0:1"

// agent is pmdaib under a private pmcd. Its methods take metric names without
// the leading "infiniband.".
type agent struct {
	*pcptest.PMCD
	t *testing.T
}

// newAgent prepares a pmcd, whose folders a test may fill before calling start.
func newAgent(t *testing.T) agent { return agent{pcptest.New(t), t} }

func startAgent(t *testing.T, fabric ibtest.Fabric, config ...string) agent {
	t.Helper()
	return agent{pcptest.StartSimulated(t, fabric, config...), t}
}

func (a agent) start(fabric ibtest.Fabric, flags ...string) {
	a.t.Helper()
	a.Start(pcptest.Simulated(a.t, fabric, flags...))
}

func (a agent) run(env []string, flags ...string) {
	a.t.Helper()
	a.Start(pcptest.InfiniBand(a.t, env, append([]string{ibtest.Binary(a.t)}, flags...)...))
}

// small returns sim.Small, and the way into it at node01:1.
func small(t *testing.T) (*sim.Fabric, ibtest.Fabric) {
	testenv.Slow(t)
	f := sim.Small()
	return f, ibtest.Serve(t, f)
}

// lines returns config lines that name ports as NODE:PORT.
func lines(f *sim.Fabric, names ...string) []string {
	var config []string
	for _, name := range names {
		port := f.Port(name)
		config = append(config, fmt.Sprintf("%s %s %d via %s", name, port.GUID, port.Number, local))
	}
	return config
}

// reload sends SIGHUP, and waits for the log to show the outcome.
func (a agent) reload(outcome string, config ...string) {
	a.t.Helper()
	before := strings.Count(a.AgentLog(), outcome)
	a.Reload(config...)
	require.Eventually(a.t, func() bool { return strings.Count(a.AgentLog(), outcome) > before }, testenv.Patience, testenv.Tick)
}

// values holds metrics by name and instance, as pminfo prints them.
type values = map[string]map[string]string

func (a agent) fetch(names ...string) values {
	a.t.Helper()
	full := make([]string, len(names))
	for i, name := range names {
		full[i] = "infiniband." + name
	}
	got := values{}
	for name, instances := range a.Info(full...) {
		require.NotContains(a.t, instances, pcptest.Failed, name)
		got[strings.TrimPrefix(name, "infiniband.")] = instances
	}
	return got
}

// none stands for no value.
const none = ""

// expect waits until one instance has all these values in the same fetch. A
// loaded machine may cost a value for a while, but must never change one.
func (a agent) expect(instance string, want map[string]string) {
	a.t.Helper()
	a.poll(instance, want, true)
}

// await is expect for values that are on their way from other ones.
func (a agent) await(instance string, want map[string]string) {
	a.t.Helper()
	a.poll(instance, want, false)
}

func (a agent) poll(instance string, want map[string]string, strict bool) {
	a.t.Helper()
	var names []string
	for name := range want {
		names = append(names, name)
	}
	got := map[string]string{}
	testenv.Until(func() bool {
		fetched, wrong := a.fetch(names...), false
		for name, value := range want {
			got[name] = fetched[name][instance]
			wrong = wrong || got[name] != value && got[name] != none
		}
		return strict && wrong || assert.ObjectsAreEqual(want, got)
	})
	require.Equal(a.t, want, got, "instance %q", instance)
}

// number waits for a metric to have a value, and returns it.
func (a agent) number(name, instance string) uint64 {
	a.t.Helper()
	var text string
	testenv.Until(func() bool {
		text = a.fetch(name)[name][instance]
		return text != none
	})
	return parse(a.t, text)
}

func parse(t *testing.T, text string) uint64 {
	t.Helper()
	number, err := strconv.ParseUint(text, 0, 64)
	require.NoError(t, err)
	return number
}
