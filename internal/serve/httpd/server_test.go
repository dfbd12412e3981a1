package httpd

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

// pipes is a listener in memory, on which a test's clock can jump.
type pipes struct {
	net.Listener
	arriving chan net.Conn
	closed   chan struct{}
	close    func()
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.arriving:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.close()
	return nil
}

// running is a server whose page /held is not finished until release is closed.
type running struct {
	t        *testing.T
	pipes    *pipes
	answered atomic.Int32
	release  chan struct{}
}

func (r *running) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.URL.Path == "/held" {
		select {
		case <-r.release:
		case <-request.Context().Done():
		}
	}
	r.answered.Add(1)
	_, _ = io.WriteString(w, "the page")
}

// start serves until the test ends.
func start(t *testing.T, s *Server) *running {
	r := &running{t: t, release: make(chan struct{})}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(t, s.Serve(ctx, r, zap.NewNop())) })
	t.Cleanup(func() {
		cancel()
		serving.Wait()
	})
	return r
}

func inMemory(t *testing.T, securityPath string, test func(*testing.T, *running)) {
	synctest.Test(t, func(t *testing.T) {
		s, err := newServer(true, securityPath)
		require.NoError(t, err)
		p := &pipes{arriving: make(chan net.Conn), closed: make(chan struct{})}
		p.close, s.listener = sync.OnceFunc(func() { close(p.closed) }), p
		r := start(t, s)
		r.pipes = p
		test(t, r)
	})
}

// send opens a connection and writes to it, for as long as the server reads.
func (r *running) send(text string) net.Conn {
	ours, theirs := net.Pipe()
	r.t.Cleanup(func() { ours.Close() })
	r.pipes.arriving <- theirs
	if text != "" {
		go func() { _, _ = io.WriteString(ours, text) }()
	}
	return ours
}

func (r *running) statusOn(conn net.Conn) int {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(r.t, err)
	return response.StatusCode
}

func (r *running) status(request string) int { return r.statusOn(r.send(request)) }

func request(method, path string, headers ...string) string {
	return strings.Join(append([]string{method + " " + path + " HTTP/1.1"}, headers...), "\r\n") + "\r\n\r\n"
}

const ownHost = "Host: localhost"

var plain = request("GET", "/", ownHost)

func TestOnLoopbackOnlyItsOwnNamesAreAnswered(t *testing.T) {
	hostname, err := os.Hostname()
	require.NoError(t, err)
	inMemory(t, "", func(t *testing.T, r *running) {
		own := []string{"localhost", "LOCALHOST.:9315", "127.0.0.1:8000", "[::1]:9315", "[::1]", hostname}
		for _, host := range own {
			assert.Equal(t, http.StatusOK, r.status(request("GET", "/", "Host: "+host)), host)
		}
		for _, host := range []string{"example.com", "localhost.example.com:9315", "127.0.0.1.example.com", hostname + ".example.com", "192.0.2.1", ""} {
			assert.Equal(t, http.StatusMisdirectedRequest, r.status(request("GET", "/", "Host: "+host)), host)
		}
		assert.EqualValues(t, len(own), r.answered.Load())
	})
}

func TestOnlyReadingReachesTheHandler(t *testing.T) {
	inMemory(t, "", func(t *testing.T, r *running) {
		for _, method := range []string{"POST", "PUT", "DELETE", "PATCH", "OPTIONS", "TRACE"} {
			assert.Equal(t, http.StatusMethodNotAllowed, r.status(request(method, "/", ownHost)), method)
		}
		assert.Zero(t, r.answered.Load())
		assert.Equal(t, http.StatusOK, r.status(request("HEAD", "/", ownHost)))
	})
}

func TestOversizedRequestsAreRefusedAtOnce(t *testing.T) {
	inMemory(t, "", func(t *testing.T, r *running) {
		long := strings.Repeat("a", 2*maxHeaderBytes)
		for text, want := range map[string]int{
			request("GET", "/"+long, ownHost):                          http.StatusRequestHeaderFieldsTooLarge,
			request("GET", "/", ownHost, "Cookie: "+long):              http.StatusRequestHeaderFieldsTooLarge,
			request("GET", "/", ownHost, "Content-Length: 1000000000"): http.StatusRequestEntityTooLarge,
			request("GET", "/", ownHost, "Transfer-Encoding: chunked"): http.StatusRequestEntityTooLarge,
		} {
			conn, sent := r.send(text), time.Now()
			assert.Equal(t, want, r.statusOn(conn), "%.80q", text)
			assert.Zero(t, time.Since(sent), "%.80q", text)
		}
		assert.Zero(t, r.answered.Load())
	})
}

func TestSlowClientsAreDropped(t *testing.T) {
	inMemory(t, "", func(t *testing.T, r *running) {
		for text, limit := range map[string]time.Duration{"": readTimeout, "GET / HTTP/1.1\r\nHo": readTimeout, plain: idleTimeout} {
			conn, sent := r.send(text), time.Now()
			_, err := io.ReadAll(conn)
			require.NoError(t, err)
			assert.Equal(t, limit, time.Since(sent), "%q", text)
		}

		deaf := r.send(plain)
		time.Sleep(writeTimeout + time.Second)
		answer, err := io.ReadAll(deaf)
		require.NoError(t, err)
		assert.Empty(t, answer, "the server gave up on a client that did not read")
	})
}

func TestRequestsPastTheLimitAreToldToComeBack(t *testing.T) {
	inMemory(t, "", func(t *testing.T, r *running) {
		var held []net.Conn
		for range maxRequests {
			held = append(held, r.send(request("GET", "/held", ownHost)))
		}
		synctest.Wait()
		assert.Equal(t, http.StatusServiceUnavailable, r.status(plain))
		close(r.release)
		for _, conn := range held {
			assert.Equal(t, http.StatusOK, r.statusOn(conn))
		}
		assert.Equal(t, http.StatusOK, r.status(plain))
	})
}

func TestSilentConnectionsLockNobodyOut(t *testing.T) {
	inMemory(t, "", func(t *testing.T, r *running) {
		const extra = 50
		busy, begun := r.send(request("GET", "/held", ownHost)), time.Now()
		synctest.Wait()
		var dropped atomic.Int32
		for range maxConnections - 1 + extra {
			conn := r.send("")
			go func() {
				_, _ = io.ReadAll(conn)
				dropped.Add(1)
			}()
		}
		synctest.Wait()
		assert.EqualValues(t, extra, dropped.Load())
		assert.Greater(t, time.Since(begun), 2*time.Second, "connections are accepted at a steady pace")
		assert.Equal(t, http.StatusOK, r.status(plain))
		close(r.release)
		assert.Equal(t, http.StatusOK, r.statusOn(busy))
	})
}
