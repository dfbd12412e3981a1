package httpd

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"

	"github.com/prometheus/exporter-toolkit/web"
	"go.yaml.in/yaml/v2"
	"golang.org/x/crypto/bcrypt"
	"golang.org/x/time/rate"

	"pmdaib/internal/text/textfile"
)

const maxFileSize = 1 << 20

// Check says why a server could not start on that address with that file. It binds nothing.
func Check(address, securityPath string) error {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err == nil {
		_, err = readSecurity(securityPath, resolved.IP.IsLoopback())
	}
	return err
}

// readSecurity reads the file that Prometheus's exporters take as --web.config.file.
// Their library's own server is not used, as it would go on serving anybody once
// the file had lost its users, and would spend a whole core on wrong passwords.
func readSecurity(path string, loopback bool) (*security, error) {
	if path == "" && loopback {
		return &security{}, nil
	} else if path == "" {
		return nil, errors.New("an address other than loopback needs web_config, with TLS and authentication")
	}
	file, err := textfile.ReadFile(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	s, err := parseSecurity(file.Text(), filepath.Dir(path))
	if err == nil && !loopback {
		err = s.checkForNetwork()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// parseSecurity refuses whatever it would have to ignore, since that could leave the door open.
func parseSecurity(text, folder string) (*security, error) {
	file := web.Config{TLSConfig: web.TLSConfig{MinVersion: tls.VersionTLS12}}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.SetStrict(true)
	if err := decoder.Decode(&file); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var more *web.Config
	if err := decoder.Decode(&more); more != nil || err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.New("want one YAML document; remove the --- between the settings")
	}
	s := &security{users: map[string]string{}, headers: file.HTTPConfig.Header}
	for user, hash := range file.Users {
		if _, err := bcrypt.Cost([]byte(hash)); err != nil {
			return nil, fmt.Errorf("basic_auth_users: the password of %.64q is not a bcrypt hash; make one with htpasswd -nBC 10", user)
		}
		s.users[user] = string(hash)
	}
	if limit := file.RateLimiterConfig; limit.Interval > 0 {
		s.limiter = rate.NewLimiter(rate.Every(limit.Interval), max(limit.Burst, 1))
	}
	if !file.TLSConfig.IsEnabled() {
		return s, nil
	}
	file.TLSConfig.SetDirectory(folder)
	var err error
	s.tls, err = web.ConfigToTLSConfig(&file.TLSConfig)
	if err != nil {
		return nil, fmt.Errorf("tls_server_config: %w", err)
	}
	if s.tls.ClientAuth >= tls.VerifyClientCertIfGiven && s.tls.ClientCAs == nil {
		return nil, errors.New("tls_server_config: set client_ca_file, or any certificate that this machine trusts would be admitted")
	}
	// A resumed session would outlast a change in who is admitted.
	s.tls.SessionTicketsDisabled = true
	return s, nil
}
