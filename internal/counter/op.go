package counter

import (
	"math"
	"time"

	"github.com/noren/noren/internal/usage"
)

// A Kind is the form of an entry's state. The numbers are part of the stored
// formats, in snapshots and in Redis.
type Kind uint8

// Token buckets and leaky buckets are one kind, since they differ only in their queue.
const (
	Sliding Kind = iota
	Fixed
	Bucket
	Quota
	Holds // the slots of a concurrency limit, or the open reservations of any other
	banKind
	itemKind // is in a ledger only
)

func (k Kind) isRate() bool { return k <= Bucket }

// Numbers are what the algorithms need to know of a limit.
type Numbers struct {
	Kind     Kind
	Rate     int64 // units in each window
	Window   int64 // the window's length; only a rate has one
	Burst    int64 // units that pass at once
	Capacity int64 // units that pass or queue
}

// A Limit is what a counter is checked against.
type Limit struct {
	Numbers
	Calendar     *Calendar // only a quota has one
	Lease        int64     // how long a slot or a reservation lasts unless it is renewed
	Ban          int64     // how long a ban lasts, or 0
	CountRefused bool
}

// An Action is a noren.Action, and has the same number.
type Action uint8

// Package noren documents the actions.
const (
	Take Action = iota
	Peek
	Settle
	Renew
	Reset
)

// An Op is one action on one counter, as noren.Op documents.
type Op struct {
	Name, Key      string
	Limit          Limit
	Cost           int64
	Ticket         Ticket
	OtherCalendars []Calendar
	Account        *usage.Account // may be nil
	Action         Action
	Reserve        bool
	Overdraft      bool
	DryRun         bool
	Refused        bool
}

// roomNeeded returns how many units must be free for the op to pass.
func (op *Op) roomNeeded() int64 {
	if op.Overdraft {
		return min(op.Cost, 1)
	}
	return op.Cost
}

// needsBan reports whether the op reads or changes its key's ban.
func (op *Op) needsBan() bool { return op.Limit.Ban > 0 || op.Action == Reset }

// A Ticket is the receipt for a charge. Its fields are those of a noren.Ticket.
type Ticket struct {
	Cost  int64
	Until int64
	At    int64
	Hold  int64
}

// never is noren.Never, the wait that does not end.
const never time.Duration = math.MaxInt64

// A Decision is the answer to an [Op], as noren.Decision documents.
type Decision struct {
	Allowed, Busy, Banned  bool
	Limit, Used, Remaining int64
	Granted                int64

	Delay, RetryAfter, RefillAfter, ResetAfter time.Duration

	Ticket Ticket
}
