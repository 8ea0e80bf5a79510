package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/meter"
)

// A tally gathers what the engine must be told of an exchange.
type tally struct {
	needs   engine.Needs
	outcome engine.Outcome
	reached atomic.Bool
	bytes   atomic.Int64
	settled bool

	// giveUp ends the upstream's request after the given time.
	giveUp func(after time.Duration)
}

// startTally returns the context for the upstream's request.
func (x *exchange) startTally() context.Context {
	t, ctx := &x.tally, x.request.Context()
	if t.needs = x.verdict.Needs(); t.needs.Response {
		ctx = context.WithoutCancel(ctx)
	}
	if t.needs.Outcome {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { t.reached.Store(true) }})
	}
	return ctx
}

// outlastCaller lets a request whose cost is in its response go on for
// upstream_timeout after the caller has hung up: the work is done all the same.
func (x *exchange) outlastCaller(cancel context.CancelCauseFunc) (release func()) {
	if !x.tally.needs.Response {
		return func() {}
	}
	var mu sync.Mutex
	var timers []*time.Timer
	x.tally.giveUp = func(after time.Duration) {
		mu.Lock()
		defer mu.Unlock()
		timers = append(timers, time.AfterFunc(after, func() { cancel(nil) }))
	}
	ignoreCaller := context.AfterFunc(x.request.Context(), func() { x.tally.giveUp(x.UpstreamTimeout) })
	ignoreCutOff := context.AfterFunc(x.gateway.running, func() { cancel(nil) })
	return func() {
		ignoreCaller()
		ignoreCutOff()
		mu.Lock()
		defer mu.Unlock()
		for _, timer := range timers {
			timer.Stop()
		}
	}
}

func (x *exchange) tallyResponse(r *http.Response) {
	t := &x.tally
	if !t.needs.Outcome {
		return
	}
	t.outcome.Header = r.Header
	upgraded := r.StatusCode == http.StatusSwitchingProtocols
	x.settleByStatus(r.StatusCode)
	still := x.verdict.Needs()
	if t.needs.Response && (upgraded || !still.Response) {
		context.AfterFunc(x.request.Context(), func() { t.giveUp(0) })
	}
	if upgraded {
		return
	}
	if len(still.CostPaths) > 0 {
		t.outcome.Meter = meter.New(still.CostPaths, r.Header.Get("Content-Type"), r.Header.Get("Content-Encoding"))
	}
	r.Body = &talliedBody{source: r.Body, response: r, exchange: x, costsMore: still.Response}
}

func (x *exchange) currentOutcome() *engine.Outcome {
	o := &x.tally.outcome
	o.Time, o.Reached, o.Bytes = x.gateway.now.Read(), x.tally.reached.Load(), x.tally.bytes.Load()
	return o
}

func (x *exchange) settleByStatus(status int) {
	x.tally.outcome.Status = status
	x.reportUnsettled(x.verdict.Responded(context.Background(), x.currentOutcome()))
}

// settle finishes the verdict, at the latest when the exchange ends.
func (x *exchange) settle() {
	if x.tally.settled {
		return
	}
	x.tally.settled = true
	if m := x.tally.outcome.Meter; m != nil {
		m.Close()
	}
	x.reportUnsettled(x.verdict.Finish(context.Background(), x.currentOutcome()))
	if limit := x.verdict.Uncosted; limit != nil {
		x.gateway.log.Uncosted(limit.Name)
	}
}

func (x *exchange) reportUnsettled(err error) {
	if err != nil {
		x.gateway.log.Unsettled(err)
	}
}

// A talliedBody is an upstream's response on its way to the caller. It settles
// before it hands on the last bytes, so the caller's next request finds its
// slots free and its costs counted.
type talliedBody struct {
	source   io.ReadCloser
	response *http.Response
	exchange *exchange
	ended    bool

	costsMore bool // the cost is yet to come, so the rest is read even without a caller
}

func (b *talliedBody) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	t := &b.exchange.tally
	t.bytes.Add(int64(n))
	if t.outcome.Meter != nil && !b.ended {
		_, _ = t.outcome.Meter.Write(p[:n])
	}
	if err != nil && !b.ended {
		b.end(err)
	}
	return n, err
}

func (b *talliedBody) Close() error {
	if t := &b.exchange.tally; !b.ended && b.costsMore {
		t.giveUp(b.exchange.UpstreamTimeout)
		rest := io.Discard
		if t.outcome.Meter != nil {
			rest = t.outcome.Meter
		}
		_, err := io.Copy(rest, b.source)
		b.end(cmp.Or(err, io.EOF))
	}
	return b.source.Close()
}

func (b *talliedBody) end(err error) {
	o := &b.exchange.tally.outcome
	b.ended, o.Complete = true, errors.Is(err, io.EOF)
	if len(b.response.Trailer) > 0 {
		all := b.response.Header.Clone()
		maps.Copy(all, b.response.Trailer)
		o.Header = all
	}
	b.exchange.settle()
}
