package engine

import (
	"iter"
	"net/http"
	"slices"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/key"
)

// An Effect is what one limit made of a request.
type Effect struct {
	Limit *Limit

	// Result is empty if the limit had room but another refused, or if it let the
	// request by for want of a key.
	Result Result

	// Op is what the store was asked, or nil if the limit did not count the
	// request. It is valid until the verdict is reused.
	Op *noren.Op

	// Keyless means that the request lacked a part of the limit's key.
	Keyless bool
}

// Effects yields each limit that applied to the request.
func (v *Verdict) Effects() iter.Seq[Effect] {
	return func(yield func(Effect) bool) {
		for i := range v.charges {
			if c := &v.charges[i]; !yield(Effect{c.limit, v.resultOf(c), &v.ops[c.op], c.keyless}) {
				return
			}
		}
		for _, limit := range v.skipped {
			if !yield(Effect{Limit: limit, Keyless: true}) {
				return
			}
		}
		if v.By != nil && (v.By == v.lack.limit || v.By == v.dryLack.limit) {
			yield(Effect{Limit: v.By, Result: v.Result, Keyless: true})
		}
	}
}

func (v *Verdict) resultOf(c *charge) Result {
	v.mu.Lock()
	defer v.mu.Unlock()
	refuses, delays := v.refuses(c), v.decision(c).Delay > 0
	switch {
	case refuses && c.limit.DryRun:
		return RejectedDryRun
	case refuses:
		return Rejected
	case v.Result == Rejected:
		return ""
	case delays && c.limit.DryRun:
		return DelayedDryRun
	case delays:
		return Delayed
	default:
		return Passed
	}
}

// KeyUnder returns the request's key under a limit, fit to be shown.
func (v *Verdict) KeyUnder(limit *Limit) string { return limit.Key.Show(v.keySource(limit)) }

// Unlogged returns what a replay needs besides the request itself: the key parts
// that come from headers, cookies, the query or claims, and the costs that came
// from the response. Each is nil if there is none.
func (v *Verdict) Unlogged() (keys map[string]string, costs map[string]int64) {
	if v.Status == http.StatusBadRequest {
		return nil, nil
	}
	for _, limit := range v.engine.rules.Limits {
		if slices.ContainsFunc(limit.Key, func(p key.Part) bool { return p.Secret() || p.Kind == key.Claim }) {
			keys = limit.Key.Unlogged(v.keySource(limit), keys)
		}
	}
	for i := range v.charges {
		if c := &v.charges[i]; c.settled >= 0 {
			if costs == nil {
				costs = map[string]int64{}
			}
			costs[c.limit.Name] = c.settled
		}
	}
	return keys, costs
}
