package gateway

import (
	"cmp"
	"context"
	"sync"

	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/door/gateway/fastlane"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
)

// A fastExchange is an exchange in the fast lane. It implements [door.Steps], and is reused.
type fastExchange struct {
	exchange
	wire   *fastlane.Exchange
	caller lazyCaller
	status int
	bytes  int64

	ownVisit   door.Visit
	ownHeaders header.Fields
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
	x.exchange = exchange{gateway: g, generation: g.current.Load(), visit: &x.ownVisit, conn: wire.Conn()}
	x.wire = wire
	x.caller = lazyCaller{Context: g.Running, wire: wire}
	x.status = accesslog.StatusHungUp // until a response begins
	x.bytes = 0

	if traffic := x.generation.Traffic; traffic != nil {
		traffic.Carried(true)
	}
	arrival := door.Arrival{
		Request: request.Request{
			Method:  wire.Method,
			Host:    wire.Host,
			Target:  wire.Target,
			Header:  &wire.Header,
			Peer:    wire.Peer(),
			HasBody: len(wire.Body) > 0,
		},
		Steps:    x,
		Progress: &x.progress,
	}
	arrival.Request.PeerIsRelayed = x.conn.IsRelayed()
	if len(wire.Body) > 0 {
		x.buffer.Wrap(wire.Body, (*connMemory)(x.conn))
		arrival.Request.Body = &x.buffer
	}
	g.door.Serve(&x.caller, &x.generation.Door, x.visit, &arrival)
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

func (x *fastExchange) Forward() door.Answer {
	wire := x.wire
	if refusal := x.chooseUpstream(); refusal.IsSet() {
		return refusal
	}
	if !x.holdRoom(2 * wire.Size) { // the request is copied twice
		return door.Unavailable(admission.NoRoomMessage)
	}
	defer x.releaseRoom()

	out := &wire.Outbound
	if x.visit.Needs().Cost {
		x.detached = detach(wire.Context(), x.conn.Context(), x.generation.UpstreamTimeout)
		defer x.detached.release()
		out.Context = x.detached.ctx
	}
	x.rewrite(out)
	x.sentAt = x.visit.Now()
	response, err := wire.Forward(x.upstream.pool, x.sentAt, x.generation.UpstreamTimeout)
	x.buffer.Release()
	if out.Reached {
		x.progress.Reached.Store(true)
		x.progress.Transfer.Add(len(wire.Body))
	}
	switch {
	case err == nil:
		x.relay(response)
		return door.Answer{}
	case wire.CallerLeft():
		return x.OnCallerLeft()
	default:
		return x.upstreamFailed(err)
	}
}

func (x *fastExchange) rewrite(out *fastlane.Outbound) {
	wire := x.wire
	out.Path = x.path
	out.Query = wire.Target[len(x.visit.Subject.Path.Sent):]
	if query, changed := x.queryWithoutKey(); changed {
		out.Query = "?" + query
	}
	if x.visit.IsBodyEdited() {
		wire.Body = x.buffer.Bytes()
	}
	out.Host = cmp.Or(x.upstream.host, wire.Host)
	for name, value := range wire.Header.EndToEnd() {
		if x.passesOn(name) {
			out.Header.Add(name, value)
		}
	}
	x.writeOwnHeaders(&x.ownHeaders, wire.Secure())
	out.Header.Lines = x.ownHeaders.Lines()
}

func (x *fastExchange) relay(response *fastlane.Response) {
	wire := x.wire
	now := x.visit.Now()
	body := x.responded(response.Status, &response.Header, response, now)
	if filter := x.visit.UsageFilter(&response.Header); filter != nil {
		body = &filteredBody{ReadCloser: body, filter: filter}
		response.ForgetLength()
	}
	defer body.Close()
	for name, value := range response.Header.EndToEnd() {
		wire.Reply.Add(name, value)
	}
	fields := x.visit.Headers(now)
	fields.Reconcile(&wire.Reply)
	wire.Reply.Lines = fields.Lines()
	x.status = response.Status

	var err error
	x.bytes, err = wire.Relay(body, now)
	if err != nil && !wire.CallerLeft() {
		x.gateway.Log.WarnThrottled(brokeOff, diagnostics.Cause(err.Error()))
	}
}
