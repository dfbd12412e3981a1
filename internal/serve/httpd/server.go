// Package httpd is the agent's web server. The agent runs as root, so the
// server admits only reading, only by those who may, and only so much of it.
package httpd

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	maxHeaderBytes = 16 << 10
	// maxRequests is how many are answered at once.
	maxRequests = 32

	readTimeout  = 10 * time.Second
	writeTimeout = time.Minute
	// idleTimeout lets Prometheus keep its connection from one scrape to the next.
	idleTimeout = 5 * time.Minute
)

// Server listens on one address.
type Server struct {
	listener net.Listener
	loopback bool
	security *securityFile
	hostname string
}

// Listen binds an address. securityPath names a file in the format of
// Prometheus's exporters, and may be "" only for a loopback address.
func Listen(address, securityPath string) (*Server, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	s, err := newServer(resolved.IP.IsLoopback(), securityPath)
	if err != nil {
		return nil, err
	}
	s.listener, err = net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func newServer(loopback bool, securityPath string) (*Server, error) {
	file, err := openSecurityFile(securityPath, loopback)
	if err != nil {
		return nil, err
	}
	hostname, err := os.Hostname()
	return &Server{loopback: loopback, security: file, hostname: strings.ToLower(hostname)}, err
}

// Addr returns the address that is bound.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Serve answers until ctx ends, and returns once handler is no longer in use.
func (s *Server) Serve(ctx context.Context, handler http.Handler, log *zap.Logger) error {
	var (
		crowd     crowd
		running   sync.WaitGroup
		protocols http.Protocols
	)
	// With HTTP/1 alone a connection has one request, so the bound on connections holds for both.
	protocols.SetHTTP1(true)
	s.security.log = log
	server := &http.Server{
		Handler: s.guard(ctx, handler), Protocols: &protocols, DisableGeneralOptionsHandler: true,
		MaxHeaderBytes: maxHeaderBytes, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnState: func(conn net.Conn, state http.ConnState) {
			crowd.note(conn, state)
			switch state {
			case http.StateNew:
				running.Add(1)
			case http.StateClosed:
				running.Done()
			}
		},
		ErrorLog: quietLog(log),
	}
	listener := net.Listener(newPacedListener(s.listener))
	if s.security.usesTLS {
		listener = tls.NewListener(listener, &tls.Config{GetConfigForClient: s.security.tlsConfig})
	}
	stop := context.AfterFunc(ctx, func() { listener.Close() })
	defer stop()
	err := server.Serve(listener)
	crowd.closeAll()
	running.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// guard passes on the requests that may be answered.
func (s *Server) guard(serving context.Context, next http.Handler) http.Handler {
	logins := newLogins(serving)
	answering := make(chan struct{}, maxRequests)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		security, err := s.security.current()
		if err != nil {
			refuse(w, http.StatusInternalServerError, "The file in web_config cannot be used. The agent's log says why.")
			return
		}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("X-Frame-Options", "deny")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		for name, value := range security.headers {
			w.Header().Set(name, value)
		}
		switch {
		case s.loopback && !s.isOwnName(r.Host, security):
			refuse(w, http.StatusMisdirectedRequest, "On loopback, this server answers only to localhost, a loopback address or this machine's name.")
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			refuse(w, http.StatusMethodNotAllowed, "This server is read-only.")
		case r.ContentLength != 0:
			refuse(w, http.StatusRequestEntityTooLarge, "A request may have no body.")
		case !logins.admit(w, r, security.users):
		case !security.allowsAnother():
			refuse(w, http.StatusTooManyRequests, "The rate_limit in web_config has been reached.")
		default:
			select {
			case answering <- struct{}{}:
				defer func() { <-answering }()
				next.ServeHTTP(w, r)
			default:
				Busy(w)
			}
		}
	})
}

// isOwnName keeps out a foreign site that has pointed its own name at loopback.
// Any port will do, since a tunnel changes it.
func (s *Server) isOwnName(host string, security *security) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.TrimSuffix(strings.ToLower(strings.Trim(host, "[]")), ".")
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback()
	}
	short, _, _ := strings.Cut(s.hostname, ".")
	return host == "localhost" || host == s.hostname || host == short || security.certifies(host)
}

// refuse also ends the connection, so that no body is read.
func refuse(w http.ResponseWriter, status int, why string) {
	w.Header().Set("Connection", "close")
	http.Error(w, why, status)
}

// Busy tells a client to come back shortly.
func Busy(w http.ResponseWriter) {
	w.Header().Set("Retry-After", "1")
	refuse(w, http.StatusServiceUnavailable, "Too many requests are being answered. Try again.")
}

// AcceptsGzip reports whether a client takes an answer that is compressed so.
func AcceptsGzip(r *http.Request) bool {
	for coding := range strings.SplitSeq(strings.ToLower(strings.ReplaceAll(r.Header.Get("Accept-Encoding"), " ", "")), ",") {
		if name, weight, weighed := strings.Cut(coding, ";q="); name == "gzip" {
			return !weighed || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}
