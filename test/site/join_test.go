package site

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/pcptest"
)

var portKey = regexp.MustCompile(`0x[0-9a-f]{16}:\d+`)

// startShares starts two collectors that divide one fabric between them.
func startShares(t *testing.T, f *sim.Fabric) []*site {
	t.Helper()
	return []*site{startCollector(t, f, "share = 1/2\n"), startCollector(t, f, "share = 2/2\n")}
}

// renameHost makes an archive look as if another machine had recorded it, since
// pmseries tells sources apart by their host names. PCP 6.0 takes the name from
// the archive's header, and PCP 7 from its hostname label.
func (s *site) renameHost(archive, host string) {
	s.t.Helper()
	rules := fmt.Sprintf("global { hostname -> %[1]s }\nlabel context \"hostname\" { value -> %[1]q }\n", host)
	s.run("pmlogrewrite", "-i", "-c", s.write("rename", rules), archive)
}

func TestTwoCollectorsCoverEachPortOnceAndPmseriesJoinsThem(t *testing.T) {
	t.Parallel()
	const metric = "infiniband.fabric.port.out.bytes"
	f := healthyFabric()
	shares := startShares(t, f)
	central, port := shares[0], pcptest.FreePort(t)
	central.background("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
	pcptest.AwaitListener(t, port)
	config := central.write("pmseries.conf", "[redis]\nenabled = true\nservers = 127.0.0.1:"+port+"\n[pmseries]\nenabled = true\n")
	pmseries := func(args ...string) string {
		return central.run("pmseries", append([]string{"-c", config, "-h", "127.0.0.1", "-p", port}, args...)...)
	}

	var covered []string
	for i, s := range shares {
		values := s.Info(metric)[metric]
		require.NotEmpty(t, values)
		for instance := range values {
			covered = append(covered, portKey.FindString(instance))
		}
		archive := s.record("archive", "log mandatory on 1 sec { "+metric+" }\n", 2)
		s.renameHost(archive, fmt.Sprint("collector", i))
		pmseries("--load", archive)
	}
	assert.ElementsMatch(t, keys(f.LinkedPorts()), covered)

	// The answer has a line for each collector's series, and under it one for
	// each value, which ends in a hash of its instance.
	var answered []string
	var instances string
	for line := range strings.Lines(pmseries(metric + "[samples:1]")) {
		switch fields := strings.Fields(line); len(fields) {
		case 0:
		case 1:
			instances = pmseries("--instances", fields[0])
		default:
			instance := regexp.MustCompile(`inst .* series ` + fields[len(fields)-1]).FindString(instances)
			answered = append(answered, portKey.FindString(instance))
		}
	}
	assert.ElementsMatch(t, keys(f.LinkedPorts()), answered)
}
