package paceproxy

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/noren/noren/internal/network/dial"
)

// MaxConnections is how many callers' connections a proxy should serve at once.
const MaxConnections = 4096

const (
	maxRequestHeaderBytes  = 64 << 10
	maxResponseHeaderBytes = 256 << 10
)

// NewBase returns a transport for a proxy to send with.
func NewBase() *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            dial.WithTimeout(30 * time.Second),
		TLSHandshakeTimeout:    30 * time.Second,
		ForceAttemptHTTP2:      true,
		MaxIdleConnsPerHost:    256,
		IdleConnTimeout:        time.Minute,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxResponseHeaderBytes,
	}
}

// A Server serves a proxy on a bounded number of connections. Further callers wait,
// and idle connections are closed to make room for them.
type Server struct {
	http.Server
	slots *semaphore.Weighted
}

// NewServer returns a server for the proxy.
func NewServer(proxy *Proxy, maxConnections int64) *Server {
	s := &Server{slots: semaphore.NewWeighted(maxConnections)}
	s.Handler = proxy
	s.ReadHeaderTimeout = time.Minute
	s.MaxHeaderBytes = maxRequestHeaderBytes
	return s
}

// Serve accepts callers until the server is shut down.
func (s *Server) Serve(listener net.Listener) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	return s.Server.Serve(&boundedListener{Listener: listener, server: s, ctx: ctx, cancel: cancel})
}

func (s *Server) takeSlot(ctx context.Context) error {
	if s.slots.TryAcquire(1) {
		return nil
	}
	s.SetKeepAlivesEnabled(false) // this also closes the idle connections
	defer s.SetKeepAlivesEnabled(true)
	return s.slots.Acquire(ctx, 1)
}

// A boundedListener hands over a connection only once the server has a slot for it.
type boundedListener struct {
	net.Listener
	server *Server
	ctx    context.Context // ends at Close, and with it any wait for a slot
	cancel context.CancelFunc
}

func (l *boundedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if err := l.server.takeSlot(l.ctx); err != nil {
		_ = conn.Close()
		return nil, net.ErrClosed
	}
	release := sync.OnceFunc(func() { l.server.slots.Release(1) })
	return &slotConn{Conn: conn, release: release}, nil
}

func (l *boundedListener) Close() error {
	l.cancel()
	return l.Listener.Close()
}

// A slotConn holds one of the server's slots until it is closed.
type slotConn struct {
	net.Conn
	release func()
}

func (c *slotConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}

// CloseWrite lets one half of a WebSocket end before the other.
func (c *slotConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}
