package engine

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/rule/key"
)

// A charge is one limit's claim on a request.
type charge struct {
	limit   *Limit
	numbers *noren.Limit
	keyless bool  // the address stands in for a part of the key
	settled int64 // what the response cost, once that is known; else -1

	// The names of its counters, which point into Verdict.keys. Most charges have
	// no second one.
	key, secondKey string

	// op indexes Verdict.ops and Verdict.decisions. A second counter's comes next.
	op int
}

// endOp returns the index after the charge's last op.
func (c *charge) endOp() int {
	if c.secondKey != "" {
		return c.op + 2
	}
	return c.op + 1
}

// A lack is a limit that turns a request away for want of a key.
type lack struct {
	limit *Limit
	part  *key.Part
}

// gather finds the request's route, and builds the batch for the chosen limits.
// A request that will go no further than the gateway is charged only to its
// address.
func (v *Verdict) gather(stopsHere bool, chosen func(*Limit) bool) error {
	rules, s := v.engine.rules, &v.Subject
	if err := s.ChooseRoute(rules.Routes); err != nil {
		return err
	}
	for _, limit := range rules.Limits {
		if chosen(limit) && v.applies(limit) {
			if err := v.charge(limit); err != nil {
				return err
			}
		}
	}
	stopsHere = stopsHere || v.lack.limit != nil || v.unidentifiable
	if stopsHere || v.dryLack.limit != nil {
		v.charges = slices.DeleteFunc(v.charges, func(c charge) bool {
			return !c.limit.guardsAddress() && (stopsHere || c.limit.DryRun)
		})
	}
	v.buildBatch()
	return nil
}

func (v *Verdict) applies(limit *Limit) bool {
	s := &v.Subject
	switch covered, field := limit.Match.Covers(s); {
	case !covered:
		v.note(limit, unmatched, field)
	case limit.Except.Exempts(s):
		v.note(limit, exempt, "")
	case limit.chargesForService() && s.IsPreflight():
		v.note(limit, preflight, "")
	default:
		return true
	}
	return false
}

// charge adds limit's charge to the verdict, unless the key or the plan forbids.
func (v *Verdict) charge(limit *Limit) error {
	s := &v.Subject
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
		v.skipped = append(v.skipped, limit)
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
	c := charge{limit: limit, numbers: numbers, keyless: missing != nil, settled: -1}
	end := len(v.keys)
	v.keys = limit.appendFirstSuffix(v.keys, numbers, &s.Caller)
	c.key = v.keyFrom(start)
	if err := v.chargeOverride(&c); err != nil && !limit.DryRun {
		return err
	}
	if c.secondKey == "" && limit.hasSecondCounter(numbers, &s.Caller) {
		secondStart := len(v.keys)
		v.keys = append(v.keys, v.keys[start:end]...)
		v.keys = limit.appendSecondSuffix(v.keys, numbers, &s.Caller)
		c.secondKey = v.keyFrom(secondStart)
	}
	v.charges = append(v.charges, c)
	return nil
}

var errOverrides = errors.New("the request's method is overridden twice with different values")

// chargeOverride gives c a second counter if a method override leads to another
// key, since there is no telling whether the upstream heeds it.
func (v *Verdict) chargeOverride(c *charge) error {
	source := v.keySource(c.limit)
	for source.Method = 1; source.Method < len(v.Subject.Methods); source.Method++ {
		start := len(v.keys)
		v.keys, _, _ = c.limit.Key.Append(v.keys, source) // the first key has met any error
		v.keys = c.limit.appendFirstSuffix(v.keys, c.numbers, &v.Subject.Caller)
		name := v.keyFrom(start)
		switch {
		case name == c.key || name == c.secondKey:
			v.keys = v.keys[:start]
		case c.secondKey != "":
			return errOverrides
		default:
			c.secondKey = name
		}
	}
	return nil
}

// keyFrom returns the end of v.keys without copying it. The bytes stay as they are
// until the verdict is reused, and no store keeps a key.
func (v *Verdict) keyFrom(start int) string {
	return unsafe.String(&v.keys[start], len(v.keys)-start)
}

func (v *Verdict) keySource(limit *Limit) key.Source {
	return key.Source{Subject: &v.Subject, Patterns: limit.Match, IPv6Prefix: v.engine.rules.IPv6Prefix, Digests: &v.digests}
}

// buildBatch turns the charges into one op for each counter.
func (v *Verdict) buildBatch() {
	v.periods = v.periods[:0]
	for i := range v.charges {
		c := &v.charges[i]
		if c.op = v.sharedOp(c); c.op >= 0 {
			for op := c.op; op < c.endOp(); op++ {
				tighten(&v.ops[op], c)
			}
			continue
		}
		op := noren.Op{Limit: *c.numbers, Key: c.key, Cost: c.limit.Cost, Reserve: c.limit.reserves(), DryRun: c.limit.DryRun}
		if period := c.numbers.Period; period != nil {
			op.Limit.Period, op.OtherPeriods = v.placePeriods(c.limit, period)
		}
		c.op = len(v.ops)
		v.ops = append(v.ops, op)
		if c.secondKey != "" {
			op.Key, op.OtherPeriods = c.secondKey, nil
			v.ops = append(v.ops, op)
		}
	}
}

// placePeriods puts the caller's period on its calendar. If callers with other
// periods may share its counter, it does the same for theirs.
func (v *Verdict) placePeriods(limit *Limit, own *noren.Period) (placed *noren.Period, others []noren.Period) {
	calendar := limit.calendarFor(&v.Subject.Caller)
	start := len(v.periods)
	v.periods = append(v.periods, calendar.Place(*own))
	if !limit.isPersonal(&v.Subject.Caller) {
		for _, period := range limit.Periods {
			if period != *own {
				v.periods = append(v.periods, calendar.Place(period))
			}
		}
	}
	return &v.periods[start], v.periods[start+1:]
}

func (v *Verdict) setAction(action noren.Action) {
	for i := range v.ops {
		v.ops[i].Action = action
	}
}

func (v *Verdict) dropCharges() {
	v.keys, v.charges, v.ops, v.decisions, v.skipped = v.keys[:0], v.charges[:0], v.ops[:0], v.decisions[:0], v.skipped[:0]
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
	op.Limit.Ban = max(op.Limit.Ban, c.numbers.Ban)
	op.Cost, op.Reserve = max(op.Cost, c.limit.Cost), op.Reserve || c.limit.reserves()
}

func capacity(numbers *noren.Limit) int64 { return numbers.Burst + numbers.Queue }

// decision returns what c's counters have decided between them.
func (v *Verdict) decision(c *charge) *noren.Decision {
	if c.secondKey != "" {
		return &v.combined[c.op]
	}
	return &v.decisions[c.op]
}

// combineDecisions must follow every change to v.decisions.
func (v *Verdict) combineDecisions() {
	for i := range v.charges {
		if c := &v.charges[i]; c.secondKey != "" {
			v.combined = slices.Grow(v.combined[:0], len(v.ops))[:len(v.ops)]
			v.combined[c.op] = combine(&v.decisions[c.op], &v.decisions[c.op+1])
		}
	}
}

// isOpen reports whether c has been charged and is yet to be settled.
func (v *Verdict) isOpen(c *charge) bool { return v.decision(c).Ticket != (noren.Ticket{}) }

// refuses reports whether c had no room. Of the limits that share a counter,
// only the tightest are to blame.
func (v *Verdict) refuses(c *charge) bool {
	return !v.decision(c).Allowed && capacity(c.numbers) == capacity(&v.ops[c.op].Limit)
}
