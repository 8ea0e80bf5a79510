// Package compile turns a configuration into the engine's rules.
package compile

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// bytesPrefix keeps bytes off a count of requests. No configured name has a tab.
const bytesPrefix = "bytes\t"

// Rules returns the rules of c, which identify callers through sources.
func Rules(c *config.Config, sources Sources) (*engine.Rules, error) {
	rules := &engine.Rules{
		Identity:        resolver(c, sources),
		Proxies:         c.Proxies,
		IPv6Prefix:      c.IPv6Prefix,
		Dialects:        c.Dialects,
		CORSOrigins:     c.CORSOrigins,
		UsagePath:       c.UsagePath,
		DryRun:          c.DryRun,
		DecidingHeaders: decidingHeaders(c),
	}
	routesNeedIdentity := false
	for _, route := range c.Routes {
		rules.Routes = append(rules.Routes, &route.Route)
		routesNeedIdentity = routesNeedIdentity || route.Match.NeedIdentity()
	}

	users := map[string]int{}
	for _, limit := range c.Limits {
		users[limit.Counter]++
	}
	for _, limit := range c.Limits {
		rule, err := compileLimit(limit, c.DryRun || limit.DryRun)
		if err != nil {
			return nil, fmt.Errorf("limit %q: %w", limit.Name, err)
		}
		conditions := slices.Concat(limit.Match, limit.Except)
		usesRoutes := limit.Key.Has(key.Route) || limit.Key.Has(key.Param) ||
			slices.ContainsFunc(conditions, func(c match.Condition) bool { return len(c.Routes) > 0 })
		rule.Impersonal = len(limit.ByPlan)+len(limit.ByClient) == 0 && !conditions.NeedIdentity() && (!usesRoutes || !routesNeedIdentity)
		rule.Index, rule.SharesCounter = len(rules.Limits), users[limit.Counter] > 1
		rules.Limits = append(rules.Limits, rule)
	}
	return rules, nil
}

func compileLimit(limit *config.Limit, dryRun bool) (*engine.Limit, error) {
	counter := limit.Counter
	if limit.Kind == config.Bandwidth {
		counter = bytesPrefix + counter
	}
	if dryRun {
		counter = engine.DryRunPrefix + counter
	}
	resolve := func(numbers *noren.Limit) *noren.Limit {
		if numbers == nil {
			return nil
		}
		resolved := limit.Resolve(numbers)
		resolved.Name = counter
		return &resolved
	}
	resolveAll := func(byName map[string]*noren.Limit) map[string]*noren.Limit {
		resolved := make(map[string]*noren.Limit, len(byName))
		for name, numbers := range byName {
			resolved[name] = resolve(numbers)
		}
		return resolved
	}

	headerName, err := header.NewName(limit.Name)
	return &engine.Limit{
		Name:       limit.Name,
		HeaderName: headerName,
		Kind:       engine.Kind(limit.Kind),
		Key:        limit.Key,
		OnMissingKey: map[string]engine.OnMissingKey{
			config.MissingByAddress: engine.CountByAddress,
			config.MissingReject:    engine.Reject,
			config.MissingSkip:      engine.Skip,
		}[limit.OnMissingKey],
		Match:            limit.Match,
		Except:           limit.Except,
		DryRun:           dryRun,
		Cost:             limit.Cost,
		CostHeader:       limit.CostHeader,
		CostPaths:        limit.CostPaths,
		CountIf:          limit.CountIf,
		Default:          resolve(limit.Numbers),
		ByPlan:           resolveAll(limit.ByPlan),
		ByClient:         resolveAll(limit.ByClient),
		Calendar:         limit.Calendar,
		Periods:          periodsOf(limit),
		ShortestWindow:   shortestWindowOf(limit),
		Status:           limit.Status,
		Body:             limit.Body,
		LimitHeader:      limit.LimitHeader,
		RemainingHeader:  limit.RemainingHeader,
		RetryAfterHeader: limit.RetryAfterHeader,
	}, err
}

// allNumbers returns the limit's own, and those of its plans and overrides that
// are not unlimited.
func allNumbers(limit *config.Limit) []*noren.Limit {
	all := []*noren.Limit{limit.Numbers}
	all = slices.AppendSeq(all, maps.Values(limit.ByPlan))
	all = slices.AppendSeq(all, maps.Values(limit.ByClient))
	return slices.DeleteFunc(all, func(numbers *noren.Limit) bool { return numbers == nil })
}

func periodsOf(limit *config.Limit) (periods []noren.Period) {
	for _, numbers := range allNumbers(limit) {
		if numbers.Period != nil && !slices.Contains(periods, *numbers.Period) {
			periods = append(periods, *numbers.Period)
		}
	}
	return periods
}

func shortestWindowOf(limit *config.Limit) time.Duration {
	shortest := limit.Numbers.Per
	for _, numbers := range allNumbers(limit) {
		shortest = min(shortest, numbers.Per)
	}
	return shortest
}

func decidingHeaders(c *config.Config) map[string]bool {
	names := map[string]bool{c.APIKey.Header: len(c.Clients) > 0 || c.Lookup != nil}
	var conditions match.Conditions
	for _, route := range c.Routes {
		conditions = append(conditions, route.Match...)
	}
	for _, limit := range c.Limits {
		conditions = append(append(conditions, limit.Match...), limit.Except...)
		for _, part := range limit.Key {
			if part.Kind == key.Header {
				names[part.Name] = true
			}
		}
	}
	for _, condition := range conditions {
		for _, h := range condition.Headers {
			names[h.Name] = true
		}
	}
	return names
}
