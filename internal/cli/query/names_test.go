package query_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"pmdaib/internal/analysis"
	"pmdaib/internal/cli/collector"
	"pmdaib/internal/read"
	"pmdaib/internal/read/partitions"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/internal/testutil/testenv"
)

// live is a real collector of a simulated subnet, with a server.
type live struct {
	testCollector
	reader *read.Collector
}

func startLive(t *testing.T, subnet *sim.Fabric, config ...string) *live {
	machine := readtest.NewMachine(t, subnet.Origin())
	reader := machine.Start(append(config, "sweep = 100ms", machine.FabricLine(0))...).Collectors()[0]
	require.True(t, testenv.Until(func() bool { return len(reader.Snapshot().Sweeps) >= 2 }))
	fabrics := []*fe.Fabric{fe.NewFabric("sim0:1", analysis.New(reader.Snapshot), partitions.Reader{Collector: reader})}
	listener, err := fe.ListenTCP("127.0.0.1:0", nil)
	require.NoError(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		fe.NewServer(func() []*fe.Fabric { return fabrics }, zap.NewNop()).Serve(t.Context(), listener)
	})
	t.Cleanup(serving.Wait)
	return &live{testCollector{t: t, subnet: subnet, address: listener.Addr().String()}, reader}
}

func (c *testCollector) failure(line string) error {
	c.t.Helper()
	q, err := prepare(c.t, line)
	require.NoError(c.t, err)
	client, err := collector.Target{Host: c.address}.Dial(c.t.Context())
	require.NoError(c.t, err)
	defer client.Close()
	_, err = q.Run(c.t.Context(), client)
	return err
}

func TestACollectorKnowsEachKindOfName(t *testing.T) {
	f := sim.Small()
	f.Node("leaf2").Rename("MF0;leaf2:MQM8700/U1")
	f.Node("node06").Rename("gpu6 mlx5_0")
	f.Node("node07").Rename("gpu6 mlx5_1")
	names := filepath.Join(t.TempDir(), "names")
	require.NoError(t, os.WriteFile(names, fmt.Appendf(nil, "%v store\n", f.Node("node05").GUID), 0o600))
	c := startLive(t, f, "node_name_map = "+names)

	containsAll(t, c.text("portCounters lid=LEAF2 portNumber=3"), "name: MF0;leaf2:MQM8700/U1", "port: 3")
	containsAll(t, c.text("portCounters lid=store portNumber=1"), "name: store")
	containsAll(t, c.text("portCounters lid=node05 portNumber=1"), "name: store")
	require.ErrorContains(t, c.failure("clrPortCounters lid=gpu6 portNumber=1 select=1"), `"gpu6 mlx5_0" port 1`)
	require.ErrorContains(t, c.failure("portCounters lid=gpu7 portNumber=1"), `is called "gpu7"`)
}

func TestANameIsLookedUpInTheImageThatIsAskedAbout(t *testing.T) {
	c := startCollector(t, nil)
	one, two := c.Port(11, 1), c.Port(12, 1)
	one.LID, two.LID = two.LID, one.LID
	c.Sweep(1)
	containsAll(t, c.text("portCounters lid=node1 portNumber=1"), "lid: 12", "name: node1")
	containsAll(t, c.text("portCounters lid=node1 portNumber=1 imgOff=-1"), "lid: 11", "name: node1")
}

func TestSubnetQueriesTakeANameEitherWay(t *testing.T) {
	testenv.Slow(t)
	f := sim.Small()
	c := startLive(t, f)
	served := ibtest.Serve(t, f)
	for _, way := range [][]string{nil, {"-a", c.address}} {
		result := served.Pmdaib(append([]string{"query", "-o", "nodeguid", "-l", "Leaf2"}, way...)...)
		assert.Equal(t, f.Node("leaf2").GUID.String()+"\n", result.Stdout, result.Stderr)
	}
}
