package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
)

// sendOverHTTP1 tries the replica's idle connections, and then a new one.
func (x *Exchange) sendOverHTTP1(replica *Replica, now time.Time, dialTimeout time.Duration) error {
	c := replica.pool.take(now)
	for {
		reused := c != nil
		if !reused {
			var err error
			if c, err = x.dialHTTP1(replica, dialTimeout); err != nil {
				return err
			}
		}
		if x.isCancelled() {
			replica.pool.put(c)
			return context.Canceled
		}

		c.beginExchange(x, now)
		err := x.roundTrip(c, x.hostAt(replica))
		if err == nil {
			x.Reached = true
			return nil
		}
		// The socket is asked, since err need not be errStale: the buffered reader may
		// have kept an EOF that TLS returned with the previous response.
		wasStale := c.socket.mayBeStale
		crossedClose := x.Stream == nil && !c.responseStarted && isEOF(err) && c.socket.wasClosedBeforeRequest()
		x.Reached = x.Reached || (c.socket.requestStarted && !crossedClose)
		c.discard()
		if !x.Response.sender.stop() {
			return ErrTimeout
		}

		now = time.Now()
		switch {
		case x.isCancelled() || !now.Before(x.deadline):
			return err
		case wasStale:
			c = replica.pool.take(now)
		case reused && !c.responseStarted && (crossedClose || x.isRepeatable()):
			// The replica closed the connection just as the request left. The retry dials
			// a new one, so there is at most one such retry.
			c = nil
		default:
			return err
		}
	}
}

func isEOF(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

func (x *Exchange) dialHTTP1(replica *Replica, timeout time.Duration) (*conn, error) {
	ctx, cancel := x.dialContext(timeout)
	defer cancel()
	return replica.dialHTTP1(ctx)
}

// roundTrip sends the request, and reads the head of the final response.
func (x *Exchange) roundTrip(c *conn, host string) error {
	c.request = x.appendHTTP1(c.request[:0], host)
	if err := x.send(c); err != nil {
		return err
	}
	response := &x.Response
	for {
		if err := response.readHead(c.reader, x.Method); err != nil {
			return err
		}
		if response.Status < http.StatusContinue {
			return errUnexpectedStatus
		}
		if response.Status >= http.StatusOK || response.IsUpgrade() {
			break
		}
		x.caller.Inform(response.Status, &response.Header)
		response.sender.noteStatus(response.Status)
	}
	if response.IsUpgrade() && !x.isAgreedUpgrade() {
		return errUnexpectedStatus
	}
	if !response.sender.responded(response.wantsClose) {
		return ErrTimeout
	}
	c.clearHeadDeadline()
	c.idleTimeout = idleTimeout(response.keepAlive())
	response.conn = c
	return nil
}

func (x *Exchange) isAgreedUpgrade() bool {
	parsed := x.Response.fallback // a head with Upgrade is never plain
	return x.WebSocket && parsed != nil && strings.EqualFold(parsed.Header.Get("Upgrade"), "websocket")
}

func (x *Exchange) send(c *conn) error {
	if x.Stream == nil {
		return c.socket.queueRequest(c.stream, c.request)
	}
	// A stream can be read only once, so the connection is checked before that begins.
	c.socket.requestStarted = false
	if c.socket.mayBeStale && (c.reader.Buffered() > 0 || c.socket.isStale()) {
		return errStale
	}
	c.socket.mayBeStale = false
	c.socket.requestStarted = true
	x.Response.sender = startSender(c, x.Stream, x.Timeout)
	return nil
}
