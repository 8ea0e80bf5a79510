// Package upstream is the one forwarder. It picks a replica, takes a connection to it,
// sends a request and reads the response, for both of the gateway's lanes.
//
// It speaks HTTP/1.1 itself, on the goroutine that calls it, and allocates nothing for a
// request with a small body. net/http is its client for HTTP/2.
package upstream

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/noren/noren/internal/network/http1"
)

// A Request is what is sent. Its texts go on the wire unchecked, so they must be valid.
type Request struct {
	Method string
	Path   string
	Query  string // with its leading '?'
	Host   string // empty for the replica's own name
	Header http1.Header

	// At most one of these is set.
	Body   []byte
	Stream *Stream

	Protocol  Protocol
	WebSocket bool // asks for that upgrade

	// Timeout is how long the upstream may take to begin its response. It starts again
	// with each piece of a stream, and stands still while the next is awaited.
	Timeout time.Duration

	// Lifetime, if set, returns what cancels the request once it has been sent, in place of
	// the caller's hang-up. Like [Caller.Context], it is asked only before a long wait.
	Lifetime func() context.Context
}

// A Stream is a body that is sent as it arrives. It is read on another goroutine, perhaps
// even after the exchange has ended.
type Stream struct {
	io.Reader
	Length int64 // or http1.UnknownLength

	// Trailer has the announced names. Their values must be there by the reader's end.
	Trailer http.Header

	// AwaitsContinue means that the request has "Expect: 100-continue".
	AwaitsContinue bool
}

// A Protocol says which version of HTTP a request needs.
type Protocol uint8

// The protocols.
const (
	HTTP1          Protocol = iota
	HTTP2OverTLS            // if the replica has TLS, and offers HTTP/2 there
	HTTP2IfOffered          // even without TLS
	HTTP2
)

// MayBeHTTP2 reports whether a replica with or without TLS may be sent HTTP/2.
func (p Protocol) MayBeHTTP2(withTLS bool) bool {
	return p > HTTP2OverTLS || (p == HTTP2OverTLS && withTLS)
}

// A Caller is the lane that a request came by.
type Caller interface {
	// Context ends when the caller hangs up. It is asked for only before a long wait, since
	// watching for that may be costly.
	Context() context.Context

	// CallerLeft reports whether the caller is known to be gone.
	CallerLeft() bool

	// Flush writes what is pending for the caller. It is called before each wait for the upstream.
	Flush()

	// Inform passes on a 1xx response.
	Inform(status int, header *http1.Header)
}

// isRepeatable reports whether it is harmless for the upstream to receive r twice.
func (r *Request) isRepeatable() bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions:
		return len(r.Body) == 0 && r.Stream == nil
	default:
		return false
	}
}

// needsContentLength reports whether r is sent with a Content-Length, if it is no stream.
// Methods that usually have a body get one even if it is zero.
func (r *Request) needsContentLength() bool {
	switch r.Method {
	case http.MethodPost, http.MethodPut, http.MethodPatch:
		return true
	default:
		return len(r.Body) > 0
	}
}

// appendHTTP1 adds all of r to dst but its stream.
func (r *Request) appendHTTP1(dst []byte, host string) []byte {
	dst = append(dst, r.Method...)
	dst = append(dst, ' ')
	dst = append(dst, r.Path...)
	dst = append(dst, r.Query...)
	dst = append(dst, " HTTP/1.1\r\n"...)

	dst = http1.AppendField(dst, "Host", host)
	dst = r.Header.AppendTo(dst)
	if r.WebSocket {
		dst = append(dst, "Connection: Upgrade\r\nUpgrade: websocket\r\n"...)
	}
	switch {
	case r.Stream != nil && r.Stream.Length == http1.UnknownLength:
		dst = http1.AppendChunked(dst, http1.TrailerNames(r.Stream.Trailer))
	case r.Stream != nil:
		dst = http1.AppendContentLength(dst, r.Stream.Length)
	case r.needsContentLength():
		dst = http1.AppendContentLength(dst, int64(len(r.Body)))
	}
	dst = append(dst, "\r\n"...)
	return append(dst, r.Body...)
}
