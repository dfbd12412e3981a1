package fe

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// Credentials names the PEM files of one side of a TLS connection.
type Credentials struct {
	Certificate, Key string
	Authority        string // which must have signed the other side's certificate
}

// Server returns settings that admit only clients with a certificate from the authority.
func (c Credentials) Server() (*tls.Config, error) {
	if c.Certificate == "" || c.Authority == "" {
		return nil, errors.New("TLS needs a certificate, its key and the clients' authority")
	}
	config, authority, err := c.load()
	if err != nil {
		return nil, err
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, authority
	return config, nil
}

// Client returns settings that verify the server, against the system's
// authorities if none is named. With anyName, its certificate need not name
// the host, as those made for Omni-Path seldom do.
func (c Credentials) Client(anyName bool) (*tls.Config, error) {
	if anyName && c.Authority == "" {
		return nil, errors.New("a certificate for any name is accepted only from an authority that you name")
	}
	config, authority, err := c.load()
	if err != nil {
		return nil, err
	}
	config.RootCAs = authority
	if anyName {
		config.InsecureSkipVerify = true // the chain is verified below
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: authority, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	return config, nil
}

func (c Credentials) load() (config *tls.Config, authority *x509.CertPool, err error) {
	config = &tls.Config{MinVersion: tls.VersionTLS12}
	if c.Certificate != "" || c.Key != "" {
		pair, err := tls.LoadX509KeyPair(c.Certificate, c.Key)
		if err != nil {
			return nil, nil, fmt.Errorf("TLS certificate %q and key %q: %w", c.Certificate, c.Key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if c.Authority != "" {
		pem, err := os.ReadFile(c.Authority)
		if err != nil {
			return nil, nil, err
		}
		authority = x509.NewCertPool()
		if !authority.AppendCertsFromPEM(pem) {
			return nil, nil, fmt.Errorf("%s holds no PEM certificate", c.Authority)
		}
	}
	return config, authority, nil
}
