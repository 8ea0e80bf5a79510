package rule

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/llm"
	"github.com/noren/noren/internal/money"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
)

// Settings are what all the rules of a set share.
type Settings struct {
	Proxies      request.Proxies
	IPv6Prefix   int
	Dialects     []header.Dialect
	CORSOrigins  []string // lower case; "*" allows every origin
	UsagePath    string
	DryRun       bool // makes every rule a dry run
	MaxBodyBytes int64
	Models       llm.Models

	KeepsUsage bool    // of quotas, for grants and reports
	Thresholds []int64 // the percentages of an allowance at which an event is raised
}

// DefaultSettings trust no proxy.
func DefaultSettings() Settings {
	return Settings{
		Proxies:      request.Proxies{Header: request.XForwardedFor},
		IPv6Prefix:   request.DefaultIPv6Prefix,
		Dialects:     header.DefaultDialects(),
		MaxBodyBytes: body.DefaultMaxBytes,
	}
}

// A Spec is all that a set is built from.
type Spec struct {
	Settings
	Identity identity.Resolver
	Routes   []*match.Route
	Rules    []*Rule

	Capacities []*Capacity

	ParseOverrides OverrideParser // may be nil
}

// A Set is all that an engine decides by. Its rules are copies of the spec's, with
// their limits resolved and named for their counters. It never changes; a reload
// makes a new one.
type Set struct {
	Spec

	routeTable     *match.RouteTable
	ruleIndex      *match.Index
	readHeaders    map[string]bool // by keys and conditions
	exposedHeaders string
	replayParts    []replayPart
	bodyPaths      []body.Path
	enforcesTokens bool
	countsTokens   bool
	callerParts    []key.Part

	capacityByRoute map[*match.Route]*Capacity
}

// derived is what is worked out once about a rule, so that no request has to.
type derived struct {
	index           int
	policyName      header.Name
	costSource      string
	sharesCounter   bool
	ignoresIdentity bool
	mayReadBody     bool
	hasAccounts     bool
	isReported      bool
	usageOnly       *Limit    // nil unless it is reported
	lookedUp        *lookedUp // may be nil

	// Among the rule's limits:
	periods        []noren.Period // distinct
	shortestWindow time.Duration
}

// These keep a dry run off the enforced counter of the same name, and bytes or money off a
// count of requests, on this node or another. No rule's name has a tab.
const (
	dryRunPrefix = "dry-run\t"
	bytesPrefix  = "bytes\t"
)

// NewSet checks the spec's rules and makes them ready for an engine.
func NewSet(spec Spec) (*Set, error) {
	set := &Set{Spec: spec}
	set.Rules = make([]*Rule, len(spec.Rules))
	named := map[string]bool{}
	for i, described := range spec.Rules {
		r, err := set.build(described)
		if err == nil && named[r.Name] {
			err = errors.New("another rule has the same name")
		}
		if err != nil {
			return nil, fmt.Errorf("rule %q: %w", described.Name, err)
		}
		named[r.Name] = true
		r.derived.index = i
		set.Rules[i] = r
	}

	if spec.ParseOverrides != nil {
		lookedUp := newLookedUp(spec.ParseOverrides, set.Rules)
		for _, r := range set.Rules {
			r.derived.lookedUp = lookedUp
		}
	}
	if err := set.indexCapacities(); err != nil {
		return nil, err
	}
	set.routeTable = match.NewRouteTable(set.Routes)
	set.ruleIndex = indexOf(set.Rules)
	markSharedCounters(set.Rules)
	set.findBodyPaths()
	set.callerParts = findCallerParts(set.Rules)
	set.readHeaders = set.findReadHeaders()
	set.exposedHeaders = header.Exposed(set.Dialects, append(set.namedHeaders(), request.IDHeader))
	set.replayParts = set.findReplayParts()
	return set, nil
}

// RouteTable returns the routes, ready to be chosen from.
func (s *Set) RouteTable() *match.RouteTable { return s.routeTable }

func indexOf(rules []*Rule) *match.Index {
	var lists []match.Conditions
	for _, r := range rules {
		lists = append(lists, r.Match)
	}
	return match.NewIndex(lists)
}

