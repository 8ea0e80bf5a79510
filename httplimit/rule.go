package httplimit

import (
	"cmp"
	"net/http"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// A Rule applies one limit to requests.
type Rule struct {
	// Limit needs a name, which callers see in headers and refusals. A concurrency
	// limit needs no Per.
	Limit noren.Limit

	// Key returns whom a request counts for. If it is nil or returns "", that is
	// the caller's address. Only a digest of a key is stored or logged.
	//
	// A caller that can make up keys gets a fresh allowance with each. So return
	// one that you have checked, or add a rule by address.
	Key func(*http.Request) string

	// Only, if set, chooses the requests that the rule covers.
	Only func(*http.Request) bool

	// Cost is what a request counts as. The default is 1.
	Cost int64

	// Reported makes Cost an estimate, which is reserved until the handler calls
	// [ReportCost]. If it does not, the estimate stands, unless the status is 400
	// or above. Without a Cost, the estimate is the most that has lately been reported.
	Reported bool

	// DryRun counts, and marks refusals in the access log, but lets all pass.
	DryRun bool
}

// describe returns the rule in the form that a config gives one.
func (r Rule) describe() *rule.Rule {
	described := rule.New(r.Limit.Name)
	described.Limit = &rule.Limit{Limit: r.Limit}
	described.Cost = rule.Cost{Amount: cmp.Or(r.Cost, 1), Reported: r.Reported, LearnsEstimate: r.Reported && r.Cost == 0}
	described.DryRun = r.DryRun
	switch {
	case r.Limit.Period != nil:
		described.Kind = rule.Quota
	case r.Limit.Algorithm == noren.Concurrency:
		described.Kind = rule.Concurrency
	}
	if r.Key != nil {
		described.Key = key.Key{key.ComputedBy(r.Limit.Name, r.Key)}
	}
	if r.Only != nil {
		described.Match = match.Conditions{{Func: r.Only}}
	}
	return described
}
