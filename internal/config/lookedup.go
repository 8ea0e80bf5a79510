package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// overrideParser reads the limits in a lookup's answer as those of a client in the config.
func (c *Config) overrideParser(onFailure func(what string, cause error)) rule.OverrideParser {
	return func(caller *identity.Caller) map[string]*rule.Limit {
		limits, problems := c.readLookedUpLimits(caller)
		if len(problems) > 0 {
			cause := fmt.Errorf("the client %q: %s", caller.Client, problems[0].Message)
			onFailure("The client lookup gives a limit that cannot be used, so the caller gets its plan's numbers there.", cause)
		}
		return limits
	}
}

func (c *Config) readLookedUpLimits(caller *identity.Caller) (map[string]*rule.Limit, []Problem) {
	if strings.Contains(caller.Limits, "${") {
		return nil, []Problem{{Message: "limits cannot name an environment variable"}}
	}
	l := newLoader()
	top, ok := l.parse("", []byte(caller.Limits), "limits") // JSON is YAML
	if !ok {
		return nil, l.Problems
	}

	rd := &reader{Config: new(*c)} // reading money writes to the config
	limits := map[string]*rule.Limit{}
	for _, override := range top.entries(asWritten) {
		problemsBefore := len(l.Problems)
		r := c.findOverridden(override)
		if r == nil || isBlank(override.node) {
			continue
		}
		limit := rd.readOverride(override, r, cmp.Or(r.ByPlan[caller.Plan], r.Limit))
		if len(l.Problems) == problemsBefore {
			limits[r.Name] = limit
		}
	}
	if err := c.checkSharedCounters(limits); err != nil {
		return nil, []Problem{{Message: err.Error()}}
	}
	return limits, l.Problems
}

// findOverridden returns the rule that an override is for, or reports why there is none.
func (c *Config) findOverridden(override value) *rule.Rule {
	var names []string
	for _, r := range c.Limits {
		names = append(names, r.Name)
		switch {
		case r.Name != override.label:
		case r.IsRateByAddress() && !slices.ContainsFunc(r.Key, key.Part.FromCredentials) && len(r.ByPlan)+len(r.ByClient) == 0:
			override.failf("the limit %q is checked before a key is looked up; to let it differ by caller, give it plans", r.Name)
			return nil
		default:
			return r
		}
	}
	override.failf("no limit is named %q; %s", override.label, LikelyFix(override.label, names))
	return nil
}

// checkSharedCounters is checkCounters for one client's limits.
func (c *Config) checkSharedCounters(limits map[string]*rule.Limit) error {
	firstByCounter := map[string]*rule.Rule{}
	for _, r := range c.Limits {
		first := cmp.Or(firstByCounter[r.CounterName], r)
		firstByCounter[r.CounterName] = first
		a, firstIsGiven := limits[first.Name]
		b, isGiven := limits[r.Name]
		if firstIsGiven != isGiven || !sameCounting(a, b) {
			return fmt.Errorf("%q and %q share a counter, so they need the same numbers", first.Name, r.Name)
		}
	}
	return nil
}
