package redisstore

import (
	"slices"
	"sync"
	"time"

	"github.com/noren/noren"
)

const (
	// cacheLifetime is the longest that a decision of Redis is repeated, so that a
	// reset or a refund on another node shows.
	cacheLifetime = time.Second

	// maxRecent bounds the decisions that are kept from one second.
	maxRecent = 100_000

	// maxLookups is how often a key with a cached refusal may go to Redis just to
	// learn about the other limits of its batch. Beyond that it is a flood, and they
	// are left unchecked.
	maxLookups = 8

	// maxLookupsAfterLocalRefusal is the same for all the batches together that this
	// node's own limits refuse within one cacheLifetime.
	maxLookupsAfterLocalRefusal = 100
)

// recent caches the refusals that Redis has just given, and what it has said of
// other keys in the same batches.
type recent struct {
	mu           sync.Mutex
	newer, older map[string]*cachedDecision // by Redis key
	rotatedAt    time.Time

	localRefusals      int
	localRefusalsSince time.Time
}

type cachedDecision struct {
	inputs   inputs
	decision noren.Decision
	taken    bool // by a take, which has started any ban that was due
	until    time.Time

	sentAt, answeredAt time.Time // Redis decided between these
	lookups            int
}

// inputs are what a decision depends on, besides the count.
type inputs struct {
	limit      noren.Limit
	period     noren.Period
	roomNeeded int64
}

func inputsOf(op *noren.Op) inputs {
	n := inputs{limit: op.Limit, roomNeeded: roomNeeded(op)}
	if op.Limit.Period != nil {
		n.period = *op.Limit.Period
		n.limit.Period = nil // so that periods are compared by value
	}
	return n
}

// note replaces what is known of a key. A decision that charged, or that may
// change at any moment, is not worth repeating.
func (r *recent) note(op *noren.Op, d noren.Decision, sentAt, answeredAt time.Time) {
	key := op.Key
	r.mu.Lock()
	defer r.mu.Unlock()
	if answeredAt.Sub(r.rotatedAt) >= cacheLifetime {
		r.older = r.newer
		r.newer = map[string]*cachedDecision{}
		r.rotatedAt = answeredAt
	}
	lookups := 0
	if last := r.find(key, answeredAt); last != nil {
		lookups = last.lookups
	}
	delete(r.older, key)
	repeatable := isTakeOrPeek(op) && d.Ticket == (noren.Ticket{}) && !d.Busy
	if !repeatable || len(r.newer) >= maxRecent {
		delete(r.newer, key)
		return
	}
	lifetime := cacheLifetime
	if !d.Allowed {
		lifetime = min(lifetime, d.RetryAfter)
	}
	r.newer[key] = &cachedDecision{
		inputs:     inputsOf(op),
		decision:   d,
		taken:      op.Action == noren.Take,
		until:      sentAt.Add(lifetime),
		sentAt:     sentAt,
		answeredAt: answeredAt,
		lookups:    lookups,
	}
}

func (r *recent) find(key string, now time.Time) *cachedDecision {
	cached := r.newer[key]
	if cached == nil {
		cached = r.older[key]
	}
	if cached == nil || !now.Before(cached.until) {
		return nil
	}
	return cached
}

func isTakeOrPeek(op *noren.Op) bool { return op.Action == noren.Take || op.Action == noren.Peek }

// answer gives the sub-batches their decisions, and reports whether those will do. They
// will if the batch is sure to be refused, and Redis need not hear of it.
func (r *recent) answer(subBatches []*subBatch, refusedElsewhere bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.newer)+len(r.older) == 0 && !refusedElsewhere {
		return false
	}
	now := time.Now()
	hasTake := slices.ContainsFunc(subBatches, (*subBatch).hasTake)
	var refusal *cachedDecision
	allCached := true
	for _, sub := range subBatches {
		for i := range sub.ops {
			op := &sub.ops[i]
			isTake := op.Action == noren.Take
			if !isTakeOrPeek(op) || (isTake && op.Limit.CountRefused) {
				return false // it changes its counter even in a refused batch
			}
			cached := r.find(op.Key, now)
			if cached == nil || cached.inputs != inputsOf(op) {
				sub.out[i] = unchecked
				allCached = false
				continue
			}
			refused := !cached.decision.Allowed
			if refused && isTake && !cached.taken {
				return false // the take may have a ban to start
			}
			// A peek that is refused holds no take back.
			if refused && !op.DryRun && (isTake || !hasTake) {
				refusal = cached
			}
			sub.out[i] = cached.asOf(now)
		}
	}

	switch {
	case refusal == nil && !refusedElsewhere:
		return false
	case allCached:
		return true
	case refusal != nil:
		refusal.lookups++
		return hasTake && refusal.lookups > maxLookups
	default:
		return r.countLocalRefusal(now) >= maxLookupsAfterLocalRefusal
	}
}

// countLocalRefusal returns how many others there have been in this cacheLifetime.
func (r *recent) countLocalRefusal(now time.Time) int {
	r.localRefusals++
	if now.Sub(r.localRefusalsSince) >= cacheLifetime {
		r.localRefusals = 0
		r.localRefusalsSince = now
	}
	return r.localRefusals
}

// asOf ages the decision. A wait must never be too short. A reset must never be
// too late, or one that falls on a whole second would be rounded up to the next.
func (cached *cachedDecision) asOf(now time.Time) noren.Decision {
	d := cached.decision
	d.RetryAfter = shortened(d.RetryAfter, now.Sub(cached.answeredAt))
	d.RefillAfter = shortened(d.RefillAfter, now.Sub(cached.answeredAt))
	d.ResetAfter = shortened(d.ResetAfter, now.Sub(cached.sentAt))
	return d
}

func shortened(wait, by time.Duration) time.Duration {
	if wait == noren.Never {
		return wait
	}
	return max(0, wait-by)
}
