package collector

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"pmdaib/internal/serve/fe"
	"pmdaib/internal/testutil/patest"
)

func TestTLSIsTheDefaultOffLoopback(t *testing.T) {
	for host, wanted := range map[string]bool{"127.0.0.1": false, "::1": false, "localhost": false, "192.0.2.1": true, "collector": true} {
		security, err := Target{}.security(host)
		require.NoError(t, err)
		assert.Equal(t, wanted, security != nil, host)
	}
	security, err := Target{ParametersFile: patest.Parameters(t, "")}.security("collector")
	require.NoError(t, err)
	assert.Nil(t, security)
}

const parametersFile = `<?xml version="1.0" encoding="utf-16"?>
<Config><SslSecurityParameters>
	<SslSecurityEnabled> 1 <!-- on --></SslSecurityEnabled>
	<SslSecurityDir>/etc/tls</SslSecurityDir>
	<SslSecurityFFCertificate>cert.pem</SslSecurityFFCertificate>
	<SslSecurityFFPrivateKey>/root/key.pem</SslSecurityFFPrivateKey>
	<SSLSECURITYFFCACERTIFICATE>ca.pem</SSLSECURITYFFCACERTIFICATE>
</SslSecurityParameters></Config>
`

func TestParametersFilesAsPeopleSaveThem(t *testing.T) {
	read := func(content string) (fe.Credentials, error) {
		path := filepath.Join(t.TempDir(), "tls.xml")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		credentials, _, err := readParameters(path)
		return credentials, err
	}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(parametersFile)
	require.NoError(t, err)
	for _, content := range []string{parametersFile, wide, "\ufeff" + strings.ReplaceAll(parametersFile, "\n", "\r\n\r\n"), "$ cat tls.xml\n" + parametersFile} {
		credentials, err := read(content)
		require.NoError(t, err)
		assert.Equal(t, fe.Credentials{Certificate: "/etc/tls/cert.pem", Key: "/root/key.pem", Authority: "/etc/tls/ca.pem"}, credentials)
	}
	for content, want := range map[string]string{
		"":                   "SslSecurityEnabled",
		parametersFile[:150]: "syntax error",
		parametersFile + "<SslSecurityFFCaCRLEnabled>1</SslSecurityFFCaCRLEnabled>": "revocation",
	} {
		_, err := read(content)
		require.ErrorContains(t, err, want)
	}
}

func FuzzParameters(f *testing.F) {
	f.Add(parametersFile)
	f.Fuzz(func(t *testing.T, content string) {
		elements, err := parseElements(content)
		require.NotEqual(t, elements == nil, err == nil)
	})
}
