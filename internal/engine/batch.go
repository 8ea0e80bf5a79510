package engine

import (
	"errors"
	"slices"
	"time"
	"unsafe"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// A batch maps a request's charges to the store's ops, one for each counter, and the
// store's decisions back to the charges.
type batch struct {
	charges   []charge
	ops       []noren.Op
	decisions []noren.Decision // by op
	decidedAt []time.Time      // by op

	// What the ops point into.
	keys    []byte
	periods []noren.Period
}

func (b *batch) reset() {
	b.charges = b.charges[:0]
	b.ops = b.ops[:0]
	b.decisions = b.decisions[:0]
	b.keys = b.keys[:0]
	b.periods = b.periods[:0]
}

// readKey puts the request's key under r at the end of b.keys, and returns it.
func (b *batch) readKey(r *rule.Rule, from key.Source) (storedKey string, missing *key.Part, err error) {
	start := len(b.keys)
	b.keys, missing, err = r.Key.Append(b.keys, from)
	if err != nil {
		return "", nil, err
	}
	return b.keysFrom(start), missing, nil
}

// keysFrom returns the end of b.keys without copying it. The bytes stay as they are
// until the batch is reset, and no store keeps a key.
func (b *batch) keysFrom(start int) string { return unsafe.String(&b.keys[start], len(b.keys)-start) }

// add names c's counters and adds it. Its key must be the last that was read.
func (b *batch) add(c *charge, storedKey string, s *rule.Subject) error {
	c.key = b.nameFirstCounter(c, storedKey, &s.Caller)
	if err := b.countOverrides(c, s); err != nil && !c.rule.DryRun {
		return err
	}
	if c.secondKey == "" && c.rule.HasSecondCounter(c.limit, &s.Caller) {
		start := len(b.keys)
		b.keys = append(b.keys, storedKey...)
		b.keys = c.rule.AppendSecondSuffix(b.keys, c.limit, &s.Caller)
		c.secondKey = b.keysFrom(start)
	}
	b.charges = append(b.charges, *c)
	return nil
}

// nameFirstCounter extends the last key that was read.
func (b *batch) nameFirstCounter(c *charge, storedKey string, caller *identity.Caller) string {
	start := len(b.keys) - len(storedKey)
	b.keys = c.rule.AppendFirstSuffix(b.keys, c.limit, caller)
	return b.keysFrom(start)
}

var errOverrides = errors.New("the request's method is overridden twice with different values")

// countOverrides gives c a second counter if a method override leads to another
// key, since there is no telling whether the upstream heeds it.
func (b *batch) countOverrides(c *charge, s *rule.Subject) error {
	for method := 1; method < len(s.Methods); method++ {
		source := s.KeySource(c.rule)
		source.MethodIndex = method
		storedKey, _, err := b.readKey(c.rule, source)
		if err != nil {
			return err
		}
		name := b.nameFirstCounter(c, storedKey, &s.Caller)
		switch {
		case name == c.key || name == c.secondKey:
		case c.secondKey != "":
			return errOverrides
		default:
			c.secondKey = name
		}
	}
	return nil
}

func (b *batch) keepOnly(keep func(*rule.Rule) bool) {
	b.charges = slices.DeleteFunc(b.charges, func(c charge) bool { return !keep(c.rule) })
}

// buildOps makes a take for each counter. Charges that share one share its op.
func (b *batch) buildOps(caller *identity.Caller) {
	for i := range b.charges {
		c := &b.charges[i]
		c.firstOp = b.findSharedOp(c)
		if c.firstOp < 0 {
			b.addOps(c, caller)
			continue
		}
		for op := c.firstOp; op < c.endOp(); op++ {
			tighten(&b.ops[op], c)
		}
	}
	b.decisions = slices.Grow(b.decisions[:0], len(b.ops))[:len(b.ops)]
}

// findSharedOp returns the index of the op that already charges c's counter, or -1.
func (b *batch) findSharedOp(c *charge) int {
	if !c.rule.SharesCounter() {
		return -1
	}
	return slices.IndexFunc(b.ops, func(op noren.Op) bool { return op.Limit.Name == c.limit.Name && op.Key == c.key })
}

func (b *batch) addOps(c *charge, caller *identity.Caller) {
	op := noren.Op{Limit: *c.limit, Key: c.key, Cost: c.rule.Cost.Amount, Reserve: c.rule.Reserves(), DryRun: c.rule.DryRun}
	if c.limit.Period != nil {
		own := len(b.periods)
		b.periods = c.rule.AppendPeriods(b.periods, c.limit.Period, caller)
		op.Limit.Period = &b.periods[own]
		op.OtherPeriods = b.periods[own+1:]
	}
	c.firstOp = len(b.ops)
	b.ops = append(b.ops, op)
	if c.secondKey != "" {
		op.Key = c.secondKey
		op.OtherPeriods = nil
		b.ops = append(b.ops, op)
	}
}

// tighten makes op pass only what c would pass too.
func tighten(op *noren.Op, c *charge) {
	room := min(capacity(&op.Limit), capacity(c.limit))
	op.Limit.Burst = min(op.Limit.Burst, c.limit.Burst)
	op.Limit.Queue = room - op.Limit.Burst
	if op.Limit.Queue > 0 {
		op.Limit.Algorithm = noren.LeakyBucket
	}
	op.Limit.CountRefused = op.Limit.CountRefused || c.limit.CountRefused
	op.Limit.Ban = max(op.Limit.Ban, c.limit.Ban)
	op.Cost = max(op.Cost, c.rule.Cost.Amount)
	op.Reserve = op.Reserve || c.rule.Reserves()
}

func capacity(limit *noren.Limit) int64 { return limit.Burst + limit.Queue }

// leaseSlotsForGood makes up for there being no timer to renew them.
func (b *batch) leaseSlotsForGood() {
	for i := range b.ops {
		if b.ops[i].Limit.Algorithm == noren.Concurrency {
			b.ops[i].Limit.Per = noren.MaxWindow
		}
	}
}

func (b *batch) isAllDryRuns() bool {
	return !slices.ContainsFunc(b.ops, func(op noren.Op) bool { return !op.DryRun })
}

func (b *batch) dependsOnOutcome() bool {
	for i := range b.charges {
		if b.charges[i].rule.DependsOnOutcome() {
			return true
		}
	}
	return false
}

// takeDecisions gives the charges what the store has decided for all the ops.
func (b *batch) takeDecisions(decidedAt time.Time) {
	b.decidedAt = b.decidedAt[:0]
	for range b.ops {
		b.decidedAt = append(b.decidedAt, decidedAt)
	}
	b.updateCharges()
}

// updateCharges must follow every change to b.decisions.
func (b *batch) updateCharges() {
	for i := range b.charges {
		c := &b.charges[i]
		c.decision = combine(b.decisions[c.firstOp:c.endOp()])
	}
}

// refuses reports whether c had no room. Of the rules that share a counter, only the
// tightest are to blame.
func (b *batch) refuses(c *charge) bool {
	return !c.decision.Allowed && capacity(c.limit) == capacity(&b.ops[c.firstOp].Limit)
}

// A mode tells enforced rules from dry runs.
type mode bool

const (
	enforced mode = false
	dryRuns  mode = true
)

func (m mode) includes(c *charge) bool { return c.rule.DryRun == bool(m) }

// longestRefusal returns the refused charge with the longest wait, or nil.
func (b *batch) longestRefusal(among mode) (longest *charge) {
	for i := range b.charges {
		c := &b.charges[i]
		if !among.includes(c) || !b.refuses(c) {
			continue
		}
		if longest == nil || c.decision.RetryAfter > longest.decision.RetryAfter {
			longest = c
		}
	}
	return longest
}

// longestDelay returns the charge that is queued the longest, or nil.
func (b *batch) longestDelay(among mode) (longest *charge) {
	var delay time.Duration
	for i := range b.charges {
		c := &b.charges[i]
		if among.includes(c) && c.decision.Delay > delay {
			longest = c
			delay = c.decision.Delay
		}
	}
	return longest
}

// longestRetryAfter returns how long until every enforced limit has room.
func (b *batch) longestRetryAfter() (longest time.Duration) {
	for i := range b.charges {
		if c := &b.charges[i]; enforced.includes(c) {
			longest = max(longest, c.decision.RetryAfter)
		}
	}
	return longest
}
