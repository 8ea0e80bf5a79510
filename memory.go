package noren

import (
	"context"
	"time"

	"github.com/noren/noren/internal/counter"
)

// The default and the least [MemoryOptions.MaxBytes].
const (
	DefaultMaxBytes = 256_000_000
	MinMaxBytes     = 256_000
)

// ErrFull means that a [MemoryStore] has no room for a new key, because all of
// its memory is held by keys that it must not forget.
var ErrFull = counter.ErrFull

// MemoryOptions configure a [MemoryStore]. The zero value is ready to use.
type MemoryOptions struct {
	// MaxBytes bounds the store's memory. Zero means [DefaultMaxBytes]; a value
	// below [MinMaxBytes] is raised to it.
	MaxBytes int64
}

// A MemoryStore keeps counters in this process. It stores a 128-bit hash of
// each key, never the key, and allocates only in order to grow.
//
// When it is full it forgets the keys whose limits have fully reset, which loses
// nothing. If that is not enough it evicts the keys that have used least, which
// gives them a fresh allowance. It never evicts a held slot, a ban, or a key that
// it has refused since that key's limit last reset. If only those are left, a new
// key gets [ErrFull].
type MemoryStore counter.Table

// NewMemoryStore returns an empty store. It needs no closing.
func NewMemoryStore(options MemoryOptions) *MemoryStore {
	maxBytes := max(options.MaxBytes, MinMaxBytes)
	if options.MaxBytes == 0 {
		maxBytes = DefaultMaxBytes
	}
	return (*MemoryStore)(counter.NewTable(maxBytes))
}

func (s *MemoryStore) table() *counter.Table { return (*counter.Table)(s) }

// MemoryStats describe a [MemoryStore] at one moment.
type MemoryStats struct {
	Keys      int64 // counters held, including expired ones not yet swept
	Bytes     int64 // memory counted against MaxBytes
	Evictions int64 // counters forgotten while they still counted
}

// Stats returns the store's current figures.
func (s *MemoryStore) Stats() MemoryStats { return MemoryStats(s.table().Stats()) }

// Apply implements [Store].
func (s *MemoryStore) Apply(_ context.Context, now time.Time, ops []Op, out []Decision) error {
	if len(ops) == 1 && len(out) > 0 && now.IsZero() && ops[0].isPlainTake() {
		out[0] = Decision{}
		if s.tryTake(&ops[0].Limit, ops[0].Key, ops[0].Cost, &out[0]) {
			return nil
		}
	}
	if err := CheckBatch(now, ops, out); err != nil {
		return err
	}
	batch := counter.NewBatch(len(ops))
	defer batch.Release()
	for i := range ops {
		ops[i].toCounter(&batch.Ops[i])
	}
	if err := s.table().Apply(now, batch); err != nil {
		return err
	}
	for i := range ops {
		out[i].fromCounter(&batch.Decisions[i])
	}
	return nil
}

func (op *Op) isPlainTake() bool {
	return op.Action == Take && !op.Reserve && !op.Refused && op.Account == nil && len(op.OtherPeriods) == 0 && op.Ticket.Cost == 0
}

// tryTake is a short cut through Apply for the commonest takes. If it reports false,
// it has charged nothing and left out as it was.
func (s *MemoryStore) tryTake(limit *Limit, key string, cost int64, out *Decision) bool {
	var numbers counter.Numbers
	if !limit.toPlainRate(&numbers) || !validAmount(cost) {
		return false
	}
	taken, ok := s.table().TryTake(limit.Name, key, &numbers, cost)
	if !ok {
		return false
	}
	out.Allowed = true
	out.Limit = max(numbers.Rate, numbers.Burst)
	out.Used = taken.Used
	out.Remaining = numbers.Burst - taken.Used
	out.ResetAfter = taken.ResetAfter
	out.Ticket.Cost = cost
	out.Ticket.Until = taken.ResetAt
	return true
}

// toPlainRate converts a valid rate that has no ban, and reports false for any other
// limit. It takes the place of validate and toCounter, which would add a tenth to the
// short cut's time.
func (l *Limit) toPlainRate(to *counter.Numbers) bool {
	if l.Name == "" || l.Ban != 0 || l.Period != nil {
		return false
	}
	if l.Scope > Split || l.OnStoreError > RefuseOnError {
		return false
	}
	if l.Rate <= 0 || l.Rate > MaxAmount || !validWindow(l.Per) {
		return false
	}
	algorithm := l.algorithm()
	to.Rate = l.Rate
	to.Window = l.Per.Microseconds()
	to.Burst = l.burst()
	to.Capacity = to.Burst + l.Queue
	switch algorithm {
	case SlidingWindow, FixedWindow:
		to.Kind = counterKinds[algorithm]
		return to.Burst == l.Rate && l.Queue == 0
	case TokenBucket:
		to.Kind = counter.Bucket
		return validAmount(l.Burst) && l.Queue == 0
	case LeakyBucket:
		to.Kind = counter.Bucket
		return validAmount(l.Burst) && validAmount(l.Queue)
	default:
		return false
	}
}

// The conversions below are part of every decision. They fill their targets in place,
// which is measurably quicker than building a value and copying it.

var counterKinds = [...]counter.Kind{
	SlidingWindow: counter.Sliding,
	FixedWindow:   counter.Fixed,
	TokenBucket:   counter.Bucket,
	LeakyBucket:   counter.Bucket,
	Quota:         counter.Quota,
	Concurrency:   counter.Holds,
}

func (l *Limit) toCounter(to *counter.Limit) {
	to.Kind = counterKinds[l.algorithm()]
	to.Rate = l.Rate
	to.Window = l.window().Microseconds()
	to.Burst = l.burst()
	to.Capacity = to.Burst + l.Queue
	to.Calendar = l.Period.calendar()
	to.Lease = l.lease().Microseconds()
	to.Ban = l.Ban.Microseconds()
	to.CountRefused = l.CountRefused
}

func (op *Op) toCounter(to *counter.Op) {
	op.Limit.toCounter(&to.Limit)
	to.Name = op.Limit.Name
	to.Key = op.Key
	to.Cost = op.Cost
	to.Account = op.Account
	to.Ticket = counter.Ticket{Cost: op.Ticket.Cost, Until: op.Ticket.Until, At: op.Ticket.At, Hold: op.Ticket.Hold}
	to.Action = counter.Action(op.Action)
	to.Reserve = op.Reserve
	to.Overdraft = op.Overdraft
	to.DryRun = op.DryRun
	to.Refused = op.Refused
	to.OtherCalendars = to.OtherCalendars[:0]
	for _, period := range op.OtherPeriods {
		to.OtherCalendars = append(to.OtherCalendars, counter.Calendar(period))
	}
}

func (d *Decision) fromCounter(from *counter.Decision) {
	d.Allowed = from.Allowed
	d.Busy = from.Busy
	d.Banned = from.Banned
	d.Unchecked = false
	d.Limit = from.Limit
	d.Granted = from.Granted
	d.Used = from.Used
	d.Remaining = from.Remaining
	d.Delay = from.Delay
	d.RetryAfter = from.RetryAfter
	d.RefillAfter = from.RefillAfter
	d.ResetAfter = from.ResetAfter
	d.Ticket = Ticket{Cost: from.Ticket.Cost, Until: from.Ticket.Until, At: from.Ticket.At, Hold: from.Ticket.Hold}
}
