// Package rule is the one description of a rule: which requests it covers, what it
// counts them by, what each costs and how much a key may spend. A config and
// package httplimit both describe their rules this way, and hand them to [NewSet].
package rule

import (
	"net/http"

	"github.com/noren/noren/internal/calendar"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/money"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// A Rule applies a limit to requests. It is one entry of a config's limits.
type Rule struct {
	Name        string
	CounterName string // rules with the same one count together
	Kind        Kind
	DryRun      bool

	Match, Except match.Conditions
	Key           key.Key
	OnMissingKey  OnMissingKey

	Cost     Cost
	Currency money.Currency // of its amounts and costs; empty if they are no money
	CountIf  match.Statuses // empty for every response

	// A caller's limit is its client's, else its plan's, else Limit. A nil one in
	// the maps means unlimited.
	Limit    *Limit
	ByPlan   map[string]*Limit
	ByClient map[string]*Limit
	Calendar calendar.Calendar

	// How a refusal is answered, and what responses tell of the limit.
	Status      int
	Body        string // empty for the standard problem document
	HeaderNames HeaderNames

	derived derived // by NewSet
}

// New returns a rule by address with the defaults filled in. It still needs a Limit.
func New(name string) *Rule {
	return &Rule{
		Name:         name,
		CounterName:  name,
		Kind:         Rate,
		Key:          key.Key{{Kind: key.IP}},
		OnMissingKey: CountByAddress,
		Cost:         Cost{Amount: 1},
		Status:       http.StatusTooManyRequests,
	}
}

// A Kind is what a rule bounds. In a config it is the setting that holds the amount.
type Kind string

// The kinds.
const (
	Rate        Kind = "rate"
	Quota       Kind = "quota"
	Bandwidth   Kind = "bandwidth"
	Concurrency Kind = "concurrency"
)

// OnMissingKey says what becomes of a request that lacks a part of its key.
type OnMissingKey string

// The choices, as a config writes them.
const (
	CountByAddress OnMissingKey = "ip"
	Reject         OnMissingKey = "reject"
	Skip           OnMissingKey = "skip"
)

// HeaderNames name further response headers for one rule. Each may be empty.
type HeaderNames struct{ Limit, Remaining, RetryAfter string }

// Index returns the rule's place in its [Set].
func (r *Rule) Index() int { return r.derived.index }

// PolicyName returns the name as the RateLimit fields write it.
func (r *Rule) PolicyName() header.Name { return r.derived.policyName }

// SharesCounter reports whether another rule of its set has the same CounterName.
func (r *Rule) SharesCounter() bool { return r.derived.sharesCounter }

// IgnoresIdentity reports whether the rule treats a request alike whoever sent it.
func (r *Rule) IgnoresIdentity() bool { return r.derived.ignoresIdentity }

// IsRateByAddress reports whether the rule charges even requests that go no
// further than the gateway, which is what makes guessing keys slow.
func (r *Rule) IsRateByAddress() bool { return r.Kind == Rate && r.Key.IsAddress() && !r.Cost.Tokens }

// ChargesForService reports whether the rule counts what the upstream does for a
// caller, rather than how often the caller asks.
func (r *Rule) ChargesForService() bool { return r.Kind == Quota || r.MeasuresResponse() }

// MeasuresResponse reports whether the response decides how much is charged.
func (r *Rule) MeasuresResponse() bool { return r.Kind == Bandwidth || r.Cost.FromResponse() }

// Reserves reports whether the charge is provisional until the response is known.
func (r *Rule) Reserves() bool { return r.MeasuresResponse() || len(r.CountIf) > 0 }

// DependsOnOutcome reports whether a charge can change once its request has had its turn.
func (r *Rule) DependsOnOutcome() bool { return r.Kind != Rate || r.Reserves() }
