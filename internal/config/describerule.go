package config

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// sentences are the lines that describe one rule, each without its full stop.
type sentences []string

func (s *sentences) addf(format string, args ...any) {
	*s = append(*s, english.Sprintf(format, args...))
}

// DescribeScope says which callers have other numbers than a rule's own, and which
// requests it covers. Its sentences have no full stops.
func DescribeScope(r *rule.Rule) []string {
	s := sentences{}
	s.addOverrides(r)
	if len(r.Match) > 0 {
		s.addf("Applies to %s", describeConditions(r.Match))
	}
	if len(r.Except) > 0 {
		s.addf("Except %s", describeConditions(r.Except))
	}
	return s
}

func (c *Config) describeRule(r *rule.Rule) sentences {
	s := append(sentences{Summarize(r)}, DescribeScope(r)...)
	if r.Limit.Period != nil && !r.Limit.Period.IsLifetime() {
		s.addf("Periods follow the clock of %s", describeCalendar(r))
	}
	s.addCost(r)
	if r.Limit.Ban > 0 {
		s.addf("A key that it refuses is banned for %s", describeDuration(r.Limit.Ban))
	}
	if slices.ContainsFunc(r.Key, key.Part.Optional) {
		s.addf("A request without this key %s", describeOnMissingKey(r.OnMissingKey))
	}
	lacksGroup := func(client *Client) bool { return client.Group == "" }
	if r.Key.Has(key.Group) && slices.ContainsFunc(c.Clients, lacksGroup) {
		s.addf("A client without a group counts as a group of its own")
	}
	switch {
	case r.Limit.Scope == noren.PerNode:
		s.addf("Each gateway allows all of this by itself")
	case r.Limit.Scope == noren.Split:
		s.addf("Each gateway allows its share of this by itself")
	case c.Store.Redis != nil:
		s.addf("While Redis fails, %s", c.DescribeOutage(r))
	}
	if r.Limit.CountRefused {
		s.addf("Refused requests count too")
	}
	if r.CounterName != r.Name {
		s.addf("Counts in the counter %s", r.CounterName)
	}
	if r.Status != http.StatusTooManyRequests {
		s.addf("Refuses with status %d", r.Status)
	}
	if r.DryRun || c.DryRun {
		s.addf("Dry run: counts and logs, but never delays or refuses")
	}
	return s
}

func (s *sentences) addOverrides(r *rule.Rule) {
	for _, plan := range slices.Sorted(maps.Keys(r.ByPlan)) {
		s.addf("Plan %s: %s", plan, Allows(r, r.ByPlan[plan]))
	}
	const maxClientsShown = 10
	clients := slices.Sorted(maps.Keys(r.ByClient))
	shown := min(len(clients), maxClientsShown)
	for _, client := range clients[:shown] {
		s.addf("Client %s: %s", client, Allows(r, r.ByClient[client]))
	}
	if len(clients) > shown {
		s.addf("%d more clients have numbers of their own", len(clients)-shown)
	}
}

func (s *sentences) addCost(r *rule.Rule) {
	switch {
	case r.Cost.Tokens:
		s.addTokens(r)
	case r.Cost.LearnsEstimate:
		s.addf("A request counts as %s, and until that is known as the most that one has lately cost", describeCost(r))
	case r.Cost.FromResponse():
		s.addf("A request counts as %s, and as %s until that is known", describeCost(r), r.Currency.Format(r.Cost.Amount))
	case r.Cost.Amount != 1:
		s.addf("A request counts as %s", r.Currency.Format(r.Cost.Amount))
	}
	if len(r.CountIf) > 0 {
		s.addf("Only responses with %s count", describeAlternatives("status", r.CountIf))
	}
}

func (s *sentences) addTokens(r *rule.Rule) {
	if r.Currency == "" {
		s.addf("A call to a language model counts as its tokens, in and out")
	} else {
		s.addf("A call to a language model counts as the price of its tokens; a model without one gets 403")
	}
	if r.Kind == rule.Quota {
		s.addf("It first reserves a token for each byte of text, and its cap on output or the model's max_output")
	} else {
		s.addf("It first reserves its likely use")
	}
	s.addf("Free requests pass. Any other whose spending cannot be seen gets 403")
}

func describeOnMissingKey(choice rule.OnMissingKey) string {
	switch choice {
	case rule.Reject:
		return "gets 401"
	case rule.Skip:
		return "is not limited"
	default:
		return "is counted by its address"
	}
}

// DescribeOutage says what becomes of requests under a rule's own limit while Redis fails.
func (c *Config) DescribeOutage(r *rule.Rule) string {
	onError := r.Resolve(r.Limit).OnStoreError
	switch {
	case r.DryRun || c.DryRun || onError == noren.AllowOnError:
		return "every request passes"
	case onError == noren.RefuseOnError:
		return "requests wait up to " + describeDuration(c.Store.Wait) + " for it, then get 503"
	default:
		return "each gateway allows its share"
	}
}

func describeCalendar(r *rule.Rule) string {
	text := cmp.Or(r.Calendar.Zone, time.UTC).String()
	if starts := r.Calendar.Starts.String(); starts != "" {
		text += ", counted from " + starts
	}
	if r.Key.Has(key.Client) || r.Key.Has(key.Group) {
		text += ", unless a client has its own"
	}
	return text
}

func describeCost(r *rule.Rule) string {
	if r.Cost.Header != "" {
		return "the response's " + r.Cost.Header + " header"
	}
	return strings.ReplaceAll(describeAlternatives("the response's", r.Cost.Paths), " or ", " plus ")
}
