package rule

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/noren/noren/internal/identity"
)

// An OverrideParser reads the limits that a client lookup has given a caller, by the
// name of their rule. It leaves out those that it cannot read. A nil limit is unlimited.
type OverrideParser func(caller *identity.Caller) map[string]*Limit

// maxLookedUp bounds the distinct answers whose limits are kept ready.
const maxLookedUp = 10_000

// lookedUp turns what a lookup has answered into limits. Its answers outlast a reload,
// so they are kept as text and read anew for each set of rules.
type lookedUp struct {
	parse OverrideParser
	rules map[string]*Rule // by name
	ready *lru.Cache[lookupAnswer, map[*Rule]*Limit]
}

type lookupAnswer struct{ plan, limits string }

func newLookedUp(parse OverrideParser, rules []*Rule) *lookedUp {
	l := &lookedUp{parse: parse, rules: map[string]*Rule{}}
	l.ready, _ = lru.New[lookupAnswer, map[*Rule]*Limit](maxLookedUp)
	for _, r := range rules {
		l.rules[r.Name] = r
	}
	return l
}

func (l *lookedUp) limitsOf(caller *identity.Caller) map[*Rule]*Limit {
	answer := lookupAnswer{plan: caller.Plan, limits: caller.Limits}
	if limits, found := l.ready.Get(answer); found {
		return limits
	}
	limits := map[*Rule]*Limit{}
	for name, limit := range l.parse(caller) {
		r := l.rules[name]
		limits[r] = r.forStore(limit)
	}
	l.ready.Add(answer, limits)
	return limits
}
