// Package replay runs the engine over logged traffic, on the log's own clock.
package replay

import (
	"cmp"
	"container/heap"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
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

	// Only noren's own log shows that a request really lacked its key. For any
	// other, lenient counts it by address where exact would answer 401.
	exact, lenient *engine.Engine
	clients        map[string]*identity.Caller
	view           request.View

	open  openRequests
	spare []*openRequest
	tally *tally
	err   error
}

// Run replays logs under c, with its dry-run limits enforced. It changes c. It asks
// no service about any key or token.
func Run(ctx context.Context, c *config.Config, options Options) (*Report, error) {
	_, report, err := replay(ctx, c, options)
	return report, err
}

func replay(ctx context.Context, c *config.Config, options Options) (*tally, *Report, error) {
	c.DryRun = false
	for _, limit := range c.Limits {
		limit.DryRun = false
	}
	r, err := newRun(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	r.tally = newTally(c, options.Peaks)

	skips, err := logread.Read(options.Inputs, options.Format, r.replayEntry)
	if err := cmp.Or(err, r.err); err != nil {
		return nil, nil, err
	}
	return r.tally, r.tally.report(skips, r.store.Stats().Evictions), nil
}

func newRun(ctx context.Context, c *config.Config) (*run, error) {
	exact, err := c.Rules(config.Sources{})
	if err != nil {
		return nil, err
	}
	lenient, err := c.Rules(config.Sources{})
	if err != nil {
		return nil, err
	}
	for _, limit := range lenient.Rules {
		if limit.OnMissingKey == rule.Reject {
			limit.OnMissingKey = rule.CountByAddress
		}
	}

	r := &run{ctx: ctx, store: noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: c.Store.MaxMemory}), clients: map[string]*identity.Caller{}}
	options := engine.Options{Replay: true, Now: func() time.Time { return r.now }}
	r.exact = engine.New(exact, r.store, options)
	r.lenient = engine.New(lenient, r.store, options)
	for _, client := range exact.Identity.Clients {
		r.clients[client.Client] = client
	}
	return r, nil
}

// An openRequest has been decided, and ends later.
type openRequest struct {
	engine.Evaluation
	outcome engine.Outcome
	endsAt  time.Time
}

func (r *run) replayEntry(e *logread.Entry) {
	r.finishUntil(e.Time)
	if len(r.spare) == 0 {
		r.spare = append(r.spare, new(openRequest))
	}
	o := r.spare[len(r.spare)-1]
	r.now = e.Time
	answerStatus := r.decide(e, &o.Evaluation)
	r.tally.add(r.ctx, e, &o.Evaluation)

	abandoned := e.Own != nil && e.Status == accesslog.StatusHungUp && e.Duration < o.Verdict.Delay
	if !abandoned && !o.Charges.Needs().Outcome {
		return // nothing is left to settle
	}
	r.spare = r.spare[:len(r.spare)-1]
	o.outcome = outcomeOf(e, answerStatus)
	o.outcome.Abandoned = abandoned
	o.endsAt = e.Time.Add(e.Duration)
	heap.Push(&r.open, o)
}

// decide returns the status that noren would answer with itself, or 0.
func (r *run) decide(e *logread.Entry, ev *engine.Evaluation) (answerStatus int) {
	logged := request.Request{Method: cmp.Or(e.Method, http.MethodGet), Host: e.Host, Target: e.Target, Header: e, Peer: e.Addr}
	limiter := r.exact
	switch own := e.Own; {
	case own == nil:
		limiter = r.lenient
		limiter.DecideFor(r.ctx, &logged, r.callerOf(&logged, e.User), ev)
	case own.Limit == engine.Rejected && own.By == "" && own.Status < http.StatusInternalServerError:
		limiter.Refuse(&logged, ev) // it was malformed in a way that the log may not show
		return own.Status
	default:
		logged.LoggedKeys = own.Keys
		limiter.DecideFor(r.ctx, &logged, r.ownCaller(e), ev)
	}
	answer, err := door.AnswerFor(r.ctx, limiter, ev)
	r.err = cmp.Or(r.err, err)
	return answer.Status
}

// finishUntil settles the requests that have ended by then.
func (r *run) finishUntil(then time.Time) {
	for len(r.open) > 0 && !r.open[0].endsAt.After(then) {
		ended, _ := heap.Pop(&r.open).(*openRequest)
		r.now = ended.endsAt
		r.err = cmp.Or(r.err, ended.Charges.Finish(r.ctx, &ended.outcome))
		r.spare = append(r.spare, ended)
	}
}

func outcomeOf(e *logread.Entry, answerStatus int) engine.Outcome {
	forwarded := answerStatus == 0
	o := engine.Outcome{Reached: forwarded, Status: cmp.Or(answerStatus, e.Status), Bytes: e.Bytes, Complete: true}
	switch own := e.Own; {
	case own == nil:
	case own.Limit == engine.Rejected && forwarded:
		o.Status = http.StatusOK // what the upstream would have said is not known
	default:
		o.Reached = forwarded && !own.Unsent
		o.LoggedCosts = own.Costs
		if own.Status == accesslog.StatusHungUp {
			o.Status = 0
		}
	}
	o.TimedOut = o.Status == http.StatusGatewayTimeout
	return o
}

// callerOf finds the client whose key is in another server's log. It returns nil
// if the engine can do that by itself.
func (r *run) callerOf(logged *request.Request, user string) *identity.Caller {
	if user == "" {
		return nil
	}
	rules := r.lenient.Rules()
	_ = r.view.Read(logged, &rules.Proxies) // the engine finds the same fault
	credentials, _ := rules.Identity.Read(&r.view)
	caller, _ := rules.Identity.Recall(credentials, r.now)
	caller.User = user
	if rules.IsCredential(user) || looksLikeKey(user) {
		caller.User = string(key.AppendDigest(nil, user))
	}
	if caller.Client == "" {
		caller.Plan = ""
	}
	return &caller
}

// looksLikeKey reports whether a Basic user name is too long for a person's, and no
// email address. Many APIs take their keys there, and the config may not list them.
func looksLikeKey(user string) bool {
	const minKeyBytes = 16
	return len(user) >= minKeyBytes && !strings.Contains(user, "@")
}

// ownCaller prefers what the config now says of a client to what was logged.
func (r *run) ownCaller(e *logread.Entry) *identity.Caller {
	own := e.Own
	caller := identity.Caller{Client: own.Client, Group: own.Group, Plan: own.Plan}
	if known := r.clients[own.Client]; known != nil {
		if caller = *known; own.User != "" {
			caller.Plan = cmp.Or(caller.Plan, own.Plan)
		}
	}
	caller.User, caller.Claims = own.User, map[string]string{}
	for part, value := range own.Keys {
		if name, isClaim := strings.CutPrefix(part, "claim:"); isClaim {
			caller.Claims[name] = value
		}
	}
	return &caller
}

// openRequests is a heap by time of ending.
type openRequests []*openRequest

func (o openRequests) Len() int           { return len(o) }
func (o openRequests) Less(i, j int) bool { return o[i].endsAt.Before(o[j].endsAt) }
func (o openRequests) Swap(i, j int)      { o[i], o[j] = o[j], o[i] }

func (o *openRequests) Push(item any) {
	opened, _ := item.(*openRequest)
	*o = append(*o, opened)
}

func (o *openRequests) Pop() any {
	last := (*o)[len(*o)-1]
	*o = (*o)[:len(*o)-1]
	return last
}
