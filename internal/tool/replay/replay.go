// Package replay runs the engine over logged traffic, on the log's own clock.
package replay

import (
	"cmp"
	"container/heap"
	"context"
	"net/http"
	"strings"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/compile"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/request"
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

type run struct {
	ctx   context.Context
	store *noren.MemoryStore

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
	r := &run{ctx: ctx, store: noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: c.Store.MaxMemory}), clients: map[string]*identity.Caller{}}
	for _, e := range []**engine.Engine{&r.exact, &r.lenient} {
		rules, err := compile.Rules(c, compile.Sources{})
		if err != nil {
			return nil, nil, err
		}
		for _, limit := range rules.Limits {
			if e == &r.lenient && limit.OnMissingKey == engine.Reject {
				limit.OnMissingKey = engine.CountByAddress
			}
			holdSlotsForGood(limit)
		}
		*e = engine.NewReplay(rules, r.store)
	}
	for _, client := range r.exact.Rules().Identity.Clients {
		r.clients[client.Client] = client
	}
	r.tally = newTally(c, options.Peaks)

	skips, err := logread.Read(options.Inputs, options.Format, r.visit)
	if err = cmp.Or(err, r.err); err != nil {
		return nil, nil, err
	}
	return r.tally, r.tally.report(skips, r.store.Stats().Evictions), nil
}

// holdSlotsForGood makes up for nothing renewing a lease in a replay.
func holdSlotsForGood(limit *engine.Limit) {
	if limit.Kind != engine.Concurrency {
		return
	}
	limit.Default.Per = noren.MaxWindow
	for _, others := range []map[string]*noren.Limit{limit.ByPlan, limit.ByClient} {
		for _, numbers := range others {
			if numbers != nil {
				numbers.Per = noren.MaxWindow
			}
		}
	}
}

// An openRequest has been decided, and ends later.
type openRequest struct {
	verdict engine.Verdict
	outcome engine.Outcome
}

func (r *run) visit(e *logread.Entry) {
	for len(r.open) > 0 && !r.open[0].outcome.Time.After(e.Time) {
		ended, _ := heap.Pop(&r.open).(*openRequest)
		r.finish(ended)
	}
	if len(r.spare) == 0 {
		r.spare = append(r.spare, new(openRequest))
	}
	o := r.spare[len(r.spare)-1]
	v := &o.verdict

	logged := request.Request{Method: cmp.Or(e.Method, http.MethodGet), Host: e.Host, Target: e.Target, Header: e, Peer: e.Addr, Time: e.Time}
	switch own := e.Own; {
	case own == nil:
		r.lenient.DecideFor(r.ctx, &logged, r.callerOf(&logged, e.User), v)
	case own.Limit == engine.Rejected && own.By == "" && own.Status < http.StatusInternalServerError:
		r.exact.TurnAway(&logged, v, own.Status, "It was malformed.")
	default:
		logged.Digests = own.Keys
		r.exact.DecideFor(r.ctx, &logged, r.ownCaller(e), v)
	}
	r.err = cmp.Or(r.err, v.Err)
	r.tally.add(r.ctx, e, v)

	abandoned := e.Own != nil && e.Status == accesslog.StatusHungUp && e.Duration < v.Delay
	if !abandoned && !v.Needs().Outcome {
		return // nothing is left to settle
	}
	r.spare = r.spare[:len(r.spare)-1]
	o.outcome = outcomeOf(e, v, abandoned)
	heap.Push(&r.open, o)
}

func (r *run) finish(o *openRequest) {
	r.err = cmp.Or(r.err, o.verdict.Finish(r.ctx, &o.outcome))
	r.spare = append(r.spare, o)
}

func outcomeOf(e *logread.Entry, v *engine.Verdict, abandoned bool) engine.Outcome {
	o := engine.Outcome{
		Time: e.Time.Add(e.Duration), Abandoned: abandoned, Reached: v.Status == 0,
		Status: cmp.Or(v.Status, e.Status), Bytes: e.Bytes, Complete: true,
	}
	switch own := e.Own; {
	case own == nil:
	case own.Limit == engine.Rejected && v.Status == 0:
		o.Status = http.StatusOK // what the upstream would have said is not known
	case own.Status == accesslog.StatusHungUp:
		o.Status, o.Costs = 0, own.Costs
		o.Reached = o.Reached && !own.Unsent
	default:
		o.Reached, o.Costs = o.Reached && !own.Unsent, own.Costs
	}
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
	caller, _ := rules.Identity.Recall(credentials, logged.Time)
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
func (o openRequests) Less(i, j int) bool { return o[i].outcome.Time.Before(o[j].outcome.Time) }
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
