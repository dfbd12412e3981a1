package pcptest

import (
	"net"
	"os"
	"os/user"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/pcp/pmcd"
	"pmdaib/internal/testutil/testenv"
)

// StartProxy starts pmproxy on loopback, without a key server, and returns its
// address once it listens. It ends with the test.
func (p *PMCD) StartProxy() string {
	t := p.t
	t.Helper()
	port := FreePort(t)
	config := p.Path("pmproxy.conf")
	require.NoError(t, os.WriteFile(config, []byte("[pmproxy]\nredis.enabled = false\n[redis]\nenabled = false\n"+
		"[keys]\nenabled = false\n[discover]\nenabled = false\n[pmsearch]\nenabled = false\n[pmseries]\nenabled = false\n"), 0o644))
	self, err := user.Current()
	require.NoError(t, err)
	proxy := p.Command("pmproxy", "-f", "-A", "-U", self.Username, "-c", config, "-i", "127.0.0.1", "-p", port,
		"-s", p.Path("run/pmproxy.socket"), "-l", p.Path("log/pmproxy.log"))
	require.NoError(t, proxy.Start())
	t.Cleanup(func() { _ = proxy.Wait() })
	return AwaitListener(t, port)
}

// FreePort returns a TCP port that nothing on loopback is listening on.
func FreePort(t testing.TB) string {
	t.Helper()
	port, err := pmcd.FreePort()
	require.NoError(t, err)
	return strconv.Itoa(port)
}

// AwaitListener waits for a TCP port on loopback to open, and returns its address.
func AwaitListener(t testing.TB, port string) string {
	t.Helper()
	address := "127.0.0.1:" + port
	require.True(t, testenv.Until(func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}), "nothing listens on %s", address)
	return address
}
