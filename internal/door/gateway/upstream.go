package gateway

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/door/gateway/fastlane"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

const (
	dialTimeout        = 10 * time.Second
	maxIdleConnections = 1024 // to one upstream, in each lane

	// defaultIdleTimeout is for an upstream that announces none. Gunicorn closes an
	// idle connection after 2 s, and Uvicorn after 5 s.
	defaultIdleTimeout = time.Second
)

// An Upstream is where, and how, a route's requests are sent.
type Upstream struct {
	URL         *url.URL
	StripPrefix string
	SetHeaders  map[string]string // by canonical name
}

// IsAt reports whether the upstream is a port that this machine has open.
func (u Upstream) IsAt(open *net.TCPAddr) bool {
	ip := net.ParseIP(strings.Replace(u.URL.Hostname(), "localhost", "127.0.0.1", 1))
	isLoopbackOfAny := ip.IsLoopback() && open.IP.IsUnspecified()
	return request.Port(u.URL) == strconv.Itoa(open.Port) && (ip.Equal(open.IP) || isLoopbackOfAny)
}

// PathFor returns a request's path as the upstream is to see it, or else why the
// request cannot be forwarded. The zero Upstream takes no request.
func (u Upstream) PathFor(s *rule.Subject) (path string, refusal door.Answer) {
	if s.MayBeTrace() {
		// The response might show the caller headers of ours, which may be secrets.
		return "", door.MethodNotAllowed("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS", "TRACE is not forwarded.")
	}
	if u.URL == nil {
		return "", door.Problem(http.StatusNotFound, "No route takes this request.")
	}
	path, staysInside := request.Rebase(s.Path.Sent, u.StripPrefix, u.URL.EscapedPath())
	if !staysInside {
		return "", door.Problem(http.StatusBadRequest, request.PathEscapesMessage)
	}
	return path, door.Answer{}
}

type upstream struct {
	Upstream
	origin string // for messages
	host   string // that it is sent instead of the caller's, if any
	pool   *fastlane.Pool

	speaksHTTP2 atomic.Bool // going by its last response in the standard lane
}

// connections are those of both lanes, to all upstreams. They outlive reloads.
type connections struct {
	roots     *x509.CertPool
	transport *transports

	mu    sync.Mutex                // a reload may meet the end of a drain
	pools map[string]*fastlane.Pool // by origin
}

func newConnections(roots *x509.CertPool) *connections {
	return &connections{roots: roots, pools: map[string]*fastlane.Pool{}, transport: newTransports(roots)}
}

func (c *connections) prepare(u Upstream) *upstream {
	prepared := &upstream{Upstream: u, origin: u.URL.Scheme + "://" + u.URL.Host}
	authority, _ := httpguts.PunycodeHostPort(u.URL.Host)
	address := url.URL{Host: authority}
	options := fastlane.PoolOptions{DialTimeout: dialTimeout, IdleTimeout: defaultIdleTimeout, MaxIdle: maxIdleConnections}
	if u.URL.Scheme == "https" {
		prepared.host = authority
		options.TLS = &tls.Config{RootCAs: c.roots, ServerName: address.Hostname(), NextProtos: []string{"http/1.1"}}
	}
	if host, set := u.SetHeaders["Host"]; set {
		prepared.host = cmp.Or(host, authority)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pools[prepared.origin] == nil {
		options.Address = net.JoinHostPort(address.Hostname(), request.Port(u.URL))
		c.pools[prepared.origin] = fastlane.NewPool(options)
	}
	prepared.pool = c.pools[prepared.origin]
	return prepared
}

func (c *connections) close() {
	c.transport.CloseIdleConnections()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pool := range c.pools {
		pool.Close()
	}
}
