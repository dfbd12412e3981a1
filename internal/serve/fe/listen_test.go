package fe

import (
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/patest"
)

func TestTheSocketIsPrivateWhateverTheUmask(t *testing.T) {
	dir := t.TempDir()
	defer syscall.Umask(syscall.Umask(0))
	for group, want := range map[int]os.FileMode{NoGroup: 0o600, os.Getgid(): 0o660} {
		listener, err := ListenUnix(SocketPath(dir), group)
		require.NoError(t, err)
		info, err := os.Stat(SocketPath(dir))
		require.NoError(t, err)
		assert.Equal(t, want, info.Mode().Perm())
		require.NoError(t, listener.Close())
		assert.NoFileExists(t, SocketPath(dir))
	}
}

func TestOnlyADeadAgentsSocketIsReplaced(t *testing.T) {
	path := SocketPath(t.TempDir())
	first, err := ListenUnix(path, NoGroup)
	require.NoError(t, err)
	_, err = ListenUnix(path, NoGroup)
	require.ErrorIs(t, err, ErrSocketInUse)

	first.(*net.UnixListener).SetUnlinkOnClose(false)
	require.NoError(t, first.Close())
	next, err := ListenUnix(path, NoGroup)
	require.NoError(t, err)
	require.NoError(t, next.Close())

	require.NoError(t, os.WriteFile(path, []byte("notes"), 0o600))
	_, err = ListenUnix(path, NoGroup)
	require.Error(t, err)
	assert.FileExists(t, path)
}

func TestPlainTCPIsLoopbackOnly(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		_, err := ListenTCP(address, nil)
		require.ErrorContains(t, err, "needs TLS", address)
	}
}

func TestTLSVerifiesBothSides(t *testing.T) {
	site, stranger := patest.Certificates(t), patest.Certificates(t)
	credentials := func(own, name, authority string) Credentials {
		c := Credentials{Authority: filepath.Join(authority, "ca.pem")}
		if own != "" {
			c.Certificate, c.Key = filepath.Join(own, name+".pem"), filepath.Join(own, name+".key")
		}
		return c
	}
	listen := func(name string) string {
		security, err := credentials(site, name, site).Server()
		require.NoError(t, err)
		listener, err := ListenTCP("127.0.0.1:0", security)
		require.NoError(t, err)
		return serveOn(t, troubledServer(), listener).String()
	}
	named, nameless := listen("loopback"), listen("nameless")

	for name, c := range map[string]struct {
		address        string
		client         Credentials
		anyName, works bool
	}{
		"all in order":                {named, credentials(site, "nameless", site), false, true},
		"no client certificate":       {named, credentials("", "", site), false, false},
		"a stranger's":                {named, credentials(stranger, "nameless", site), false, false},
		"an unknown server":           {named, credentials(site, "nameless", stranger), false, false},
		"a server with no name":       {nameless, credentials(site, "nameless", site), false, false},
		"which is allowed":            {nameless, credentials(site, "nameless", site), true, true},
		"but not from just any owner": {nameless, credentials(site, "nameless", stranger), true, false},
	} {
		security, err := c.client.Client(c.anyName)
		require.NoError(t, err, name)
		client, err := Dial(t.Context(), "tcp", c.address, security)
		assert.Equal(t, c.works, err == nil && answers(t.Context(), client), name)
		if err == nil {
			client.Close()
		}
	}
	plain, err := Dial(t.Context(), "tcp", named, nil)
	require.NoError(t, err)
	defer plain.Close()
	assert.False(t, answers(t.Context(), plain))
}
