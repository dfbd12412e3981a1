package httpd

import (
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

// rereadAfter is how soon a renewed certificate or a changed password takes effect.
const rereadAfter = time.Second

// security is who may ask, and over what.
type security struct {
	tls *tls.Config // nil for plain HTTP
	// users holds bcrypt hashes by name.
	users   map[string]string
	headers map[string]string
	limiter *rate.Limiter // nil for no limit
}

func (s *security) allowsAnother() bool { return s.limiter == nil || s.limiter.Allow() }

func (s *security) certifies(host string) bool {
	if s.tls == nil {
		return false
	}
	certificate, err := s.tls.GetCertificate(&tls.ClientHelloInfo{})
	return err == nil && certificate.Leaf.VerifyHostname(host) == nil
}

// checkForNetwork says why the settings would not do beyond loopback.
func (s *security) checkForNetwork() error {
	switch {
	case s.tls == nil:
		return errors.New("an address other than loopback needs TLS: set cert_file and key_file under tls_server_config")
	case len(s.users) == 0 && s.tls.ClientAuth != tls.RequireAndVerifyClientCert:
		return errors.New("an address other than loopback needs authentication: set basic_auth_users, or client_auth_type: RequireAndVerifyClientCert")
	}
	return nil
}

// securityFile follows the file as it changes. While the file is unusable, nobody is admitted.
type securityFile struct {
	path              string
	loopback, usesTLS bool
	log               *zap.Logger

	lock   sync.Mutex
	readAt time.Time
	last   *security // the last that was usable
	err    error
}

func openSecurityFile(path string, loopback bool) (*securityFile, error) {
	first, err := readSecurity(path, loopback)
	if err != nil {
		return nil, err
	}
	return &securityFile{path: path, loopback: loopback, usesTLS: first.tls != nil, readAt: time.Now(), last: first}, nil
}

func (f *securityFile) current() (*security, error) {
	f.lock.Lock()
	defer f.lock.Unlock()
	if time.Since(f.readAt) < rereadAfter {
		return f.last, f.err
	}
	next, err := readSecurity(f.path, f.loopback)
	if err == nil && (next.tls != nil) != f.usesTLS {
		err = fmt.Errorf("%s: to turn TLS on or off, send the agent SIGHUP", f.path)
	}
	if err == nil {
		if old := f.last.limiter; old != nil && next.limiter != nil && old.Limit() == next.limiter.Limit() && old.Burst() == next.limiter.Burst() {
			next.limiter = old
		}
		f.last = next
	} else if f.err == nil || f.err.Error() != err.Error() {
		f.log.Error("refusing web requests until web_config is fixed", zap.Error(err))
	}
	f.readAt, f.err = time.Now(), err
	return f.last, f.err
}

// tlsConfig shakes hands by the last usable settings, so that a client can be told of a fault.
func (f *securityFile) tlsConfig(*tls.ClientHelloInfo) (*tls.Config, error) {
	security, _ := f.current()
	return security.tls, nil
}
