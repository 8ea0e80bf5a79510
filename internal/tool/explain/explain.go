// Package explain tells how a configuration treats one request.
package explain

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/door/gateway"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

// An Explanation is what would become of a request if no limit had been used.
type Explanation struct {
	Method   string       `json:"method"`
	Host     string       `json:"host"`
	Path     string       `json:"path"`
	IP       string       `json:"ip"`
	Client   string       `json:"client"`
	Group    string       `json:"group"`
	User     string       `json:"user"`
	Plan     string       `json:"plan"`
	Model    string       `json:"model,omitempty"`
	Route    string       `json:"route"`
	Upstream string       `json:"upstream"`
	Capacity string       `json:"capacity,omitempty"`
	Status   int          `json:"status"` // 0 if the request is forwarded
	Outcome  string       `json:"outcome"`
	Limits   []RuleResult `json:"limits"`
	Notices  []string     `json:"notices,omitempty"`
}

// A RuleResult is how one rule treats the request.
type RuleResult struct {
	Name    string `json:"name"`
	Applies bool   `json:"applies"`
	DryRun  bool   `json:"dry_run"`
	Key     string `json:"key,omitempty"`
	Allows  string `json:"allows,omitempty"`
	Reason  string `json:"reason,omitempty"`

	// Reserves says what a call to a language model is charged until its cost is known.
	Reserves string `json:"reserves,omitempty"`
}

// AddBody gives r a body. Unless r has a Content-Type, that is JSON if it looks so, or else a form.
func AddBody(r *request.Request, data []byte) {
	if header, ok := r.Header.(http.Header); ok && header.Get("Content-Type") == "" {
		header.Set("Content-Type", "application/x-www-form-urlencoded")
		if json.Valid(data) {
			header.Set("Content-Type", "application/json")
		}
	}
	r.HasBody = true
	r.Body = new(body.Buffer)
	r.Body.Wrap(data, unboundedMemory{})
}

type unboundedMemory struct{}

func (unboundedMemory) Hold(int64) bool { return true }

func (unboundedMemory) Release(int64) {}

// Request runs r through the engine, on an empty store.
func Request(ctx context.Context, c *config.Config, r *request.Request) (*Explanation, error) {
	e := new(Explanation)
	sources := config.Sources{}.For(c, e.addNotice)
	defer sources.Close()
	rules, err := c.Rules(sources)
	if err != nil {
		return nil, err
	}
	store := noren.NewMemoryStore(noren.MemoryOptions{})
	limiter := engine.New(rules, store, engine.Options{})
	ev, notes := limiter.Explain(ctx, r)
	defer func() { _ = ev.Charges.Finish(ctx, &engine.Outcome{}) }()
	answer, _ := door.AnswerFor(ctx, limiter, ev) // an empty memory store does not fail

	e.describeRequest(&ev.Subject)
	e.describeRules(notes)
	e.describeOutcome(c, &ev.Subject, answer)
	return e, nil
}

func (e *Explanation) addNotice(what string, cause error) {
	notice := fmt.Sprintf("%s Cause: %v.", what, cause)
	if !slices.Contains(e.Notices, notice) {
		e.Notices = append(e.Notices, notice)
	}
}

func (e *Explanation) describeRequest(s *rule.Subject) {
	e.Method = s.Method
	e.Host = s.Host
	e.Path = s.Path.Sent
	e.IP = s.Addr.String()
	e.Client = s.Caller.Client
	e.Group = s.Caller.Group
	e.User = s.Caller.User
	e.Plan = s.Caller.Plan
	e.Model = s.ShownModel()
}

func (e *Explanation) describeRules(notes []engine.Note) {
	e.Limits = make([]RuleResult, len(notes))
	for i, note := range notes {
		e.Limits[i] = RuleResult{
			Name:    note.Rule.Name,
			Applies: note.Limit != nil,
			DryRun:  note.Rule.DryRun,
			Key:     note.ShownKey,
			Reason:  note.WhyOmitted,
		}
		if note.Limit != nil {
			e.Limits[i].Allows = config.Allows(note.Rule, note.Limit)
		}
		if note.Reservation != nil {
			e.Limits[i].Reserves = describeReservation(note.Rule, note.Reservation)
		}
	}
}

func describeReservation(r *rule.Rule, reserved *rule.Reservation) string {
	amount := config.Plural(reserved.Amount, "token")
	if r.Currency != "" {
		amount = r.Currency.Format(reserved.Amount)
	}
	bound := "about"
	if reserved.IsMost {
		bound = "at most"
	}
	return fmt.Sprintf("%s, for %s %s in and %s out", amount, bound,
		config.Plural(reserved.Tokens.Input, "token"), config.Plural(reserved.Tokens.Output, "token"))
}

func (e *Explanation) describeOutcome(c *config.Config, s *rule.Subject, answer door.Answer) {
	upstream := gateway.Upstream{URLs: c.Upstream}
	if i := slices.Index(s.Set().Routes, s.Route); i >= 0 {
		e.Route = cmp.Or(s.Route.Name, fmt.Sprintf("number %d", i+1))
		upstream = gateway.Upstream{URLs: c.Routes[i].Upstream, StripPrefix: c.Routes[i].StripPrefix}
	}
	if upstream.URLs != nil {
		e.Upstream = config.DescribeUpstream(upstream.URLs)
	}
	if !answer.IsSet() && c.HasGateway() {
		_, answer = upstream.PathFor(s)
	}

	e.Status = answer.Status
	switch {
	case answer.Status == http.StatusOK || answer.Status == http.StatusNoContent:
		e.Outcome = "The gateway answers at the usage path."
	case answer.IsSet():
		e.Outcome = answer.Detail()
	case c.HasGateway():
		e.describeForwarding(s, len(upstream.URLs))
	default:
		e.Outcome = "Your proxy is told to let it pass while its limits have room."
	}
}

func (e *Explanation) describeForwarding(s *rule.Subject, replicas int) {
	target := e.Upstream
	if replicas > 1 {
		target = "the least busy of " + target
	}
	e.Outcome = "Forwarded to " + target + " while its limits have room."

	if c := s.Capacity(); c != nil {
		e.Capacity = config.DescribeSlot(c, s.ShareOf(c))
	} else if len(s.Set().Capacities) > 0 {
		e.Capacity = "Needs no slot."
	}
}
