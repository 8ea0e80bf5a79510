// Package compile turns a configuration into the engine's rules.
package compile

import (
	"fmt"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/identity"
)

// dryRunPrefix keeps a dry run off the enforced counter of the same name, on
// this gateway or another. No name in a configuration can spell it.
const dryRunPrefix = "\tdry-run\t"

// Rules returns the rules of c.
func Rules(c *config.Config) (*engine.Rules, error) {
	rules := &engine.Rules{
		Identity:    identity.Resolver{Place: c.APIKey, Clients: make(map[identity.Digest]*identity.Caller, len(c.Clients))},
		Proxies:     c.Proxies,
		IPv6Prefix:  c.IPv6Prefix,
		Dialects:    c.Dialects,
		CORSOrigins: c.CORSOrigins,
	}
	for _, client := range c.Clients {
		for _, digest := range client.Keys {
			rules.Identity.Clients[digest] = &client.Caller
		}
	}
	for _, route := range c.Routes {
		rules.Routes = append(rules.Routes, &route.Route)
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
		rule.SharesCounter = users[limit.Counter] > 1
		rules.Limits = append(rules.Limits, rule)
	}
	return rules, nil
}

func compileLimit(limit *config.Limit, dryRun bool) (*engine.Limit, error) {
	counter := limit.Counter
	if dryRun {
		counter = dryRunPrefix + counter
	}
	headerName, err := header.NewName(limit.Name)
	return &engine.Limit{
		Name:       limit.Name,
		HeaderName: headerName,
		Key:        limit.Key,
		OnMissingKey: map[string]engine.OnMissingKey{
			config.MissingByAddress: engine.CountByAddress,
			config.MissingReject:    engine.Reject,
			config.MissingSkip:      engine.Skip,
		}[limit.OnMissingKey],
		Match:    limit.Match,
		Except:   limit.Except,
		Cost:     limit.Cost,
		DryRun:   dryRun,
		Default:  resolve(limit.Numbers, counter),
		ByPlan:   resolveAll(limit.ByPlan, counter),
		ByClient: resolveAll(limit.ByClient, counter),
		Status:   limit.Status,
		Body:     limit.Body,
	}, err
}

func resolve(numbers *noren.Limit, counter string) *noren.Limit {
	if numbers == nil {
		return nil
	}
	resolved := numbers.Resolved()
	resolved.Name = counter
	return &resolved
}

func resolveAll(byName map[string]*noren.Limit, counter string) map[string]*noren.Limit {
	resolved := make(map[string]*noren.Limit, len(byName))
	for name, numbers := range byName {
		resolved[name] = resolve(numbers, counter)
	}
	return resolved
}
