package httpd

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"pmdaib/internal/testutil/patest"
)

const (
	withTLS     = "tls_server_config:\n  cert_file: loopback.pem\n  key_file: loopback.key\n"
	withClients = withTLS + "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.pem\n"
)

func withUser(t *testing.T, password string) string {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	require.NoError(t, err)
	return "basic_auth_users:\n  ada: " + string(hash) + "\n"
}

func writeSecurity(t *testing.T, dir, text string) string {
	path := filepath.Join(dir, "web.yml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestOffLoopbackNeedsTLSAndAuthentication(t *testing.T) {
	dir, user := patest.Certificates(t), withUser(t, "right")
	for _, address := range []string{":9315", "0.0.0.0:9315", "[::]:9315", "192.0.2.1:9315"} {
		assert.ErrorContains(t, Check(address, ""), "needs web_config", address)
	}
	assert.NoError(t, Check("127.0.0.1:9315", ""))
	for text, complaint := range map[string]string{
		"":      "needs TLS",
		user:    "needs TLS",
		withTLS: "needs authentication",
		withTLS + "  client_auth_type: RequireAnyClientCert\n":                              "needs authentication",
		withTLS + "  client_auth_type: VerifyClientCertIfGiven\n  client_ca_file: ca.pem\n": "needs authentication",
		withTLS + "  client_auth_type: RequireAndVerifyClientCert\n":                        "set client_ca_file",
		withTLS + "basic_auth_users: {ada: right}\n":                                        "not a bcrypt hash",
		withTLS + "basic_auth_user: {}\n":                                                   "basic_auth_user",
		withTLS + "---\n" + user:                                                            "one YAML document",
	} {
		path := writeSecurity(t, dir, text)
		assert.ErrorContains(t, Check(":9315", path), complaint, text)
		_, err := newServer(false, path)
		assert.ErrorContains(t, err, complaint, text)
	}
	for _, text := range []string{withTLS + user, withClients} {
		assert.NoError(t, Check(":9315", writeSecurity(t, dir, text)), text)
	}
}

// asOnTheNetwork applies the rules for other addresses to a port on loopback.
func asOnTheNetwork(t *testing.T, dir, text string) (r *running, address string) {
	s, err := newServer(false, writeSecurity(t, dir, text))
	require.NoError(t, err)
	s.listener, err = net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return start(t, s), s.Addr().String()
}

// fetch trusts the authority in dir, and shows the client's certificate from clientDir, if any.
// Its status is 0 if there is no answer.
func fetch(t *testing.T, url, dir, clientDir string) int {
	authority, err := os.ReadFile(filepath.Join(dir, "ca.pem"))
	require.NoError(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	require.True(t, config.RootCAs.AppendCertsFromPEM(authority))
	if clientDir != "" {
		certificate, err := tls.LoadX509KeyPair(filepath.Join(clientDir, "nameless.pem"), filepath.Join(clientDir, "nameless.key"))
		require.NoError(t, err)
		config.Certificates = []tls.Certificate{certificate}
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestAPasswordIsAskedForOverTLS(t *testing.T) {
	dir := patest.Certificates(t)
	r, address := asOnTheNetwork(t, dir, withTLS+withUser(t, "right"))
	assert.Equal(t, http.StatusOK, fetch(t, "https://ada:right@"+address, dir, ""))
	for _, login := range []string{"", "ada:wrong@", "ada:@", "bo:right@"} {
		assert.Equal(t, http.StatusUnauthorized, fetch(t, "https://"+login+address, dir, ""), login)
	}
	assert.NotEqual(t, http.StatusOK, fetch(t, "http://ada:right@"+address, dir, ""))
	assert.EqualValues(t, 1, r.answered.Load())
}

func TestAClientNeedsACertificateFromTheAuthority(t *testing.T) {
	dir := patest.Certificates(t)
	r, address := asOnTheNetwork(t, dir, withClients)
	assert.Equal(t, http.StatusOK, fetch(t, "https://"+address, dir, dir))
	assert.Zero(t, fetch(t, "https://"+address, dir, ""))
	assert.Zero(t, fetch(t, "https://"+address, dir, patest.Certificates(t)))
	assert.EqualValues(t, 1, r.answered.Load())
}

func TestAFileThatLosesItsUsersAdmitsNobody(t *testing.T) {
	dir := patest.Certificates(t)
	file, err := openSecurityFile(writeSecurity(t, dir, withTLS+withUser(t, "right")), false)
	require.NoError(t, err)
	writeSecurity(t, dir, withTLS)
	file.readAt = time.Time{}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r := start(t, &Server{listener: listener, security: file})
	assert.Equal(t, http.StatusInternalServerError, fetch(t, "https://"+listener.Addr().String(), dir, ""))
	assert.Zero(t, r.answered.Load())
}

func login(password string) string {
	return request("GET", "/", ownHost, "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("ada:"+password)))
}

func TestAChangedPasswordTakesEffect(t *testing.T) {
	dir := t.TempDir()
	inMemory(t, writeSecurity(t, dir, withUser(t, "old")), func(t *testing.T, r *running) {
		assert.Equal(t, http.StatusOK, r.status(login("old")))
		writeSecurity(t, dir, withUser(t, "new"))
		time.Sleep(rereadAfter)
		assert.Equal(t, http.StatusUnauthorized, r.status(login("old")))
		assert.Equal(t, http.StatusOK, r.status(login("new")))
	})
}

func TestTheFilesRateLimitHolds(t *testing.T) {
	inMemory(t, writeSecurity(t, t.TempDir(), "rate_limit: {interval: 1m, burst: 1}\n"), func(t *testing.T, r *running) {
		assert.Equal(t, http.StatusOK, r.status(plain))
		time.Sleep(2 * rereadAfter)
		assert.Equal(t, http.StatusTooManyRequests, r.status(plain))
		time.Sleep(time.Minute)
		assert.Equal(t, http.StatusOK, r.status(plain))
	})
}
