package rule

import (
	"maps"
	"slices"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/calendar"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule/key"
)

// A Limit is what a rule allows some of its callers.
type Limit struct {
	noren.Limit
	Overage Overage

	// These are set by NewSet.
	enforced       noren.Limit
	isUsageOnly    bool
	withoutOverage *Limit // nil if it has none
}

// Enforced returns the limit that a store applies, which includes the overage.
func (l *Limit) Enforced() *noren.Limit { return &l.enforced }

// IsUsageOnly reports whether the limit only counts; see report.go.
func (l *Limit) IsUsageOnly() bool { return l.isUsageOnly }

// defaultLease is how long a dead process keeps its slots in a shared store.
const defaultLease = 15 * time.Second

// Resolve returns one of the rule's limits with its defaults filled in.
func (r *Rule) Resolve(limit *Limit) noren.Limit {
	resolved := withLease(limit.Limit).Resolved()
	if limit.Overage.Unlimited && limit.OnStoreError == noren.DefaultOnError {
		resolved.OnStoreError = noren.AllowOnError // there is nothing to overspend
	}
	if resolved.Algorithm == noren.LeakyBucket && limit.Burst == 0 && limit.Rate > 0 {
		resolved.Burst = r.Cost.Amount // one request passes at once, whatever it counts as
	}
	return resolved
}

func withLease(limit noren.Limit) noren.Limit {
	if limit.Algorithm == noren.Concurrency && limit.Per == 0 {
		limit.Per = defaultLease
	}
	return limit
}

// LimitFor returns the caller's limit, or nil if it is unlimited.
func (r *Rule) LimitFor(caller *identity.Caller) *Limit {
	if limit, ok := r.overrideFor(caller); ok {
		return limit
	}
	if limit, ok := r.ByPlan[caller.Plan]; ok {
		return limit
	}
	return r.Limit
}

// LimitForKey is LimitFor for one of the caller's keys. A key that is counted by address,
// for want of a part, has no row of usage to bill overage from, so it gets none.
func (r *Rule) LimitForKey(caller *identity.Caller, byAddress bool) *Limit {
	limit := r.LimitFor(caller)
	if byAddress && limit != nil && limit.withoutOverage != nil {
		return limit.withoutOverage
	}
	return limit
}

// overrideFor returns the caller's own limit: the config's, or else that of a lookup.
func (r *Rule) overrideFor(caller *identity.Caller) (limit *Limit, found bool) {
	limit, found = r.ByClient[caller.Client]
	if !found && caller.Limits != "" && r.derived.lookedUp != nil {
		limit, found = r.derived.lookedUp.limitsOf(caller)[r]
	}
	return limit, found
}

// allLimits returns the rule's own, and those of its plans and clients that are
// not unlimited.
func (r *Rule) allLimits() []*Limit {
	all := []*Limit{r.Limit}
	all = slices.AppendSeq(all, maps.Values(r.ByPlan))
	all = slices.AppendSeq(all, maps.Values(r.ByClient))
	return slices.DeleteFunc(all, func(limit *Limit) bool { return limit == nil })
}

// AppendPeriods adds a caller's period to dst, placed on its calendar. If callers
// with other periods may share its counter, theirs follow.
func (r *Rule) AppendPeriods(dst []noren.Period, own *noren.Period, caller *identity.Caller) []noren.Period {
	calendar := r.calendarFor(caller)
	dst = append(dst, calendar.Place(*own))
	if r.hasOwnCounter(caller) {
		return dst
	}
	for _, period := range r.derived.periods {
		if period != *own {
			dst = append(dst, calendar.Place(period))
		}
	}
	return dst
}

// calendarFor uses a caller's calendar only for a counter that is its own.
func (r *Rule) calendarFor(caller *identity.Caller) calendar.Calendar {
	switch {
	case r.Key.Has(key.Client):
		return caller.Calendar.Or(r.Calendar)
	case r.Key.Has(key.Group):
		return caller.GroupCalendar.Or(r.Calendar)
	default:
		return r.Calendar
	}
}

// hasOwnCounter reports whether nobody with another limit can share the caller's counter.
func (r *Rule) hasOwnCounter(caller *identity.Caller) bool {
	if caller.Client == "" {
		return caller.User != "" && r.Key.Has(key.User)
	}
	isOwnGroup := caller.Group == "" && r.Key.Has(key.Group)
	return r.Key.Has(key.Client) || isOwnGroup
}
