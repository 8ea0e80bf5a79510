package gateway

import (
	"cmp"
	"context"
	"sync"

	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/door/gateway/fastlane"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
)

// A fastExchange is an exchange in the fast lane. It is reused.
type fastExchange struct {
	exchange
	wire   *fastlane.Exchange
	caller lazyCaller
	visit  door.Visit
	own    header.Fields
	status int
	bytes  int64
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
	x.exchange = exchange{Visit: &x.visit, generation: g.current.Load(), gateway: g}
	x.wire, x.caller, x.status, x.bytes = wire, lazyCaller{g.Running, wire}, accesslog.StatusHungUp, 0

	view := request.Request{Method: wire.Method, Host: wire.Host, Target: wire.Target, Header: &wire.Header, Peer: wire.Peer(), HasBody: len(wire.Body) > 0}
	x.Decide(&x.caller, g.door, &x.Door, &view)
	defer x.finish() // also after a panic
	x.decided(true)
	switch {
	case x.Verdict.Delay > 0 && !x.WaitTurn(wire.Context(), nil):
		wire.Abort()
	case x.chooseUpstream() && x.holdUpstream(wire.Conn(), 2*wire.Size): // the request is copied twice
		defer x.releaseUpstream()
		x.forward()
	default:
		x.answer()
	}
}

func (x *fastExchange) finish() {
	x.record(x.status, x.bytes)
	fastExchanges.Put(x)
}

func (x *fastExchange) answer() {
	now := x.Clock()
	x.status = x.Verdict.Status
	x.settleByStatus(x.status)
	x.wire.Reply.Lines = x.Headers(now).Lines()
	x.bytes = x.wire.Answer(x.status, x.Body(), now)
}

func (x *fastExchange) forward() {
	wire, out := x.wire, &x.wire.Outbound
	x.startTally()
	x.sentAt = x.Clock()
	if x.tally.needs.Caller && wire.LeftWithin(x.sentAt.Sub(x.Began())) {
		wire.Abort()
		return
	}
	if x.tally.needs.Response {
		ctx, release := x.outlast(wire.Context())
		defer release()
		out.Context = ctx
	}
	x.rewrite(out)

	response, err := wire.Forward(x.upstream.pool, x.sentAt, x.UpstreamTimeout)
	if out.Reached {
		x.tally.reached.Store(true)
		x.tally.bytes.Add(len(wire.Body))
	}
	switch {
	case err == nil:
		x.relay(response)
	case wire.CallerLeft():
		wire.Abort()
	default:
		x.upstreamFailed(err)
		x.answer()
	}
}

func (x *fastExchange) rewrite(out *fastlane.Outbound) {
	wire := x.wire
	out.Path, out.Query = x.path, wire.Target[len(x.Verdict.Subject.Path.Sent):]
	out.Host = cmp.Or(x.upstream.host, wire.Host)
	for name, value := range wire.Header.EndToEnd() {
		if x.passesOn(name) {
			out.Header.Add(name, value)
		}
	}
	x.ownHeaders(&x.own, wire.Secure())
	out.Header.Lines = x.own.Lines()
}

func (x *fastExchange) relay(response *fastlane.Response) {
	wire, now := x.wire, x.Clock()
	body := x.responded(response.Status, &response.Header, response, now)
	defer body.Close()
	for name, value := range response.Header.EndToEnd() {
		wire.Reply.Add(name, value)
	}
	fields := x.Headers(now)
	fields.Reconcile(&wire.Reply)
	x.status, wire.Reply.Lines = response.Status, fields.Lines()
	var err error
	if x.bytes, err = wire.Relay(body, now); err != nil && !wire.CallerLeft() {
		x.gateway.Log.Trouble(brokeOff, diagnostics.Cause(err.Error()))
	}
}
