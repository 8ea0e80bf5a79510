package gateway

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"sync"
	"time"

	"github.com/noren/noren/internal/door/gateway/fastlane"
	"github.com/noren/noren/internal/network/dial"
)

// transports hold the standard lane's connections to all upstreams.
//
// Only a transport itself can close an idle connection without a race against the
// next request, and it has one timeout for all. So there is a transport for each
// timeout, and a request takes the one that its upstream last asked for.
type transports struct {
	roots   *x509.CertPool
	maxIdle int // connections, in each transport

	mu        sync.Mutex
	byTimeout map[time.Duration]*http.Transport
	timeouts  map[origin]time.Duration
}

type origin struct{ scheme, host string }

func newTransports(roots *x509.CertPool) *transports {
	return &transports{roots: roots, byTimeout: map[time.Duration]*http.Transport{}, timeouts: map[origin]time.Duration{}}
}

// RoundTrip sends a request, and notes how long its upstream keeps connections.
func (t *transports) RoundTrip(r *http.Request) (*http.Response, error) {
	upstream := origin{scheme: r.URL.Scheme, host: r.URL.Host}
	transport := t.transportFor(upstream)
	response, err := transport.RoundTrip(r)
	if err != nil || response.Close || response.StatusCode == http.StatusSwitchingProtocols {
		return response, err
	}
	timeout := fastlane.IdleTimeout(response.Header["Keep-Alive"], defaultIdleTimeout)
	if response.ProtoMajor == 2 {
		timeout = fastlane.MaxIdleTimeout // HTTP/2 says goodbye before it closes
	}
	if timeout != transport.IdleConnTimeout {
		t.mu.Lock()
		t.timeouts[upstream] = timeout
		t.mu.Unlock()
	}
	return response, nil
}

func (t *transports) transportFor(upstream origin) *http.Transport {
	t.mu.Lock()
	defer t.mu.Unlock()
	timeout, known := t.timeouts[upstream]
	if !known {
		timeout = defaultIdleTimeout
	}
	if t.byTimeout[timeout] == nil {
		t.byTimeout[timeout] = t.newTransport(timeout)
	}
	return t.byTimeout[timeout]
}

func (t *transports) newTransport(idleTimeout time.Duration) *http.Transport {
	maxIdle := maxIdleConnections
	if idleTimeout == 0 {
		maxIdle = -1 // keep none; to net/http, a timeout of zero means for ever
	}
	return &http.Transport{
		DialContext:            watchConns(dial.WithTimeout(dialTimeout)),
		TLSClientConfig:        &tls.Config{RootCAs: t.roots},
		TLSHandshakeTimeout:    dialTimeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second, MaxReceiveBufferPerStream: upstreamWindow},
		MaxIdleConns:           t.maxIdle,
		MaxIdleConnsPerHost:    maxIdle,
		IdleConnTimeout:        idleTimeout,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: fastlane.MaxResponseHeadBytes,
		DisableCompression:     true,
	}
}

// CloseIdleConnections closes those of every transport.
func (t *transports) CloseIdleConnections() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, transport := range t.byTimeout {
		transport.CloseIdleConnections()
	}
}
