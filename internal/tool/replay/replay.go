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
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/tool/logread"
)

// Options say what to replay.
type Options struct {
	Inputs []logread.Input
	Format *logread.Format // nil to recognise it

	// Peaks asks for each key's peak rate, which the HTML report shows.
	Peaks bool
}

// A run is one replay in progress.
type run struct {
	ctx   context.Context
	store *noren.MemoryStore
	now   time.Time // on the log's clock

	// Only noren's own log shows that a request really lacked its key. So the engine
	// for other logs counts such a request by address, where the config says to reject it.
	forOwnLog, forOtherLogs *engine.Engine

	clients map[string]*identity.Caller
	view    request.View

	open  openRequests
	free  []*openRequest // finished ones, for reuse
	stats *statistics
	err   error // the first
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
	r.stats = newStatistics(c, options)

	skips, err := logread.Read(options.Inputs, options.Format, r.replayEntry)
	if err := cmp.Or(err, r.err); err != nil {
		return nil, nil, err
	}
	return r.stats, r.stats.report(skips, r.store.Stats().Evictions), nil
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

	r := &run{
		ctx:     ctx,
		store:   noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: c.Store.MaxMemory}),
		clients: map[string]*identity.Caller{},
	}
	options := engine.Options{Replay: true, Now: func() time.Time { return r.now }}
	r.forOwnLog = engine.New(configured, r.store, options)
	r.forOtherLogs = engine.New(lenient, r.store, options)
	for _, client := range configured.Identity.Clients {
		r.clients[client.Client] = client
	}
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
	r.stats.add(r.ctx, e, &o.Evaluation)

	abandoned := e.Own != nil && e.Status == accesslog.StatusHungUp && e.Duration < o.Verdict.Delay
	if !abandoned && !o.Charges.Needs().Outcome {
		return // nothing is left to settle
	}
	r.free = r.free[:len(r.free)-1]
	o.outcome = outcomeOf(e, answerStatus)
	o.outcome.Abandoned = abandoned
	o.endsAt = e.Time.Add(e.Duration)
	heap.Push(&r.open, o)
}

// decide returns the status that noren would answer with itself, or 0.
func (r *run) decide(e *logread.Entry, ev *engine.Evaluation) (answerStatus int) {
	logged := request.Request{Method: cmp.Or(e.Method, http.MethodGet), Host: e.Host, Target: e.Target, Header: e, Peer: e.Addr}
	limiter := r.forOwnLog
	switch own := e.Own; {
	case own == nil:
		limiter = r.forOtherLogs
		limiter.DecideFor(r.ctx, &logged, engine.Known{Caller: r.callerOf(&logged, e.User)}, ev)
	case wasMalformed(e):
		limiter.Refuse(&logged, ev) // the log may not show what was wrong with it
		return own.Status
	default:
		logged.LoggedKeys = own.Keys
		limiter.DecideFor(r.ctx, &logged, engine.Known{Caller: r.ownCaller(e), Model: own.Model, Usage: own.Tokens}, ev)
	}
	answer, err := door.AnswerFor(r.ctx, limiter, ev)
	r.err = cmp.Or(r.err, err)
	return answer.Status
}

// wasMalformed reports whether a line of noren's own log is of a request that was
// refused by no rule, and through no fault of the gateway.
func wasMalformed(e *logread.Entry) bool {
	return e.Own.Limit == engine.Rejected && e.Own.By == "" && e.Own.Status < http.StatusInternalServerError
}

// finishUntil settles the requests that have ended by then.
func (r *run) finishUntil(then time.Time) {
	for len(r.open) > 0 && !r.open[0].endsAt.After(then) {
		ended, _ := heap.Pop(&r.open).(*openRequest)
		r.now = ended.endsAt
		r.err = cmp.Or(r.err, ended.Charges.Finish(r.ctx, &ended.outcome))
		r.free = append(r.free, ended)
	}
}

func outcomeOf(e *logread.Entry, answerStatus int) engine.Outcome {
	forwarded := answerStatus == 0
	o := engine.Outcome{Reached: forwarded, Status: cmp.Or(answerStatus, e.Status), Bytes: e.Bytes, Complete: true}
	switch own := e.Own; {
	case own == nil:
		// Another server's log tells no more.
	case own.Limit == engine.Rejected && forwarded:
		o.Status = http.StatusOK // what the upstream would have said is not known
	default:
		o.Reached = forwarded && !own.Unsent
		o.LoggedCosts = own.Costs
		o.Usage = own.Tokens
		o.UsageIsFinal = true
		if own.Status == accesslog.StatusHungUp {
			o.Status = 0
		}
	}
	o.TimedOut = o.Status == http.StatusGatewayTimeout
	return o
}
