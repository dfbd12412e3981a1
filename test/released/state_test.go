package released_test

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
)

var instanceLine = regexp.MustCompile(`inst \[(\d+) or "([^"]*)"\]`)

// instanceNumbers returns the number of each instance name in the output of pminfo or pmdumplog.
func instanceNumbers(output string) map[string]string {
	numbers := map[string]string{}
	for _, match := range instanceLine.FindAllStringSubmatch(output, -1) {
		numbers[match[2]] = match[1]
	}
	return numbers
}

// The samples' numbers come from a history of changes, so an agent that ignored
// the files would number its ports and groups differently.
func TestInstancesKeepTheNumbersThatTheArchiveHas(t *testing.T) {
	c := upgraded(t)
	c.start()
	for _, metric := range []string{
		"infiniband.hca.type",
		"infiniband.port.lid",
		"infiniband.fabric.nodes",
		"infiniband.fabric.port.state",
		"infiniband.fabric.group.internal.ports",
		"infiniband.fabric.diff.count",
	} {
		recorded := instanceNumbers(c.Run("pmdumplog", releasedArchive(), metric))
		require.NotEmpty(t, recorded, metric)
		assert.Subset(t, instanceNumbers(c.Run("pminfo", "-f", metric)), recorded, metric)
	}

	for _, cache := range []string{"91.0", "91.1", "91.3", "91.6", "91.11"} {
		assert.Contains(t, contents(t, c.Path(stateFolder, cache)), contents(t, sample("state", cache)), "a record is lost")
	}
}

func TestANewPortFollowsTheReleasedOnesDespiteADamagedLine(t *testing.T) {
	c := upgraded(t)
	damaged := contents(t, sample("state", "91.3")) + "50000000 garbled\n"
	require.NoError(t, os.WriteFile(c.Path(stateFolder, "91.3"), []byte(damaged), 0o644))
	newcomer, switchPort := c.fabric.AddNode(sim.NodeSpec{Name: "newcomer"}).Port(1), c.fabric.Port("leaf1:5")
	newcomer.Connect(switchPort)
	c.start()

	numbers := instanceNumbers(c.Run("pminfo", "-f", "infiniband.fabric.port.state"))
	assert.ElementsMatch(t, []string{"38", "39"}, []string{
		numbers[fmt.Sprintf("%s:1 newcomer", newcomer.Node.GUID)], numbers[fmt.Sprintf("%s:5 leaf1", switchPort.Node.GUID)],
	})
}

// An agent that ignored the baselines would take the fabric for its own, and find no difference.
func TestTheReleasedBaselinesStayInForce(t *testing.T) {
	const first, accepted = "infiniband.baseline.ibsim0.1.first", "infiniband.baseline.ibsim0.1.accepted"
	t.Run("the accepted one lacks a cable", func(t *testing.T) {
		c := upgraded(t)
		c.start()
		assert.Equal(t, "1", c.differences())
		const text = "infiniband.fabric.diff.text"
		assert.Contains(t, c.Info(text)[text], localPort+"/cable_added/0x0002c90300000100:2")
		assert.Equal(t, contents(t, sample("state", accepted)), contents(t, c.Path(stateFolder, accepted)))
	})
	t.Run("the first one also lacks a host and its cable", func(t *testing.T) {
		c := upgraded(t)
		require.NoError(t, os.Remove(c.Path(stateFolder, accepted)))
		c.start()
		assert.Equal(t, "3", c.differences())
		assert.Equal(t, contents(t, sample("state", first)), contents(t, c.Path(stateFolder, first)))
	})
}