func (s *Set) build(described *Rule) (*Rule, error) {
	if err := described.validate(); err != nil {
		return nil, err
	}
	policyName, err := header.NewName(described.Name)
	if err != nil {
		return nil, err
	}

	r := *described
	r.DryRun = r.DryRun || s.DryRun
	r.Limit = r.forStore(r.Limit)
	r.ByPlan = r.allForStore(r.ByPlan)
	r.ByClient = r.allForStore(r.ByClient)
	r.derived = derived{policyName: policyName, ignoresIdentity: !s.needsIdentity(&r), shortestWindow: r.Limit.Per}
	r.derived.costSource = describeCostSource(&r)
	r.derived.hasAccounts = s.KeepsUsage && r.Limit.Period != nil
	r.derived.isReported = r.derived.hasAccounts && r.Key.IsReportable()
	if r.derived.isReported {
		r.derived.usageOnly = newUsageOnlyLimit(r.Limit)
	}
	for _, limit := range r.allLimits() {
		r.derived.shortestWindow = min(r.derived.shortestWindow, limit.Per)
		if limit.Period != nil && !slices.Contains(r.derived.periods, *limit.Period) {
			r.derived.periods = append(r.derived.periods, *limit.Period)
		}
	}
	return &r, nil
}

func (r *Rule) validate() error {
	for _, limit := range r.allLimits() {
		named := withLease(limit.Limit)
		named.Name = r.Name
		if err := named.Validate(); err != nil {
			return err
		}
	}
	if r.Cost.Amount < 0 || r.Cost.Amount > noren.MaxAmount {
		return errors.New("its Cost is negative or above noren.MaxAmount")
	}
	if r.Kind == Concurrency && r.Cost.FromResponse() {
		return errors.New("a concurrency limit needs its cost before the response, so it cannot be Reported")
	}
	return nil
}

// StoredName returns the name under which a store keeps an enforced counter.
func StoredName(counter string, kind Kind, currency money.Currency) string {
	switch {
	case kind == Bandwidth:
		return bytesPrefix + counter
	case currency != "":
		return string(currency) + "\t" + counter
	default:
		return counter
	}
}

// forStore returns a limit resolved, and named for the rule's counter.
func (r *Rule) forStore(limit *Limit) *Limit {
	if limit == nil {
		return nil
	}
	resolved := r.Resolve(limit)
	resolved.Name = StoredName(r.CounterName, r.Kind, r.Currency)
	if r.DryRun {
		resolved.Name = dryRunPrefix + resolved.Name
	}

	overage := limit.Overage.Beyond(resolved.Rate)
	enforced := resolved
	enforced.Rate += overage
	enforced.Burst += overage
	ready := &Limit{Limit: resolved, Overage: limit.Overage, enforced: enforced}
	if limit.Overage.IsAllowed() {
		ready.withoutOverage = r.forStore(&Limit{Limit: limit.Limit})
	}
	return ready
}

func (r *Rule) allForStore(byName map[string]*Limit) map[string]*Limit {
	resolved := make(map[string]*Limit, len(byName))
	for name, limit := range byName {
		resolved[name] = r.forStore(limit)
	}
	return resolved
}

// needsIdentity reports whether the rule asks who the caller is, itself or through a route.
func (s *Set) needsIdentity(r *Rule) bool {
	conditions := slices.Concat(r.Match, r.Except)
	if len(r.ByPlan) > 0 || len(r.ByClient) > 0 || conditions.NeedIdentity() {
		return true
	}
	namesRoute := slices.ContainsFunc(conditions, func(c match.Condition) bool { return len(c.Routes) > 0 })
	usesRoutes := namesRoute || r.Key.UsesRoute()
	return usesRoutes && slices.ContainsFunc(s.Routes, func(route *match.Route) bool { return route.Match.NeedIdentity() })
}

func markSharedCounters(rules []*Rule) {
	users := map[string]int{}
	for _, r := range rules {
		users[r.CounterName]++
	}
	for _, r := range rules {
		r.derived.sharesCounter = users[r.CounterName] > 1
	}
}
