package noren

import (
	"math"
	"time"
)

// Never is the wait of a request that no waiting can help, because it costs
// more than the limit holds, or a lifetime quota is spent.
const Never time.Duration = math.MaxInt64

// A Decision is one limit's answer for one key. Its durations count from the
// moment of the decision, and assume that nobody else spends from that key.
type Decision struct {
	// Allowed reports whether the limit had room for the cost.
	Allowed bool

	// Busy means that only open reservations or held slots stand in the way.
	// They may end at any moment, so RetryAfter is a guess: at most a second.
	Busy bool

	// Banned reports whether the key is under the limit's ban.
	Banned bool

	// Unchecked means that a shared store did not ask this limit, in an outage or
	// a flood. Allowed is then true, and there are no figures.
	Unchecked bool

	// Limit is the allowance to show to callers: Rate, or Burst if larger.
	Limit int64

	// Granted is how much of Limit an operator has added to a quota for this period.
	Granted int64

	// Used is how many units count at the moment. In debt it exceeds Limit.
	Used int64

	// Remaining is how many more units would pass right now, without waiting.
	Remaining int64

	// Delay is how long an allowed request must wait for its turn. Only a
	// leaky bucket's queue causes one.
	Delay time.Duration

	// RetryAfter is how long a refused request must wait until there is room
	// for it, or [Never].
	RetryAfter time.Duration

	// RefillAfter is how long Remaining stays zero.
	RefillAfter time.Duration

	// ResetAfter is how long until the limit has fully reset.
	ResetAfter time.Duration

	// Ticket identifies the charge, if one was made, for [Limiter.Settle].
	Ticket Ticket
}

// A Ticket is the receipt for a charge. Only stores need to look inside.
type Ticket struct {
	// Cost is the number of units charged.
	Cost int64

	// Until is when the charge stops counting, in Unix microseconds. A refund
	// finds the charge by it, and after it there is nothing to refund.
	Until int64

	// At is when a quota was charged, in Unix microseconds. It is 0 under any
	// other limit.
	At int64

	// Hold identifies the open reservation or the slot, if there is one.
	Hold int64

	// Issuer is for a store that counts in several places. It names the one that has
	// made the charge, and so must settle it.
	Issuer uint8
}
