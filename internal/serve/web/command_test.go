package web_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/config"
	"pmdaib/internal/serve/web"
	"pmdaib/internal/sim"
	"pmdaib/internal/testutil/patest"
)

func TestCommandSaysWhatIsMissingAndKeepsTheOldPage(t *testing.T) {
	for lines, want := range map[string]string{
		"":                       "fabric via mlx5_0:1",
		"fabric via absent0:1\n": "first sweep of the fabric has not finished; if that lasts, `pmdaib check`",
	} {
		a := startAgent(t, sim.Small(), lines)
		path := filepath.Join(t.TempDir(), "fabric.html")
		require.NoError(t, os.WriteFile(path, []byte("old"), 0o644))
		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			output, err := a.report("-o", path)
			assert.Error(t, err)
			assert.Contains(t, output, want)
		}, time.Minute, 50*time.Millisecond)
		kept, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, "old", string(kept))
	}
}

func TestCommandAsksOverTLSForAChosenFabric(t *testing.T) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	dir := patest.Certificates(t)
	a := startAgent(t, sim.Small(), fmt.Sprintf("fabric via absent0:1\n%slisten = %v\n"+
		"tls_cert = %[3]s/loopback.pem\ntls_key = %[3]s/loopback.key\ntls_client_ca = %[3]s/ca.pem\n", collecting, free.Addr(), dir))
	remote := []string{"-h", free.Addr().String(), "--tls-ca", dir + "/ca.pem", "--tls-cert", dir + "/nameless.pem", "--tls-key", dir + "/nameless.key"}
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		output, err := a.report(append(remote, "--fabric", "ibsim0:1")...)
		require.NoError(t, err, output)
		assert.Regexp(t, `(?s)^<!DOCTYPE html>.*"via":"ibsim0:1".*"node12".*</html>\n$`, output)
	}, time.Minute, 100*time.Millisecond)

	output, err := a.report(append(remote, "--fabric", "mlx5_9:1")...)
	assert.Error(t, err)
	assert.Contains(t, output, "no fabric via mlx5_9:1")
	output, err = a.report("--fabric", "ibsim0:1", "-o", filepath.Join(dir, "absent", "fabric.html"))
	assert.Error(t, err)
	assert.Contains(t, output, "no such file or directory")
}

func TestAShareShowsTheWholeFabricAndSaysWhatItDoesNotRead(t *testing.T) {
	f := sim.Small()
	s := snapshotIn(t, startAgent(t, f, collecting+"share = 1/2\n").awaitPage(anyPage))
	for _, port := range f.LinkedPorts() {
		owned, index := config.Share{Index: 1, Count: 2}.Owns(port.Node.GUID), indexOf(s, port)
		assert.Equal(t, !owned, s.Ports.Marks[index]&web.NotRead != 0, port)
		assert.True(t, owned || s.Ports.Errors[index] == web.None, port)
		assert.EqualValues(t, indexOf(s, port.Peer()), s.Ports.Peer[index], port)
	}
}

func TestASwitchThatIsOffKeepsItsPlace(t *testing.T) {
	f := sim.Small()
	a := startAgent(t, f, collecting)
	a.awaitPage(anyPage)
	f.Node("spine1").PowerOff()
	s := snapshotIn(t, a.awaitPage(func(s *web.Snapshot) bool { return len(s.Nodes.Absent) == 1 }))
	gone := s.Nodes.Absent[0]
	assert.Equal(t, "spine1", s.Nodes.Name[gone])
	assert.Equal(t, "Spine", s.Tiers[s.Nodes.Tier[gone]])
	assert.Equal(t, web.Down, s.Ports.Marks[indexOf(s, f.Port("spine1:1"))])
	assert.Equal(t, web.Down, s.Ports.Marks[indexOf(s, f.Port("leaf1:7"))])
}
