package kernel

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/sim"
	"pmdaib/mad"
	"pmdaib/test/kernel/relay"
)

const (
	mKey     = 0x1122334455667788
	mKeyText = "0x1122334455667788"
)

// keyedFabric is smallFabric with an M_Key on every node, the local one included.
func keyedFabric() (*sim.Fabric, *sim.Port) {
	f, own := smallFabric()
	for _, node := range f.Nodes() {
		node.SetMKey(mKey, true)
	}
	return f, own
}

func violations(f *sim.Fabric) (count int) {
	for _, node := range f.Nodes() {
		count += node.KeyViolations()
	}
	return count
}

func testRightMKey(t *testing.T) {
	f, own := keyedFabric()
	plugRelay(t, own, 0)
	file := filepath.Join(t.TempDir(), "mkey")
	require.NoError(t, os.WriteFile(file, []byte(mKeyText+"\n"), 0o600))

	want := nodesIn(run(t, "ibnetdiscover", "-y", mKeyText))
	require.Len(t, want, len(f.Nodes()))
	assert.Equal(t, want, nodesIn(run(t, agentPath, "discover", "--m_key-file", file)))

	f.ResetStats()
	a := startCollector(t, "mkey_file = "+file)
	a.await(wholeFabric(f))
	a.await(switchPort(own))
	assert.Zero(t, violations(f))
	assert.GreaterOrEqual(t, f.Stats().Count(mad.ClassDirectedSMP, mad.AttrNodeInfo), len(f.Nodes()), "it discovers by SMPs")
	assert.NotContains(t, a.AgentLog(), mKeyText[2:])
}

func testNoMKey(t *testing.T) {
	f, own := keyedFabric()
	plugRelay(t, own, 0)
	a := startCollector(t)
	a.await(wholeFabric(f))
	a.await(localCounters(own, "mad"))
	a.await(switchPort(own))
	assert.NotZero(t, violations(f))
	assert.NotZero(t, f.Stats().Count(mad.ClassSA, mad.AttrLinkRecord), "it discovers from the SA")
	assert.Contains(t, a.AgentLog(), "M_Key")
	assert.Contains(t, checkReport(t), "mkey_file")
}

func testPKeyAtIndex1(t *testing.T) {
	f, own := smallFabric()
	own.SetPKeys(0x8012, 0xffff)
	adapter := plugRelay(t, own, 0)

	// The relay must refuse index 0, or the rest would prove nothing.
	assert.Error(t, exec.Command(agentPath, "perfquery", "--pkey-idx=0", "--timeout=200").Run())
	mistakes := adapter.TakeMistakes()
	require.NotEmpty(t, mistakes)
	assert.ErrorIs(t, mistakes[0], relay.ErrPKeyIndex)

	// The kernel acknowledges each segment of a table with the index at which it arrived.
	assert.Len(t, nodesIn(run(t, agentPath, "discover", "--sa")), len(f.Nodes()))
	a := startCollector(t)
	a.await(wholeFabric(f))
	a.await(localCounters(own, "mad"))
	a.await(switchPort(own))
}
