package fastlane

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// An Outbound is what a handler makes of a request. Method and body stay.
type Outbound struct {
	Path, Query string // the query has its '?'
	Host        string
	Header      Header

	// Context, if set, ends a request that has been sent, instead of a hang-up.
	Context context.Context

	Reached bool // set by Forward if the upstream may have received the request
}

// The faults of an upstream that are found by a proxy, not by its connection.
var (
	ErrTimeout = errors.New("the upstream did not answer in time")
	ErrStatus  = errors.New("its status is no answer to the request")
)

// Forward sends x.Outbound to the pool's upstream, passes on its 1xx responses,
// and returns the final one. That must begin within timeout of now.
func (x *Exchange) Forward(pool *Pool, now time.Time, timeout time.Duration) (*Response, error) {
	x.conn.lane.forwarded.join(&x.member)
	deadline, l := now.Add(timeout), pool.take(now)
	for {
		reused := l != nil
		if !reused {
			var err error
			if l, err = x.dial(pool, deadline); err != nil {
				return nil, orTimeout(err, deadline)
			}
		}
		l.begin(x, now, deadline)
		err := x.roundTrip(l, reused)
		stale := l.socket.unchecked // whatever the error: the reader may have kept an end of TLS
		x.Outbound.Reached = x.Outbound.Reached || l.socket.sent || err == nil
		if err == nil {
			return &x.response, nil
		}
		l.discard()
		switch {
		case x.isGivenUp() || !time.Now().Before(deadline):
			return nil, orTimeout(err, deadline)
		case stale:
			l = pool.take(time.Now()) // nothing was sent
		case reused && !l.answered && x.isSafe():
			l = nil // the upstream closed it just then; a new connection is not tried again
		default:
			return nil, err
		}
	}
}

// dial gives up with the caller, unless the request may already have been received.
func (x *Exchange) dial(pool *Pool, deadline time.Time) (*link, error) {
	if x.Outbound.Reached {
		return pool.dial(x.upstreamContext(), deadline)
	}
	return pool.dial(x.Context(), deadline)
}

func orTimeout(err error, deadline time.Time) error {
	if time.Now().Before(deadline) {
		return err
	}
	return ErrTimeout
}

// isSafe reports whether the request may reach the upstream twice.
func (r *Request) isSafe() bool {
	return len(r.Body) == 0 && (r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions)
}

func (x *Exchange) isGivenUp() bool { return x.watch != nil && x.upstreamContext().Err() != nil }

func (x *Exchange) upstreamContext() context.Context {
	if x.Outbound.Context != nil {
		return x.Outbound.Context
	}
	return x.Context()
}

func (x *Exchange) roundTrip(l *link, reused bool) error {
	if err := l.send(x.appendOutbound(l.request[:0]), reused); err != nil {
		return err
	}
	for r := &x.response; ; x.writeInterim(r) {
		if err := r.readHead(l, x.Method); err != nil {
			return err
		}
		if r.Status < http.StatusContinue || r.Status == http.StatusSwitchingProtocols {
			return ErrStatus
		}
		if r.Status >= http.StatusOK {
			l.headArrived()
			l.idleTimeout = IdleTimeout(r.keepAlive(), l.pool.options.IdleTimeout)
			r.link = l
			return nil
		}
	}
}

func (x *Exchange) appendOutbound(dst []byte) []byte {
	o := &x.Outbound
	dst = append(append(append(append(dst, x.Method...), ' '), o.Path...), o.Query...)
	dst = o.Header.appendTo(appendField(append(dst, " HTTP/1.1\r\n"...), "Host", o.Host))
	if m := x.Method; len(x.Body) > 0 || m == http.MethodPost || m == http.MethodPut || m == http.MethodPatch {
		dst = appendLength(dst, int64(len(x.Body)))
	}
	return append(append(dst, "\r\n"...), x.Body...)
}
