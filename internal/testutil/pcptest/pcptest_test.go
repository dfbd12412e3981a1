package pcptest_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"pmdaib/internal/pcp/pmcd"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/pmda"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestParseInfo(t *testing.T) {
	assert.Equal(t, pcptest.Metrics{
		"a.one":    {"": "x: y"},
		"a.many":   {"first name": "1", "7": "2"},
		"a.none":   {},
		"a.failed": {pcptest.Failed: "Try again"},
		"a.gone":   {pcptest.Failed: "pmLookupDesc: No PMCD agent"},
	}, pcptest.ParseInfo(`
a.one
    value "x: y"

a.many
    inst [0 or "first name"] value 1
    inst [7] value 2

a.none
No value(s) available!

a.failed
Error: Try again
a.gone: pmLookupDesc: No PMCD agent
`))
}

func TestStockAgentSharesInstanceNumbers(t *testing.T) {
	p := pcptest.New(t)
	fabric := ibtest.StartIbsim(t, ibtest.SmallTopology())
	fabric.OpenSM()
	path := p.Path("var/config/pmda/91.1")
	// The damaged lines become records that are out of order, which the C library must still read.
	const damaged = "2 0 2147483647\n39 1700000000 other\n2147483647 garbled\n50000000 garbled\n40 1700000000 cut-sho"
	require.NoError(t, os.WriteFile(path, []byte(damaged), 0o644))
	ours, err := pmda.LoadCache(path)
	require.NoError(t, err)
	port, err := ours.Number("ibsim0:1")
	require.NoError(t, err)
	require.EqualValues(t, 41, port)
	require.NoError(t, ours.Save())

	p.Start(pcptest.Stock(t, fabric.Env()))
	assert.Equal(t, pcptest.Metrics{"infiniband.port.lid": {"ibsim0:1": "11"}}, p.Info("infiniband.port.lid"))
	assert.Contains(t, p.AgentLog(), "Log for pmdaib")
	assert.Greater(t, p.AgentRSS(), int64(1<<20))

	first := p.AgentPID()
	p.Restart()
	assert.NotEqual(t, first, p.AgentPID())
	require.ErrorIs(t, syscall.Kill(first, 0), syscall.ESRCH)

	client := p.Connect()
	metrics, err := client.Lookup("infiniband.port.lid", "infiniband.port.in")
	require.NoError(t, err)
	require.Greater(t, len(metrics), 3)
	names, err := client.Instances(metrics[0].InDom)
	require.NoError(t, err)
	assert.Equal(t, map[int32]string{port: "ibsim0:1"}, names)
	before := time.Now().Truncate(time.Microsecond)
	sample, err := client.Fetch(metrics)
	require.NoError(t, err)
	require.NoError(t, sample.Err(0))
	assert.Equal(t, map[int32]uint64{port: 11}, sample.Uints(0))
	assert.WithinRange(t, sample.Time, before, time.Now())

	theirs, err := pmda.LoadCache(p.Path("var/config/pmda/91.0"))
	require.NoError(t, err)
	_, ok := theirs.Lookup("ibsim0")
	assert.True(t, ok)
}

func TestAgentGetsItsArgumentsAndPrivateSettings(t *testing.T) {
	p := pcptest.New(t)
	agent := pmcd.Agent{
		Name: "echo", Domain: 250, Symbol: "ECHO", PMNS: "echo {\n\tone ECHO:0:0\n}",
		Command: []string{"sh", "-c", `echo "$0|$WORD|$(grep ^PCP_TMP_DIR= "$PCP_CONF")" >echo.log`, "it's $1"},
		Env:     []string{"WORD=a b"},
	}
	p.Start(agent)
	assert.Equal(t, "it's $1|a b|PCP_TMP_DIR="+p.Path("tmp")+"\n", p.AgentLog())

	p.Stop()
	agent.Domain = 2 // taken by the pmcd agent
	assert.ErrorContains(t, p.Server.Start(t.Context(), agent), "it exited; its log:")
}

// witness notes errors instead of failing the test.
type witness struct {
	*testing.T
	errors string
}

func (w *witness) Errorf(format string, args ...any) { w.errors += fmt.Sprintf(format, args...) }

func TestAnAgentThatPmcdRestartsFailsTheTest(t *testing.T) {
	w := &witness{T: t}
	p := pcptest.StartSimulated(w, ibtest.Serve(t, sim.Small()))
	first := p.AgentPID()
	require.NoError(t, syscall.Kill(first, syscall.SIGKILL))
	require.True(t, testenv.Until(func() bool {
		_, _ = p.Try("pminfo", "-f", "infiniband.port.lid") // makes pmcd notice
		pid, err := p.Server.AgentPID()
		return err == nil && pid != first
	}))
	assert.Empty(t, w.errors)
	p.Stop()
	assert.Contains(t, w.errors, "pmcd has restarted the agent")
}
