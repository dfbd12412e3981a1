// Package released_test checks that today's program takes over what an earlier
// release has left on users' disks. testdata/README.md describes the samples.
package released_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/fabric"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/pcptest"
	"pmdaib/internal/testutil/testenv"
)

const (
	// stateFolder is where a private pmcd keeps an agent's state.
	stateFolder = "var/config/pmda"
	// localPort also names the fabric that is reached through it.
	localPort = "ibsim0:1"
)

func sample(elements ...string) string {
	return testenv.Data(filepath.Join("released/v1", filepath.Join(elements...)))
}

func contents(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// collector is a host that has been upgraded: it has the released state files,
// the config that went with them, and the fabric on which they were written.
type collector struct {
	*pcptest.PMCD
	t      *testing.T
	fabric *sim.Fabric
}

// upgraded returns a collector that a test may change before calling start. Its
// fabric is built from the sample, so the simulator's own may change freely.
func upgraded(t *testing.T) collector {
	c := collector{PMCD: pcptest.New(t), t: t}
	topology, err := fabric.Load(sample("small.cache"))
	require.NoError(t, err)
	c.fabric = sim.New(topology)
	c.fabric.SetLoad(1e-4)
	require.NoError(t, os.CopyFS(c.Path(stateFolder), os.DirFS(sample("state"))))
	c.Configure("fabric via "+localPort, "group compute = name:node0*", `node_name_map = ""`, "sweep = 300ms")
	return c
}

// start returns once the agent has compared the fabric with its baseline, and has traffic rates.
func (c collector) start() {
	c.t.Helper()
	agent := pcptest.Simulated(c.t, ibtest.Serve(c.t, c.fabric))
	// The samples were made under this PCP, where three GUID metrics are numbers.
	agent.Env = append(agent.Env, "PCP_VERSION=6.0.3")
	c.Start(agent)
	const utilisation = "infiniband.fabric.port.out.utilisation"
	require.True(c.t, testenv.Until(func() bool {
		return c.differences() != "" && len(c.Info(utilisation)[utilisation]) == len(c.fabric.LinkedPorts())
	}))
}

func (c collector) differences() string {
	const metric = "infiniband.fabric.diff.total"
	return c.Info(metric)[metric][localPort]
}
