package gateway

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/door/gateway/fastlane"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/upstream"
)

// A fastExchange is an exchange in the fast lane. It implements [door.Steps], and is reused.
type fastExchange struct {
	exchange
	wire   *fastlane.Exchange
	caller lazyCaller
	status int
	bytes  int64

	lane       fastLane
	ownScratch scratch
}

// A lazyCaller is a caller's context for the length of a decision. It watches for
// a hang-up only if that has to wait, as for a key lookup.
type lazyCaller struct {
	context.Context
	wire *fastlane.Exchange
}

func (c *lazyCaller) Done() <-chan struct{} { return c.wire.Context().Done() }

func (c *lazyCaller) Err() error {
	if c.wire.CallerLeft() {
		return context.Canceled
	}
	return c.Context.Err()
}

var fastExchanges = sync.Pool{New: func() any { return new(fastExchange) }}

func (g *Gateway) serveFast(wire *fastlane.Exchange) {
	x, _ := fastExchanges.Get().(*fastExchange)
	defer fastExchanges.Put(x)
	x.exchange = exchange{gateway: g, generation: g.current.Load(), scratch: &x.ownScratch, conn: wire.Conn()}
	x.wire = wire
	x.lane = fastLane{Exchange: wire, owner: x}
	x.caller = lazyCaller{Context: g.Running, wire: wire}
	x.status = accesslog.StatusHungUp // until a response begins
	x.bytes = 0

	x.generation.Traffic.Carried(true)
	arrival := door.Arrival{
		Request: request.Request{
			Method:        wire.Method,
			Host:          wire.Host,
			Target:        wire.Target,
			Header:        &wire.Header,
			Peer:          wire.Peer(),
			PeerIsRelayed: x.conn.IsRelayed(),
			HasBody:       len(wire.Body) > 0,
		},
		Steps:    x,
		Progress: &x.progress,
	}
	if len(wire.Body) > 0 {
		x.buffer.Wrap(wire.Body, (*connMemory)(x.conn))
		arrival.Request.Body = &x.buffer
	}
	g.door.Serve(&x.caller, &x.generation.Door, &x.visit, &arrival)
}

func (x *fastExchange) OnQueued() context.Context { return x.wire.Context() }

func (x *fastExchange) CallerLeft() bool { return x.wire.CallerLeftAfter(x.visit.Elapsed()) }

func (x *fastExchange) OnCallerLeft() door.Answer {
	x.wire.Abort()
	return door.Answer{}
}

func (x *fastExchange) WriteAnswer(status int) {
	now := x.visit.Now()
	x.status = status
	x.wire.Reply.Lines = x.visit.Headers(now).Lines()
	x.bytes = x.wire.Answer(status, x.visit.Body(), now)
}

func (x *fastExchange) End() (status int, bytes int64) { return x.status, x.bytes }

func (x *fastExchange) Forward() door.Answer { return x.forward(&x.lane) }

// A fastLane is a fast exchange as the forwarder sees it.
type fastLane struct {
	*fastlane.Exchange
	owner *fastExchange
}

func (l *fastLane) isSecure() bool { return l.Secure() }

func (l *fastLane) describe(out *upstream.Request) (extraBytes int) {
	x := l.owner
	out.Method = l.Method
	out.Body = l.Body
	if x.visit.IsBodyEdited() {
		out.Body = x.buffer.Bytes()
	}
	for name, value := range l.Header.EndToEnd() {
		if x.passesOn(name) {
			out.Header.Add(name, value)
		}
	}
	return 2 * l.Size // the request is copied twice
}

func (l *fastLane) relay(response *upstream.Response, body io.Reader, now time.Time) (err error) {
	x := l.owner
	for name, value := range response.Header.EndToEnd() {
		l.Reply.Add(name, value)
	}
	fields := x.visit.Headers(now)
	fields.Reconcile(&l.Reply)
	l.Reply.Lines = fields.Lines()
	x.status = response.Status
	x.bytes, err = l.Relay(response, body, now)
	return err
}

func (l *fastLane) answerFailure() (_ door.Answer, isCallersFault bool) {
	if !l.CallerLeft() {
		return door.Answer{}, false
	}
	return l.owner.OnCallerLeft(), true
}
