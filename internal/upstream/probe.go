package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"
)

// offerLifetime is how long a replica is taken to speak HTTP/2, or not to.
const offerLifetime = 10 * time.Minute

type http2Offer struct {
	isMade  bool
	askedAt time.Time
}

func (o *http2Offer) isFresh() bool { return o != nil && time.Since(o.askedAt) < offerLifetime }

// choosesHTTP2 asks the replica what it speaks, if the request leaves that open.
func (r *Replica) choosesHTTP2(x *Exchange, dialTimeout time.Duration) (bool, error) {
	if x.Protocol == HTTP2 || !x.Protocol.MayBeHTTP2(r.server.tls != nil) {
		return x.Protocol == HTTP2, nil
	}
	if offer := r.offer.Load(); offer.isFresh() {
		return offer.isMade, nil
	}
	ctx, cancel := x.dialContext(dialTimeout)
	defer cancel()
	if err := r.http2.beginDial(ctx); err != nil {
		return false, err
	}
	defer r.http2.endDial()
	if offer := r.offer.Load(); offer.isFresh() {
		return offer.isMade, nil
	}

	offers, err := r.probe(ctx, http2Greeting)
	if errors.Is(err, errHungUp) {
		err = nil // as some servers do on a greeting that they do not know
	}
	if err == nil {
		r.offer.Store(&http2Offer{isMade: offers, askedAt: time.Now()})
	}
	return offers, err
}

const (
	// http2Greeting is the preface, and a SETTINGS frame without settings.
	http2Greeting = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x00\x04\x00\x00\x00\x00\x00"

	settingsFrame = 4
)

// http1Greeting asks about the server as a whole, so most answer it without running any handler.
func (r *Replica) http1Greeting() string {
	return "OPTIONS * HTTP/1.1\r\nHost: " + r.server.authority + "\r\nUser-Agent: noren\r\nConnection: close\r\n\r\n"
}

var errHungUp = errors.New("it closes new connections without a word")

// probe returns an error unless the replica's process answers. The kernel accepts a
// connection even for one that is frozen, so that proves nothing. A TLS handshake is
// answer enough; without TLS, so are any bytes in reply to the greeting.
func (r *Replica) probe(ctx context.Context, greeting string) (speaksHTTP2 bool, err error) {
	socket, err := r.dial(ctx)
	if err != nil {
		return false, err
	}
	defer socket.Close()
	if r.server.tls != nil {
		return r.probeTLS(ctx, socket)
	}

	ignoreContext := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer ignoreContext()
	var reply [4]byte // a frame's length and type, or "HTTP"
	_, err = io.WriteString(socket, greeting)
	if err == nil {
		_, err = io.ReadFull(socket, reply[:])
	}
	switch {
	case err == nil:
		return reply[3] == settingsFrame, nil
	case ctx.Err() != nil:
		return false, ErrTimeout
	default:
		return false, errHungUp
	}
}

func (r *Replica) probeTLS(ctx context.Context, socket net.Conn) (speaksHTTP2 bool, err error) {
	config := r.server.tls.Clone()
	config.NextProtos = []string{"h2", "http/1.1"}
	secure := tls.Client(socket, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		return false, err
	}
	defer secure.Close()
	return secure.ConnectionState().NegotiatedProtocol == "h2", nil
}
