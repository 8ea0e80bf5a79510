// Package replay runs the engine over logged traffic, on the log's own clock.
package replay

import (
	"cmp"
	"container/heap"
	"context"
	"net/http"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/tool/logread"
)

// Options say what to replay.
type Options struct {
	Inputs []logread.Input
	Format *logread.Format // nil to recognise it
}

// endOfTime is after the end of every request.
var endOfTime = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// A run is one replay in progress.
type run struct {
	ctx   context.Context
	store *noren.MemoryStore
	now   time.Time // on the log's clock

	// Only noren's own log shows that a request really lacked its key. So the engine
	// for other logs counts such a request by address, where the config says to reject it.
	forOwnLog, forOtherLogs *engine.Engine

	callers *callerFinder
	costs   *costs

	open  openRequests
	free  []*openRequest // finished ones, for reuse
	stats *statistics
	err   error // the first that occurred
}

// Run replays logs under c, with its dry-run limits enforced. It changes c. It asks
// no service about any key or token.
func Run(ctx context.Context, c *config.Config, options Options) (*Report, error) {
	_, report, err := replay(ctx, c, options)
	return report, err
}

func replay(ctx context.Context, c *config.Config, options Options) (*statistics, *Report, error) {
	c.DryRun = false
	for _, r := range c.Limits {
		r.DryRun = false
	}
	r, err := newRun(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	logs, err := logread.Read(options.Inputs, options.Format, r.replayEntry)
	r.finishUntil(endOfTime)
	if err := cmp.Or(err, r.err); err != nil {
		return nil, nil, err
	}
	return r.stats, r.stats.report(logs, r.store.Stats().Evictions), nil
}

func newRun(ctx context.Context, c *config.Config) (*run, error) {
	configured, err := c.Rules(config.Sources{})
	if err != nil {
		return nil, err
	}
	lenient, err := c.Rules(config.Sources{})
	if err != nil {
		return nil, err
	}
	for _, r := range lenient.Rules {
		if r.OnMissingKey == rule.Reject {
			r.OnMissingKey = rule.CountByAddress
		}
	}

	stats := newStatistics(c, configured)
	r := &run{
		ctx:     ctx,
		store:   noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: c.Store.MaxMemory}),
		callers: newCallerFinder(c, configured, &stats.log),
		costs:   newCosts(stats.byRule),
		stats:   stats,
	}
	options := engine.Options{Replay: true, Now: func() time.Time { return r.now }}
	r.forOwnLog = engine.New(configured, r.store, options)
	r.forOtherLogs = engine.New(lenient, r.store, options)
	return r, nil
}

func (r *run) replayEntry(e *logread.Entry) {
	r.finishUntil(e.Time)
	if len(r.free) == 0 {
		r.free = append(r.free, new(openRequest))
	}
	o := r.free[len(r.free)-1] // it leaves the list only if it stays open
	r.now = e.Time
	answerStatus := r.decide(e, &o.Evaluation)
	r.stats.add(e, o)

	abandoned := wasShed(e) || leftTheQueue(e, o.Verdict.Delay)
	isOpen := o.Charges.Needs().Outcome || abandoned
	r.stats.addPeaks(o, func(r *rule.Rule) bool { return !isOpen || !peaksOnceSettled(r) })
	if !isOpen {
		return
	}
	r.free = r.free[:len(r.free)-1]
	o.outcome = outcomeOf(e, answerStatus)
	o.outcome.Abandoned = abandoned
	if o.outcome.Reached && !abandoned {
		r.costs.fill(e, o)
	}
	o.endsAt = e.Time.Add(lifetimeOf(e, o.Verdict.Delay))
	heap.Push(&r.open, o)
}

// peaksOnceSettled reports whether a rule's charges are only estimates until the request ends.
func peaksOnceSettled(r *rule.Rule) bool { return r.Reserves() && r.Kind != rule.Concurrency }

func wasShed(e *logread.Entry) bool { return e.Own != nil && e.Own.Limit == engine.Shed }

// wasRefused reports whether the gateway that wrote the line refused the request.
func wasRefused(e *logread.Entry) bool { return e.Own != nil && e.Own.Limit == engine.Rejected }

func wasDelayed(e *logread.Entry) bool { return e.Own != nil && e.Own.Limit == engine.Delayed }

func leftTheQueue(e *logread.Entry, delay time.Duration) bool {
	return e.Own != nil && e.Status == accesslog.StatusHungUp && e.Duration < delay
}

// lifetimeOf returns how long a request lasts, if it now has to wait for delay.
func lifetimeOf(e *logread.Entry, delay time.Duration) time.Duration {
	switch {
	case wasShed(e):
		return 0
	case wasDelayed(e), leftTheQueue(e, delay):
		return e.Duration // which includes a wait
	default:
		return delay + e.Duration
	}
}

// decide returns the status that noren would answer with itself, or 0.
func (r *run) decide(e *logread.Entry, ev *engine.Evaluation) (answerStatus int) {
	logged := request.Request{Method: cmp.Or(e.Method, http.MethodGet), Host: e.Host, Target: e.Target, Header: &e.Header, Peer: e.Addr}
	limiter := r.forOwnLog
	switch own := e.Own; {
	case own == nil:
		limiter = r.forOtherLogs
		limiter.DecideFor(r.ctx, &logged, engine.Known{Caller: r.callers.ofOtherLog(&logged, e)}, ev)
	case wasMalformed(e):
		limiter.Refuse(&logged, ev) // the log may not show what was wrong with it
		return own.Status
	default:
		if own.Peer.IsValid() && !limiter.Rules().Proxies.Trusts(own.Peer) {
			logged.Peer = own.Peer // its word for the caller's address no longer counts
		}
		logged.LoggedKeys = own.Keys
		known := engine.Known{Caller: r.callers.ofOwnLog(own), Model: own.Model, Usage: r.costs.usageOf(e)}
		limiter.DecideFor(r.ctx, &logged, known, ev)
	}
	answer, err := door.AnswerFor(r.ctx, limiter, ev)
	r.err = cmp.Or(r.err, err)
	return answer.Status
}

// wasMalformed reports whether a line of noren's own log is of a request that was
// refused by no rule, and through no fault of the gateway.
func wasMalformed(e *logread.Entry) bool {
	return wasRefused(e) && e.Own.By == "" && e.Own.Status < http.StatusInternalServerError
}

// finishUntil settles the requests that have ended by then.
func (r *run) finishUntil(then time.Time) {
	for len(r.open) > 0 && !r.open[0].endsAt.After(then) {
		ended, _ := heap.Pop(&r.open).(*openRequest)
		r.now = ended.endsAt
		r.err = cmp.Or(r.err, ended.Charges.Finish(r.ctx, &ended.outcome))
		r.stats.addPeaks(ended, peaksOnceSettled)
		r.free = append(r.free, ended)
	}
}

func outcomeOf(e *logread.Entry, answerStatus int) engine.Outcome {
	forwarded := answerStatus == 0
	o := engine.Outcome{Reached: forwarded, Status: cmp.Or(answerStatus, e.Status), Bytes: e.Bytes, Complete: true}
	switch own := e.Own; {
	case own == nil:
		// Another server's log tells no more.
	case wasRefused(e) && forwarded:
		o.Status = http.StatusOK // what the upstream would have said is not known
		o.Bytes -= own.Bytes     // those of the refusal
	default:
		o.Reached = forwarded && !own.Unsent
		if own.Status == accesslog.StatusHungUp {
			o.Status = 0
		}
	}
	o.TimedOut = o.Status == http.StatusGatewayTimeout
	return o
}
