package fastlane

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// An Outbound is the request to the upstream, as the handler has rewritten it. The
// method and the body are always those of the caller's request.
type Outbound struct {
	Path   string
	Query  string // with its leading '?'
	Host   string
	Header Header

	// Context, if set, cancels the request once it has been sent. The caller's hang-up
	// then no longer does.
	Context context.Context

	// Reached is set by Forward if the upstream may have received the request.
	Reached bool
}

// These errors mean that the connection works, but the upstream has not answered properly.
var (
	ErrTimeout          = errors.New("the upstream did not answer in time")
	ErrUnexpectedStatus = errors.New("its status is no answer to the request")
)

// Forward sends x.Outbound to the pool's upstream, passes on its 1xx responses,
// and returns the final one. That must begin within timeout of now.
func (x *Exchange) Forward(pool *Pool, now time.Time, timeout time.Duration) (*Response, error) {
	x.conn.lane.forwardedWrites.wait(&x.batchEntry)
	deadline := now.Add(timeout)
	upstream := pool.take(now)
	for {
		reused := upstream != nil
		if !reused {
			var err error
			upstream, err = pool.dial(x.dialContext(), deadline)
			if err != nil {
				return nil, timeoutIfLate(err, deadline)
			}
		}

		upstream.beginExchange(x, now, deadline)
		err := x.roundTrip(upstream)
		if err == nil {
			x.Outbound.Reached = true
			return &x.response, nil
		}
		if upstream.socket.requestStarted {
			x.Outbound.Reached = true
		}
		// The socket is asked, since err need not be errStale: the buffered reader may
		// have kept an EOF that TLS returned with the previous response.
		wasStale := upstream.socket.mayBeStale
		upstream.discard()

		switch {
		case x.isCancelled() || !time.Now().Before(deadline):
			return nil, timeoutIfLate(err, deadline)
		case wasStale:
			// Nothing was sent, so any request can try the next idle connection.
			upstream = pool.take(time.Now())
		case reused && !upstream.responseStarted && x.isRetryable():
			// The upstream closed the connection just as the request left. The retry dials
			// a new one, so there is at most one such retry.
			upstream = nil
		default:
			return nil, err
		}
	}
}

// timeoutIfLate returns ErrTimeout in place of err if the deadline has passed.
func timeoutIfLate(err error, deadline time.Time) error {
	if time.Now().Before(deadline) {
		return err
	}
	return ErrTimeout
}

// dialContext returns the context for a new connection. A hang-up cancels the dial,
// unless the upstream may already have received the request on an earlier try.
func (x *Exchange) dialContext() context.Context {
	if x.Outbound.Reached {
		return x.upstreamContext()
	}
	return x.Context()
}

// upstreamContext returns the context that cancels the request once it has been sent.
func (x *Exchange) upstreamContext() context.Context {
	if x.Outbound.Context != nil {
		return x.Outbound.Context
	}
	return x.Context()
}

func (x *Exchange) isCancelled() bool {
	return x.isWatchingForHangUp() && x.upstreamContext().Err() != nil
}

// roundTrip sends the request, and reads the head of the final response into x.response.
func (x *Exchange) roundTrip(upstream *upstreamConn) error {
	upstream.request = x.appendOutbound(upstream.request[:0])
	if err := upstream.socket.queueRequest(upstream.stream, upstream.request); err != nil {
		return err
	}
	response := &x.response
	for {
		if err := response.readHead(upstream.reader, x.Method); err != nil {
			return err
		}
		// The lane never asks for an upgrade, so a 101 is an error too.
		if response.Status < http.StatusContinue || response.Status == http.StatusSwitchingProtocols {
			return ErrUnexpectedStatus
		}
		if response.Status >= http.StatusOK {
			break
		}
		x.writeInformational(response)
	}
	upstream.clearHeadDeadline()
	upstream.idleTimeout = IdleTimeout(response.keepAlive(), upstream.pool.options.IdleTimeout)
	response.upstream = upstream
	return nil
}

// appendOutbound appends the whole request for the upstream to dst.
func (x *Exchange) appendOutbound(dst []byte) []byte {
	dst = append(dst, x.Method...)
	dst = append(dst, ' ')
	dst = append(dst, x.Outbound.Path...)
	dst = append(dst, x.Outbound.Query...)
	dst = append(dst, " HTTP/1.1\r\n"...)

	dst = appendField(dst, "Host", x.Outbound.Host)
	dst = x.Outbound.Header.appendTo(dst)
	if x.needsContentLength() {
		dst = appendContentLength(dst, int64(len(x.Body)))
	}
	dst = append(dst, "\r\n"...)

	return append(dst, x.Body...)
}
