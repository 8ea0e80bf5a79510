package httpserver

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"github.com/noren/noren/internal/network/admission"
)

type connKey struct{}

// ConnOf returns the connection of a request to a [Server].
func ConnOf(r *http.Request) *admission.Conn {
	conn, _ := r.Context().Value(connKey{}).(net.Conn)
	return admission.Of(conn)
}

// connContext lets requests find their connection, and cancels them if it is evicted.
func connContext(ctx context.Context, conn net.Conn) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(admission.Of(conn).Context(), cancel)
	return context.WithValue(ctx, connKey{}, conn)
}

// TrackState is the ConnState hook for an [http.Server] that accepts from [Listen]. It
// tells the admission table what each connection is doing.
func TrackState(conn net.Conn, state http.ConnState) {
	_, isHTTP2 := conn.(*tls.Conn)
	if http1, ok := conn.(http1Tracker); ok {
		http1.setState(state)
		isHTTP2 = http1.becameHTTP2()
	}
	switch {
	case state == http.StateActive:
		admission.Of(conn).SetState(admission.Active)
	case state == http.StateIdle && isHTTP2:
		// Its last frames may not have been sent yet, so it is not reported as idle.
		admission.Of(conn).SetState(admission.New)
	case state == http.StateIdle:
		admission.Of(conn).SetState(admission.Idle)
	}
}

// A wrappingListener prepares each connection for net/http. It wraps an HTTP/1
// connection in an http1Conn, and holds the extra memory that an HTTP/2 one needs.
type wrappingListener struct {
	net.Listener
	onMalformed     func()
	onBadOpening    func(conn *admission.Conn, first []byte) // for a connection that is neither HTTP nor TLS
	takesPlainHTTP2 bool
}

func (l wrappingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if wrapped, ok := l.wrap(conn); ok {
			return wrapped, nil
		}
		_ = admission.Of(conn).Close()
	}
}

// admitHTTP2 reports false if there is no room for what HTTP/2 adds to the connection.
func admitHTTP2(conn *admission.Conn) bool {
	conn.SetMultiplexed()
	return conn.HoldUntilClosed(admission.Cost{Bytes: http2Bytes})
}

// wrap reports false if there is no room for the connection.
func (l wrappingListener) wrap(conn net.Conn) (wrapped net.Conn, ok bool) {
	admitted := admission.Of(conn)
	http1 := &http1Conn{Conn: conn, admitted: admitted, onMalformed: l.onMalformed, onBadOpening: l.onBadOpening}
	tlsConn, isTLS := conn.(interface{ ConnectionState() tls.ConnectionState })
	if !isTLS {
		http1.opening.isWatched = l.takesPlainHTTP2
		return http1, true
	}
	state := tlsConn.ConnectionState()
	switch {
	case !state.HandshakeComplete:
		l.onBadOpening(admitted, bytesInPlaceOfTLS(conn))
		return conn, true // net/http explains the failure to the caller
	case state.NegotiatedProtocol == "h2":
		// net/http speaks HTTP/2 only on a bare *tls.Conn.
		return conn, admitHTTP2(admitted)
	default:
		return &http1TLSConn{http1Conn: http1, state: state}, true
	}
}
