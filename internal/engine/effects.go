package engine

import (
	"iter"
	"net/http"
	"slices"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule/key"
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
func (v *Verdict) KeyUnder(limit *Limit) string { return string(v.AppendKey(nil, limit)) }

// AppendKey is [Verdict.KeyUnder] into a buffer.
func (v *Verdict) AppendKey(dst []byte, limit *Limit) []byte {
	return limit.Key.AppendShown(dst, v.shownSource(limit))
}

// An unloggedPart is a part of a key that a log has no other field for.
type unloggedPart struct {
	key.Part
	name string
}

func unloggedParts(limits []*Limit) (parts []unloggedPart) {
	for _, limit := range limits {
		for _, p := range limit.Key {
			if part := (unloggedPart{p, p.String()}); (p.Secret() || p.Kind == key.Claim) && !slices.Contains(parts, part) {
				parts = append(parts, part)
			}
		}
	}
	return parts
}

// UnloggedKeys yields what a replay needs of the request's headers, cookies, query
// and claims. A value is valid until the next.
func (v *Verdict) UnloggedKeys() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		if v.Status == http.StatusBadRequest {
			return
		}
		for _, part := range v.engine.unlogged {
			var present bool
			v.shownPart, present = part.AppendShown(v.shownPart[:0], key.Source{Subject: &v.Subject, Digests: &v.digests})
			if present && !yield(part.name, v.shownPart) {
				return
			}
		}
	}
}

// SettledCosts yields, by limit, the costs that came from the response.
func (v *Verdict) SettledCosts() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for i := range v.charges {
			if c := &v.charges[i]; c.settled >= 0 && !yield(c.limit.Name, c.settled) {
				return
			}
		}
	}
}
