package httpd

import (
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

const (
	maxConnections = 256
	// connectionsASecond bounds the time that TLS handshakes can take from the sweeps.
	connectionsASecond = 100
)

// crowd holds the open connections. A newcomer to a full house takes the place of
// the one that has waited longest for a request, so silent clients lock nobody out.
type crowd struct {
	lock sync.Mutex
	open map[net.Conn]bool
	// waiting holds those with no request under way, the longest first.
	waiting []net.Conn
}

func (c *crowd) note(conn net.Conn, state http.ConnState) {
	// Closing the TLS layer would wait to say goodbye.
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	c.waiting = slices.DeleteFunc(c.waiting, func(other net.Conn) bool { return other == conn })
	switch state {
	case http.StateNew:
		if c.open == nil {
			c.open = map[net.Conn]bool{}
		}
		c.open[conn], c.waiting = true, append(c.waiting, conn)
		if len(c.open) > maxConnections {
			c.waiting[0].Close()
			delete(c.open, c.waiting[0])
			c.waiting = slices.Delete(c.waiting, 0, 1)
		}
	case http.StateIdle:
		c.waiting = append(c.waiting, conn)
	case http.StateClosed, http.StateHijacked:
		delete(c.open, conn)
	case http.StateActive:
	}
}

func (c *crowd) closeAll() {
	c.lock.Lock()
	defer c.lock.Unlock()
	for conn := range c.open {
		conn.Close()
	}
}

// pacedListener leaves a flood of connections in the kernel's queue.
type pacedListener struct {
	net.Listener
	pace *rate.Limiter
}

func newPacedListener(listener net.Listener) pacedListener {
	return pacedListener{listener, rate.NewLimiter(connectionsASecond, connectionsASecond)}
}

func (l pacedListener) Accept() (net.Conn, error) {
	if err := l.pace.Wait(context.Background()); err != nil {
		return nil, err
	}
	return l.Listener.Accept()
}

// quietLog passes on one of net/http's complaints a minute, as any stranger can cause them.
func quietLog(to *zap.Logger) *log.Logger {
	return log.New(&complaints{to, rate.Sometimes{Interval: time.Minute}}, "", 0)
}

type complaints struct {
	log    *zap.Logger
	seldom rate.Sometimes
}

func (c *complaints) Write(line []byte) (int, error) {
	c.seldom.Do(func() { c.log.Warn("a web request failed", zap.ByteString("error", line)) })
	return len(line), nil
}
