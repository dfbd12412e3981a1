package pcptest

import (
	"fmt"
	"net"
	"os"
	"os/user"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/pmcd"
)

// StartProxy starts pmproxy on loopback, without a key server, and returns its
// address once it listens. It ends with the test.
func (p *PMCD) StartProxy() string {
	t := p.t
	t.Helper()
	port, err := pmcd.FreePort()
	require.NoError(t, err)
	config := p.Path("pmproxy.conf")
	require.NoError(t, os.WriteFile(config, []byte("[pmproxy]\nredis.enabled = false\n[redis]\nenabled = false\n"+
		"[keys]\nenabled = false\n[discover]\nenabled = false\n[pmsearch]\nenabled = false\n[pmseries]\nenabled = false\n"), 0o644))
	self, err := user.Current()
	require.NoError(t, err)
	proxy := p.Command("pmproxy", "-f", "-A", "-U", self.Username, "-c", config, "-i", "127.0.0.1", "-p", fmt.Sprint(port),
		"-s", p.Path("run/pmproxy.socket"), "-l", p.Path("log/pmproxy.log"))
	require.NoError(t, proxy.Start())
	t.Cleanup(func() { _ = proxy.Wait() })

	address := fmt.Sprint("127.0.0.1:", port)
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, 30*time.Second, 20*time.Millisecond, "pmproxy does not listen")
	return address
}
