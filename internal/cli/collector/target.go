// Package collector is how a subcommand reaches the agent, other hosts' collectors or a Fabric Executive.
package collector

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"pmdaib/internal/serve/fe"
	"pmdaib/internal/text/textfile"
)

// Target says whom to ask.
type Target struct {
	Socket string // the local agent's, used if there is no Host
	Host   string // HOST or HOST:PORT
	Fabric string // DEV:PORT, or "" for a collector's first

	// Credentials override those of ParametersFile, an Omni-Path SSL parameters file.
	Credentials    fe.Credentials
	ParametersFile string
	AnyName        bool
}

// Dial connects. Off loopback it uses TLS, unless ParametersFile turns that off.
func (t Target) Dial(ctx context.Context) (*fe.Client, error) {
	dial := t.dialHost
	if t.Host == "" {
		dial = t.dialSocket
	}
	client, err := dial(ctx)
	if err != nil || t.Fabric == "" {
		return client, err
	}
	if err := client.UseFabric(ctx, t.Fabric); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

func (t Target) dialSocket(ctx context.Context) (*fe.Client, error) {
	client, err := fe.Dial(ctx, "unix", t.Socket, nil)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("no fabric collector answers at %s: add a line such as `fabric via mlx5_0:1` "+
			"to the agent's config and send it SIGHUP, or ask a collector on another host with -h", t.Socket)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("only root and PCP's group can open %s", t.Socket)
	}
	return client, err
}

func (t Target) dialHost(ctx context.Context) (*fe.Client, error) {
	host, port, err := net.SplitHostPort(t.Host)
	if err != nil {
		host, port = strings.Trim(t.Host, "[]"), strconv.Itoa(fe.DefaultPort)
	}
	security, err := t.security(host)
	if err != nil {
		return nil, err
	}
	return fe.Dial(ctx, "tcp", net.JoinHostPort(host, port), security)
}

// security returns nil for no TLS.
func (t Target) security(host string) (*tls.Config, error) {
	address, _ := netip.ParseAddr(host) // a name gives the zero address
	wanted := !address.IsLoopback() && !strings.EqualFold(host, "localhost")
	var fromFile fe.Credentials
	if t.ParametersFile != "" {
		var err error
		fromFile, wanted, err = readParameters(t.ParametersFile)
		if err != nil {
			return nil, err
		}
	}
	if !wanted && t.Credentials == (fe.Credentials{}) {
		return nil, nil
	}
	return fe.Credentials{
		Certificate: cmp.Or(t.Credentials.Certificate, fromFile.Certificate),
		Key:         cmp.Or(t.Credentials.Key, fromFile.Key),
		Authority:   cmp.Or(t.Credentials.Authority, fromFile.Authority),
	}.Client(t.AnyName)
}

const maxParametersSize = 1 << 20

func readParameters(path string) (credentials fe.Credentials, enabled bool, err error) {
	file, err := textfile.ReadFile(path, maxParametersSize)
	if err != nil {
		return credentials, false, err
	}
	settings, err := parseElements(file.Text())
	if err != nil {
		return credentials, false, fmt.Errorf("%s: %w", path, err)
	}
	switch settings["sslsecurityenabled"] {
	case "0":
		return credentials, false, nil
	case "1":
	default:
		return credentials, false, fmt.Errorf("%s: SslSecurityEnabled must be there, and be 0 or 1", path)
	}
	if settings["sslsecurityffcacrlenabled"] == "1" {
		return credentials, false, fmt.Errorf("%s: revocation lists are not checked; set SslSecurityFFCaCRLEnabled to 0 to go without", path)
	}
	inFolder := func(element string) string {
		name := settings[element]
		if name == "" || filepath.IsAbs(name) {
			return name
		}
		return filepath.Join(settings["sslsecuritydir"], name)
	}
	return fe.Credentials{
		Certificate: inFolder("sslsecurityffcertificate"),
		Key:         inFolder("sslsecurityffprivatekey"),
		Authority:   inFolder("sslsecurityffcacertificate"),
	}, true, nil
}

// parseElements returns the text of each element, at any depth, by its name in lower case.
func parseElements(document string) (map[string]string, error) {
	decoder := xml.NewDecoder(strings.NewReader(document))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	elements := map[string]string{}
	for open := ""; ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return elements, nil
		}
		switch token := token.(type) {
		case nil:
			return nil, err
		case xml.StartElement:
			open = strings.ToLower(token.Name.Local)
		case xml.EndElement:
			open = ""
		case xml.CharData:
			if value := strings.TrimSpace(string(token)); value != "" {
				elements[open] = value
			}
		}
	}
}
