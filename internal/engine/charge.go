package engine

import (
	"slices"
	"unsafe"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/key"
)

// A charge is one limit's claim on a request.
type charge struct {
	limit   *Limit
	numbers *noren.Limit
	key     string // points into Verdict.keys
	op      int    // index into Verdict.ops and Verdict.decisions
}

// A lack is a limit that turns a request away for want of a key.
type lack struct {
	limit *Limit
	part  *key.Part
}

// consider adds limit's charge to the verdict, if it applies.
func (v *Verdict) consider(limit *Limit) error {
	s := &v.Subject
	if covered, field := limit.Match.Covers(s); !covered {
		v.note(limit, unmatched, field)
		return nil
	}
	if limit.Except.Exempts(s) {
		v.note(limit, exempt, "")
		return nil
	}

	start := len(v.keys)
	var missing *key.Part
	var err error
	if v.keys, missing, err = limit.Key.Append(v.keys, v.keySource(limit)); err != nil && !limit.DryRun {
		return err
	}
	switch {
	case err != nil: // a dry run notes the refusal and lets the request be
		v.dryLack = lack{limit: limit}
		return nil
	case missing != nil && limit.OnMissingKey == Skip:
		v.note(limit, skipped, string(missing.Kind))
		return nil
	case missing != nil && limit.OnMissingKey == Reject && !s.IsPreflight():
		v.note(limit, keyless, string(missing.Kind))
		if limit.DryRun && v.dryLack.limit == nil {
			v.dryLack = lack{limit, missing}
		} else if !limit.DryRun && v.lack.limit == nil {
			v.lack = lack{limit, missing}
		}
		return nil
	}

	numbers := limit.numbersFor(&s.Caller)
	if numbers == nil {
		v.note(limit, unlimited, "")
		return nil
	}
	// The bytes stay as they are until the verdict is reused, and no store
	// keeps a key.
	name := unsafe.String(&v.keys[start], len(v.keys)-start)
	v.charges = append(v.charges, charge{limit: limit, numbers: numbers, key: name})
	return nil
}

func (v *Verdict) keySource(limit *Limit) key.Source {
	return key.Source{Subject: &v.Subject, Patterns: limit.Match, IPv6Prefix: v.engine.rules.IPv6Prefix}
}

// buildBatch turns the charges into one op for each counter. A request without
// its key is still charged to its address, which makes guessing keys slow.
func (v *Verdict) buildBatch() {
	if v.lack.limit != nil || v.dryLack.limit != nil {
		v.charges = slices.DeleteFunc(v.charges, func(c charge) bool {
			return !c.limit.Key.IsAddress() && (v.lack.limit != nil || c.limit.DryRun)
		})
	}
	for i := range v.charges {
		c := &v.charges[i]
		if c.op = v.sharedOp(c); c.op >= 0 {
			tighten(&v.ops[c.op], c)
			continue
		}
		c.op = len(v.ops)
		v.ops = append(v.ops, noren.Op{Limit: *c.numbers, Key: c.key, Cost: c.limit.Cost, DryRun: c.limit.DryRun})
	}
}

// sharedOp returns the index of the op that already charges c's counter, or -1.
func (v *Verdict) sharedOp(c *charge) int {
	if !c.limit.SharesCounter {
		return -1
	}
	return slices.IndexFunc(v.ops, func(op noren.Op) bool { return op.Limit.Name == c.numbers.Name && op.Key == c.key })
}

// tighten makes op pass only what c would pass too.
func tighten(op *noren.Op, c *charge) {
	room := min(capacity(&op.Limit), capacity(c.numbers))
	op.Limit.Burst = min(op.Limit.Burst, c.numbers.Burst)
	if op.Limit.Queue = room - op.Limit.Burst; op.Limit.Queue > 0 {
		op.Limit.Algorithm = noren.LeakyBucket
	}
	op.Limit.CountRefused = op.Limit.CountRefused || c.numbers.CountRefused
	op.Cost = max(op.Cost, c.limit.Cost)
}

func capacity(numbers *noren.Limit) int64 { return numbers.Burst + numbers.Queue }

func (v *Verdict) decision(c *charge) *noren.Decision { return &v.decisions[c.op] }

// refuses reports whether c had no room. Of the limits that share a counter,
// only the tightest are to blame.
func (v *Verdict) refuses(c *charge) bool {
	return !v.decision(c).Allowed && capacity(c.numbers) == capacity(&v.ops[c.op].Limit)
}
