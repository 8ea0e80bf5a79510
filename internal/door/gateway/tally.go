package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/request"
)

// A tally gathers what the engine must be told of an exchange.
type tally struct {
	needs   engine.Needs
	reached atomic.Bool
	bytes   engine.Transfer
	leash   *leash // set if needs.Response
	body    talliedBody

	conn *admission.Conn // the caller's
	held admission.Cost  // on conn, for forwarding
}

// startTally is for a request that is about to be forwarded.
func (x *exchange) startTally() {
	x.tally.needs = x.Verdict.Needs()
	x.Verdict.Follow(&x.tally.bytes)
}

// A leash lets a request whose cost is in its response go on for upstream_timeout
// after the caller has hung up: the work is done all the same.
type leash struct {
	caller, upstream context.Context
	cancel           context.CancelFunc
}

// outlast returns the context for such a request, and what to call after it.
func (x *exchange) outlast(caller context.Context) (upstream context.Context, release func()) {
	l, timeout := &leash{caller: caller}, x.UpstreamTimeout
	l.upstream, l.cancel = context.WithCancel(context.WithoutCancel(caller))
	x.tally.leash = l
	ignoreCaller := context.AfterFunc(caller, func() { l.cancelAfter(timeout) })
	ignoreCutOff := context.AfterFunc(x.tally.conn.Context(), l.cancel) // by a stop, or an eviction
	return l.upstream, func() {
		ignoreCaller()
		ignoreCutOff()
		l.cancel()
	}
}

func (l *leash) cancelAfter(timeout time.Duration) {
	timer := time.AfterFunc(timeout, l.cancel)
	context.AfterFunc(l.upstream, func() { timer.Stop() })
}

// An upstreamBody is the body of a response, and the fields behind it.
type upstreamBody interface {
	io.ReadCloser
	Trailer() http.Header
}

// responded settles what a response's head decides. It returns the body as the
// caller is to be given it.
func (x *exchange) responded(status int, header request.Header, body upstreamBody, now time.Time) io.ReadCloser {
	if x.Traffic != nil {
		x.Traffic.UpstreamResponded(now.Sub(x.sentAt))
	}
	t := &x.tally
	if !t.needs.Outcome {
		return body
	}
	x.Outcome.Header = header
	x.settleByStatus(status)
	still, upgraded := x.Verdict.Needs(), status == http.StatusSwitchingProtocols
	if t.needs.Response && (upgraded || !still.Response) {
		context.AfterFunc(t.leash.caller, t.leash.cancel)
	}
	if len(still.CostPaths) > 0 && !upgraded {
		x.Outcome.Meter = meter.New(still.CostPaths, first(header, "Content-Type"), first(header, "Content-Encoding"))
	}
	t.body = talliedBody{source: body, exchange: x, costsMore: still.Response}
	return &t.body
}

func first(header request.Header, name string) string {
	if lines := header.Values(name); len(lines) > 0 {
		return lines[0]
	}
	return ""
}

func (x *exchange) updateOutcome() {
	x.Outcome.Reached, x.Outcome.Bytes = x.tally.reached.Load(), x.tally.bytes.Bytes()
}

// settleByStatus lets the response's own headers show what its status decides.
func (x *exchange) settleByStatus(status int) {
	if x.Outcome.Status != status {
		x.Outcome.Status = status
		x.updateOutcome()
		x.Responded()
	}
}

// A talliedBody is an upstream's response on its way to the caller. It settles
// before it hands on the last bytes, so the caller's next request finds its
// slots free and its costs counted.
type talliedBody struct {
	source   upstreamBody
	exchange *exchange
	ended    bool

	costsMore bool // the cost is yet to come, so the rest is read even without a caller
}

func (b *talliedBody) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	x := b.exchange
	x.tally.bytes.Add(n)
	if x.Outcome.Meter != nil && !b.ended {
		_, _ = x.Outcome.Meter.Write(p[:n])
	}
	if err != nil && !b.ended {
		b.end(err)
	}
	return n, err
}

func (b *talliedBody) Close() error {
	if x := b.exchange; !b.ended && b.costsMore {
		x.tally.leash.cancelAfter(x.UpstreamTimeout)
		rest := io.Discard
		if x.Outcome.Meter != nil {
			rest = x.Outcome.Meter
		}
		_, err := io.Copy(rest, b.source)
		b.end(cmp.Or(err, io.EOF))
	}
	return b.source.Close()
}

func (b *talliedBody) end(err error) {
	x := b.exchange
	b.ended, x.Outcome.Complete = true, errors.Is(err, io.EOF)
	if trailer := b.source.Trailer(); len(trailer) > 0 {
		x.Outcome.Header = withTrailer{x.Outcome.Header, trailer}
	}
	x.updateOutcome()
	x.Settle()
}

type withTrailer struct {
	header  request.Header
	trailer http.Header
}

func (h withTrailer) Values(name string) []string {
	if lines := h.trailer.Values(name); len(lines) > 0 {
		return lines
	}
	return h.header.Values(name)
}
