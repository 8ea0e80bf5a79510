package replay

import (
	"net/http"

	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/meter"
	"github.com/noren/noren/internal/observe/accesslog"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/tool/logread"
)

// costs finds what logged responses cost. A request that the gateway refused has no
// response, so if it passes now, it is taken to cost as much as the average one so far.
type costs struct {
	byRule   []ruleStatistics
	averages []average                // by rule
	usage    map[string]*averageUsage // by model
}

func newCosts(byRule []ruleStatistics) *costs {
	return &costs{byRule: byRule, averages: make([]average, len(byRule)), usage: map[string]*averageUsage{}}
}

type average struct{ sum, count float64 }

func (a *average) add(n int64) {
	a.sum += float64(n)
	a.count++
}

func (a *average) value() int64 { return int64(a.sum / max(a.count, 1)) }

type averageUsage struct{ input, cached, output average }

// usageOf returns a call's tokens, or nil. It must be called once for each line.
func (c *costs) usageOf(e *logread.Entry) *llm.Usage {
	tokens := e.Own.Tokens
	if tokens == nil {
		return c.guessUsage(e)
	}
	seen := c.usage[e.Own.Model]
	if seen == nil {
		seen = new(averageUsage)
		c.usage[e.Own.Model] = seen
	}
	seen.input.add(tokens.Total() - tokens.Cached - tokens.Output)
	seen.cached.add(tokens.Cached)
	seen.output.add(tokens.Output)
	return tokens
}

func (c *costs) guessUsage(e *logread.Entry) *llm.Usage {
	seen := c.usage[e.Own.Model]
	if seen == nil || !wasRefused(e) {
		return nil
	}
	return &llm.Usage{Input: seen.input.value(), Cached: seen.cached.value(), Output: seen.output.value()}
}

// fill gives a forwarded request's outcome its costs, and counts what the log cannot tell.
func (c *costs) fill(e *logread.Entry, o *openRequest) {
	outcome := &o.outcome
	if e.Own != nil {
		outcome.Usage = e.Own.Tokens
		outcome.UsageIsFinal = true
	}
	for effect := range o.Effects() {
		r := effect.Rule
		needsResponse := r.Reserves() || r.Kind == rule.Concurrency
		if effect.Op == nil || !needsResponse {
			continue
		}
		cost, found := c.costUnder(r, e, outcome.Status)
		if !found {
			continue
		}
		if outcome.LoggedCosts == nil {
			outcome.LoggedCosts = map[string]int64{}
		}
		outcome.LoggedCosts[r.Name] = cost
	}
	if wasRefused(e) {
		outcome.Usage = c.guessUsage(e)
	}
}

// costUnder returns what the request cost under r. It reports false to leave the cost to the
// engine, which has the tokens, the bytes and the estimate.
func (c *costs) costUnder(r *rule.Rule, e *logread.Entry, status int) (cost int64, found bool) {
	gaps := &c.byRule[r.Index()].gaps
	seen := &c.averages[r.Index()]
	if wasRefused(e) {
		gaps.noResponse++
		return seen.value(), seen.count > 0
	}
	isExcluded := status != 0 && len(r.CountIf) > 0 && !r.CountIf.Contain(status)
	if !r.MeasuresResponse() || isExcluded {
		return 0, false
	}

	var isExact bool
	if e.Own != nil {
		cost, found, isExact = c.costInOwnLog(r, e)
	} else {
		cost, found = costInOtherLog(r, e)
		isExact = found || r.Kind == rule.Bandwidth
	}
	if found {
		seen.add(cost)
	}
	if !isExact {
		gaps.noCost++
	}
	return cost, found
}

func (c *costs) costInOwnLog(r *rule.Rule, e *logread.Entry) (cost int64, found, isExact bool) {
	own := e.Own
	told, wasSought := own.Told[r.CostSource()]
	settled, wasSettled := own.Costs[r.Name]
	switch {
	case r.Cost.Tokens:
		return settled, wasSettled && own.Tokens == nil, own.Tokens != nil || own.Status >= http.StatusBadRequest
	case told != nil:
		return *told, true, true
	case wasSought:
		// The estimate stands. For a model's usage, that came from the request's body.
		return settled, wasSettled && r.Cost.ReadsUsage(), true
	case wasSettled && own.Told == nil: // an older log has costs only by limit
		return settled, true, true
	case r.Kind == rule.Bandwidth:
		return e.Bytes, true, hasAllBytes(own)
	}
	cost, found = c.costOfSibling(r, own)
	return cost, found, found
}

// costOfSibling looks in an older log for a limit that reads the same cost as r.
func (c *costs) costOfSibling(r *rule.Rule, own *accesslog.Record) (int64, bool) {
	for i := range c.byRule {
		other := c.byRule[i].rule
		cost, found := own.Costs[other.Name]
		if found && own.Told == nil && other.CostSource() == r.CostSource() && len(other.CountIf) == 0 {
			return cost, true
		}
	}
	return 0, false
}

func hasAllBytes(own *accesslog.Record) bool {
	return own.Status != http.StatusSwitchingProtocols && (own.RequestBytes != nil || own.Method == http.MethodGet)
}

func costInOtherLog(r *rule.Rule, e *logread.Entry) (int64, bool) {
	// These are in the limit's own units, as in noren's log.
	if byLimit := e.Costs.Values(r.Name); byLimit != nil {
		return meter.ParseCost(byLimit[0], 1)
	}
	if r.Kind == rule.Bandwidth {
		return 0, false
	}
	if header := e.ResponseHeader.Values(r.Cost.Header); header != nil {
		return meter.ParseCost(header[0], r.Scale())
	}
	return meter.ParseCost(e.Cost, r.Scale())
}
