package patest

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"math/big"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pmdaib/internal/testutil/testenv"
)

// Certificates returns a folder with a new authority, ca.pem, and two
// certificates that it signed, each as NAME.pem and NAME.key: "loopback" names
// 127.0.0.1, and "nameless" no host.
func Certificates(t testing.TB) string {
	dir := t.TempDir()
	write := func(name, kind string, der []byte, err error) {
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	}
	var authority *x509.Certificate
	var authorityKey *ecdsa.PrivateKey
	for _, name := range []string{"ca", "loopback", "nameless"} {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		require.NoError(t, err)
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, BasicConstraintsValid: true,
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		}
		switch name {
		case "ca":
			template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign
			authority, authorityKey = template, key
		case "loopback":
			template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
		}
		der, err := x509.CreateCertificate(rand.Reader, template, authority, &key.PublicKey, authorityKey)
		write(name+".pem", "CERTIFICATE", der, err)
		der, err = x509.MarshalPKCS8PrivateKey(key)
		write(name+".key", "PRIVATE KEY", der, err)
	}
	// opapaquery insists on Diffie-Hellman parameters, and then does not use them.
	mersenne := new(big.Int).Sub(new(big.Int).Lsh(big.NewInt(1), 2203), big.NewInt(1))
	der, err := asn1.Marshal([]*big.Int{mersenne, big.NewInt(2)})
	write("dh.pem", "DH PARAMETERS", der, err)
	return dir
}

// Parameters returns the path of an Omni-Path SSL parameters file that uses a
// folder from Certificates, or for "" turns TLS off.
func Parameters(t testing.TB, certificates string) string {
	settings := "<SslSecurityEnabled>0</SslSecurityEnabled>"
	if certificates != "" {
		settings = "<SslSecurityEnabled>1</SslSecurityEnabled>\n<SslSecurityDir>" + certificates + `</SslSecurityDir>
<SslSecurityFFCertificate>nameless.pem</SslSecurityFFCertificate>
<SslSecurityFFPrivateKey>nameless.key</SslSecurityFFPrivateKey>
<SslSecurityFFCaCertificate>ca.pem</SslSecurityFFCaCertificate>
<SslSecurityFFDHParameters>dh.pem</SslSecurityFFDHParameters>
<SslSecurityFFCertChainDepth>1</SslSecurityFFCertChainDepth>`
	}
	path := filepath.Join(t.TempDir(), "tls.xml")
	require.NoError(t, os.WriteFile(path, []byte("<SslSecurityParameters>\n"+settings+"\n</SslSecurityParameters>\n"), 0o600))
	return path
}

// Opapaquery runs Omni-Path's own client against HOST:PORT. It returns what
// that printed, with each run of white space made one space, and whether it succeeded.
func Opapaquery(t testing.TB, address, parameters, args string) (string, bool) {
	t.Helper()
	output, succeeded := RunClient(t, "opapaquery", address, parameters, strings.Fields(args)...)
	return strings.Join(strings.Fields(output), " "), succeeded
}

// RunClient is like [Opapaquery] for either of Omni-Path's clients, and leaves their output as it is.
func RunClient(t testing.TB, tool, address, parameters string, args ...string) (string, bool) {
	t.Helper()
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	words := append([]string{"-b", host, "-p", port, "-T", parameters, "--timeout", "20000"}, args...)
	command := exec.CommandContext(ctx, testenv.Tool(t, tool), words...)
	command.Env = append(os.Environ(), "TZ=UTC")
	output, err := command.CombinedOutput()
	if exit := new(exec.ExitError); !errors.As(err, &exit) {
		require.NoError(t, err)
	}
	return string(output), err == nil
}
