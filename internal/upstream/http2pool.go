package upstream

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// HTTP2Window is how much of a response an HTTP/2 upstream may send ahead of a slow caller.
const HTTP2Window = 256 << 10

// An http2Pool has the HTTP/2 connections to one replica. net/http closes those that stay idle.
type http2Pool struct {
	replica *Replica
	dialing chan struct{} // holds a token during a dial, so that a burst opens only one connection
	freeze  freezeCheck

	mu     sync.Mutex
	conns  []*http.ClientConn
	closed bool
}

// reserve returns a connection that has room for one more request.
func (p *http2Pool) reserve(ctx context.Context) (*http.ClientConn, error) {
	if c := p.reserveOpen(); c != nil {
		return c, nil
	}
	if err := p.beginDial(ctx); err != nil {
		return nil, err
	}
	defer p.endDial()
	if c := p.reserveOpen(); c != nil {
		return c, nil
	}

	server := p.replica.server
	c, err := p.newTransport().NewClientConn(ctx, server.scheme(), net.JoinHostPort(server.hostname, server.port))
	if err != nil {
		return nil, err
	}
	if err := c.Reserve(); err != nil {
		_ = c.Close()
		return nil, err
	}
	p.add(c)
	return c, nil
}

// beginDial waits for any other dial to end.
func (p *http2Pool) beginDial(ctx context.Context) error {
	select {
	case p.dialing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return &net.OpError{Op: "dial", Net: p.replica.network, Err: ctx.Err()}
	}
}

func (p *http2Pool) endDial() { <-p.dialing }

func (p *http2Pool) reserveOpen() *http.ClientConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = slices.DeleteFunc(p.conns, func(c *http.ClientConn) bool { return c.Err() != nil })
	for _, c := range p.conns {
		if c.Reserve() == nil {
			return c
		}
	}
	return nil
}

func (p *http2Pool) add(c *http.ClientConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		closeWhenIdle(c)
	} else {
		p.conns = append(p.conns, c)
	}
}

// close closes each connection once its requests have ended.
func (p *http2Pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		closeWhenIdle(c)
	}
	p.conns = nil
	p.closed = true
}

func closeWhenIdle(c *http.ClientConn) {
	closeIfIdle := func(c *http.ClientConn) {
		if c.InFlight() == 0 {
			go c.Close() // the hook may run under net/http's own lock
		}
	}
	c.SetStateHook(closeIfIdle)
	closeIfIdle(c)
}

func (p *http2Pool) newTransport() *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	var secure *tls.Config
	if config := p.replica.server.tls; config != nil {
		secure = &tls.Config{RootCAs: config.RootCAs, ServerName: config.ServerName}
	}
	return &http.Transport{
		Protocols:              &protocols,
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return p.replica.dial(ctx) },
		TLSClientConfig:        secure,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: pingAfter, MaxReceiveBufferPerStream: HTTP2Window},
		IdleConnTimeout:        maxIdleTimeout, // HTTP/2 says goodbye before it closes
		ExpectContinueTimeout:  continueTimeout,
		MaxResponseHeaderBytes: maxResponseHeadBytes,
		DisableCompression:     true,
	}
}

// pingAfter is the silence after which a connection is checked. By default a gRPC server
// hangs up on a client that pings more often than every five minutes.
const pingAfter = 5*time.Minute + 10*time.Second
