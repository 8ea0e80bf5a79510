package rule

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/usage"
)

// A rule charges a caller to the counter that its key names, and sometimes to a
// second one as well. At least one of the two has a name that no edit of a limit
// changes, so no such edit gives anything back. A suffix to the key tells them
// apart:
//
//	                                  First counter    Second counter
//	A quota                           key              key@timing, if the timing differs
//	A rate, on the caller's own key   key              key#window, if a plan has a shorter one
//	A rate, on a key that is shared   key@timing       key#entry, for a plan or an override
//	Concurrency                       key              -
//
// "@timing" is left out where the timing is that of the rule's own limit.
//
// Where a method override leads to another key, that key's first counter takes the
// place of the second.

// AppendFirstSuffix adds what follows the key in the first counter's name. On a
// shared key, rates with different timings count apart, or the faster one would
// forget what the slower one has used.
func (r *Rule) AppendFirstSuffix(name []byte, limit *Limit, caller *identity.Caller) []byte {
	if limit == r.Limit || r.Kind != Rate || r.hasOwnCounter(caller) {
		return name
	}
	return r.appendTiming(name, limit)
}

// Only a window beyond longWindow is worth a second counter, since a change of plan
// and back hardly happens within less.
const longWindow = time.Minute

// HasSecondCounter reports whether the caller is charged to two counters.
func (r *Rule) HasSecondCounter(limit *Limit, caller *identity.Caller) bool {
	switch {
	case r.Kind == Rate && r.hasOwnCounter(caller):
		return limit.Per > r.derived.shortestWindow && limit.Per > longWindow
	case limit == r.Limit, r.Kind == Concurrency:
		return false
	case r.Kind == Rate:
		return true
	default:
		return timingOf(limit) != timingOf(r.Limit)
	}
}

// AppendSecondSuffix adds what follows the key in the second counter's name.
//
// A rate on the caller's own key uses that counter to keep a long window's count
// while the caller is on a plan with a shorter one. A rate on a shared key names it
// for the plan or client that the limit belongs to. A quota's is where format 1
// kept the count: stores hold names as hashes, so it cannot be moved.
func (r *Rule) AppendSecondSuffix(name []byte, limit *Limit, caller *identity.Caller) []byte {
	if r.Kind != Rate {
		return r.appendTiming(name, limit)
	}
	_, overridden := r.overrideFor(caller)
	switch {
	case r.hasOwnCounter(caller):
		name = append(name, "#window:"...)
		name = strconv.AppendInt(name, int64(limit.Per), 36)
	case overridden:
		name = append(name, "#client:"...)
		name = append(name, caller.Client...)
	default:
		name = append(name, "#plan:"...)
		name = append(name, caller.Plan...)
	}
	return append(name, '#')
}

// A timing is the three numbers that decide how fast a counter forgets: a quota's months,
// days and fixed length, or a rate's algorithm, window and refill.
type timing [3]int64

func timingOf(l *Limit) timing {
	switch {
	case l.Period != nil:
		return timing{int64(l.Period.Months), int64(l.Period.Days), int64(l.Period.Every)}
	case l.Algorithm.IsBucket():
		return timing{int64(noren.TokenBucket), int64(l.Per), l.Rate}
	default:
		return timing{int64(l.Algorithm), int64(l.Per), 0}
	}
}

// appendTiming adds the limit's timing, unless it is that of the rule's own limit.
func (r *Rule) appendTiming(name []byte, limit *Limit) []byte {
	t := timingOf(limit)
	if t == timingOf(r.Limit) {
		return name
	}
	return t.appendTo(name)
}

func (t timing) appendTo(name []byte) []byte {
	for _, n := range t {
		name = append(name, '@')
		name = strconv.AppendInt(name, n, 36)
	}
	return name
}

// A Counter is one that a store keeps, with the limit to read it by.
type Counter struct {
	Limit   noren.Limit
	Key     string
	Account *usage.Account // may be nil
}

// Counters returns those that a key's caller is charged to under a limit.
func (s *Set) Counters(r *Rule, limit *Limit, value key.Value) []Counter {
	caller := &value.Caller
	first := Counter{Limit: *limit.Enforced()}
	if limit.Period != nil {
		first.Limit.Period = new(r.calendarFor(caller).Place(*limit.Period))
	}
	second := first
	if r.HasAccounts() {
		first.Account = new(s.Account(r, limit, s.ReportedKey(r, value), caller))
		second.Account = new(s.Account(r, limit, "", caller))
		second.Account.OnlyForFormat1 = true
	}

	if limit.IsUsageOnly() {
		first.Key = string(r.AppendUsageOnlySuffix([]byte(value.Stored), caller, ""))
		return []Counter{first}
	}
	first.Key = string(r.AppendFirstSuffix([]byte(value.Stored), limit, caller))
	if !r.HasSecondCounter(limit, caller) {
		return []Counter{first}
	}
	second.Key = string(r.AppendSecondSuffix([]byte(value.Stored), limit, caller))
	return []Counter{first, second}
}

// AllCounters returns those that a key may have been charged to, under every plan
// and override. Its caller's own come first.
func (s *Set) AllCounters(r *Rule, value key.Value) []Counter {
	var all []Counter
	listed := map[string]bool{}
	for _, value.Caller = range r.possibleCallers(value.Caller) {
		limit := r.LimitFor(&value.Caller)
		if limit == nil {
			continue
		}
		for _, counter := range s.Counters(r, limit, value) {
			if !listed[counter.Key] {
				listed[counter.Key] = true
				all = append(all, counter)
			}
		}
	}
	if r.Limit.Period != nil {
		// This second counter is out of use, until an edit changes the rule's own period.
		name := timingOf(r.Limit).appendTo([]byte(value.Stored))
		all = append(all, Counter{Limit: r.Limit.Limit, Key: string(name)})
	}
	return all
}

// possibleCallers returns a caller for each limit that the key of owner may have
// been counted by.
func (r *Rule) possibleCallers(owner identity.Caller) []identity.Caller {
	callers := []identity.Caller{owner}
	plans := slices.AppendSeq([]string{""}, maps.Keys(r.ByPlan)) // "" gets the rule's own limit
	for _, plan := range plans {
		ownerOnPlan := owner
		ownerOnPlan.Plan = plan
		callers = append(callers, ownerOnPlan, identity.Caller{Plan: plan})
	}
	if !r.Key.Has(key.Client) {
		for client := range r.ByClient {
			callers = append(callers, identity.Caller{Client: client, Group: owner.Group})
		}
	}
	return callers
}
