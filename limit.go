package noren

import (
	"errors"
	"fmt"
	"time"
)

// The bounds of a [Limit]. Within them every store counts exactly.
const (
	MaxAmount = 1_000_000_000_000_000
	MinWindow = time.Millisecond
	MaxWindow = 366 * 24 * time.Hour
)

// An Algorithm is a way of counting Rate units per window.
type Algorithm uint8

const (
	// Auto lets the fields choose: Quota if Period is set, else LeakyBucket if
	// Queue is, else TokenBucket if Burst is, else SlidingWindow.
	Auto Algorithm = iota

	// SlidingWindow admits at most Rate units in any span of length Per. It is
	// exact up to 1,024 admissions a window. Beyond that a unit may become free
	// up to Per/1000 late, never early, which keeps the state bounded.
	SlidingWindow

	// FixedWindow admits at most Rate units in each window, counted from the
	// Unix epoch.
	FixedWindow

	// TokenBucket holds Burst units (by default Rate), starts full and refills
	// evenly.
	TokenBucket

	// LeakyBucket lets Burst units (by default 1) pass at once. Queue more are
	// admitted with a [Decision.Delay] that spaces them at the rate.
	LeakyBucket

	// Quota admits Rate units in each [Period]. Stores that can make counts
	// outlast a crash do so for quotas.
	Quota

	// Concurrency admits Rate units at a time. It has no window, so Per is the
	// length of a lease: a unit is held until its ticket is settled, or until Per
	// has passed without [Limiter.Renew].
	Concurrency
)

// String returns the algorithm's name in snake case, such as "token_bucket".
func (a Algorithm) String() string {
	names := [...]string{"auto", "sliding_window", "fixed_window", "token_bucket", "leaky_bucket", "quota", "concurrency"}
	if int(a) >= len(names) {
		return fmt.Sprintf("Algorithm(%d)", a)
	}
	return names[a]
}

// IsBucket reports whether the algorithm is one of the two that have a Burst.
func (a Algorithm) IsBucket() bool { return a == TokenBucket || a == LeakyBucket }

// A Limit says how much one key may spend. Changing any field but Name keeps
// what each key has used. A quota also keeps its running period: a new calendar
// applies once that ends, and time spent under a shorter period does not clear it.
type Limit struct {
	// Name is required. Limits with the same name share their counters.
	Name string

	// Rate is how many units are allowed in each window or period, or at a time
	// under [Concurrency]. A Rate of zero refuses everything.
	Rate int64

	// Per is the length of the window. Under [Concurrency], which has no window,
	// it is the length of a slot's lease instead. A quota leaves it zero.
	Per time.Duration

	// Burst is how many units pass at once in a bucket.
	Burst int64

	// Queue is how many more units may wait their turn in a leaky bucket.
	Queue int64

	// Period takes the place of Per in a quota.
	Period *Period

	// Ban is how long a key stays refused once its settled charges have made
	// this limit refuse it. Further refusals do not extend that.
	Ban time.Duration

	Algorithm Algorithm

	// CountRefused charges this limit even for a request that it, or another
	// limit of the same batch, refuses. Such charges fill the allowance but
	// never exceed it, so a caller that backs off as told gets in again.
	CountRefused bool

	// These matter only to a store that several nodes share.
	Scope        Scope
	OnStoreError OnStoreError
}

// A Scope says which nodes count a limit together.
type Scope uint8

const (
	// Shared makes all nodes together allow the limit.
	Shared Scope = iota

	// PerNode makes each node allow the whole limit, with no round trip.
	PerNode

	// Split makes each node allow its share, rounded up, with no round trip.
	Split
)

// OnStoreError says what a shared limit does while its store fails.
type OnStoreError uint8

const (
	// DefaultOnError is RefuseOnError for a quota, which must never be overspent,
	// and LocalOnError for any other limit.
	DefaultOnError OnStoreError = iota

	// LocalOnError makes each node allow its share of what it last saw left.
	LocalOnError

	// AllowOnError lets everything pass.
	AllowOnError

	// RefuseOnError makes the decision fail with the store's error, after a short
	// wait for the store to come back.
	RefuseOnError
)

// Resolved returns the limit with its defaults filled in: Algorithm is not
// [Auto], OnStoreError is not [DefaultOnError], and Burst is the number of units
// that pass at once.
func (l Limit) Resolved() Limit {
	l.Algorithm = l.algorithm()
	l.Burst = l.burst()
	if l.OnStoreError == DefaultOnError {
		l.OnStoreError = LocalOnError
		if l.Algorithm == Quota {
			l.OnStoreError = RefuseOnError
		}
	}
	return l
}

func (l *Limit) algorithm() Algorithm {
	switch {
	case l.Algorithm != Auto:
		return l.Algorithm
	case l.Period != nil:
		return Quota
	case l.Queue != 0:
		return LeakyBucket
	case l.Burst != 0:
		return TokenBucket
	default:
		return SlidingWindow
	}
}

func (l *Limit) burst() int64 {
	switch {
	case l.Burst != 0:
		return l.Burst
	case l.algorithm() == LeakyBucket:
		return min(1, l.Rate)
	default:
		return l.Rate
	}
}

// window returns 0 for a quota or a concurrency limit, which have none.
func (l *Limit) window() time.Duration {
	if l.Algorithm == Concurrency {
		return 0
	}
	return l.Per
}

// lease returns how long a slot or a reservation lasts unless it is renewed.
func (l *Limit) lease() time.Duration {
	if l.Algorithm == Concurrency {
		return l.Per
	}
	return ReservationLease
}

// Validate reports the first thing that is wrong with the limit.
func (l Limit) Validate() error { return l.validate(0) }

func (l *Limit) validate(cost int64) error {
	var fault string
	algorithm := l.algorithm()
	switch {
	case l.Name == "":
		return errors.New("noren: a Limit needs a Name, which keeps its counters apart from other limits'")
	case algorithm > Concurrency || l.Scope > Split || l.OnStoreError > RefuseOnError:
		fault = "unknown Algorithm, Scope or OnStoreError"
	case !validAmount(l.Rate) || !validAmount(l.Burst) || !validAmount(l.Queue):
		fault = "Rate, Burst and Queue must be between 0 and 10^15"
	case algorithm != Quota && l.Period != nil, algorithm == Quota && !l.hasValidPeriod():
		fault = "a Quota, and only a Quota, has a Period in place of Per: of at most one length, up to a year"
	case l.Ban != 0 && !validWindow(l.Ban):
		fault = "a Ban must be whole microseconds between 1ms and 366 days"
	case algorithm == Concurrency && (l.Ban != 0 || l.CountRefused):
		fault = "Concurrency has neither Ban nor CountRefused"
	case algorithm != Quota && !validWindow(l.Per):
		fault = fmt.Sprintf("Per is %v, but must be whole microseconds between 1ms and 366 days", l.Per)
	case l.Queue != 0 && algorithm != LeakyBucket:
		fault = "only LeakyBucket has a Queue"
	case l.Burst != 0 && l.Burst != l.Rate && !algorithm.IsBucket():
		fault = "only TokenBucket and LeakyBucket have a Burst"
	case l.Rate == 0 && l.Burst+l.Queue != 0:
		fault = "a Burst or Queue needs a Rate above 0 to refill it"
	case !validAmount(cost):
		fault = fmt.Sprintf("the cost is %d, but must be between 0 and 10^15", cost)
	default:
		return nil
	}
	return fmt.Errorf("noren: limit %q: %s", l.Name, fault)
}

func (l *Limit) hasValidPeriod() bool {
	return l.Period != nil && l.Per == 0 && l.Period.valid()
}

// validAmount also rejects a negative n, which converts to a huge number.
func validAmount(n int64) bool { return uint64(n) <= MaxAmount }

func validWindow(d time.Duration) bool {
	return d >= MinWindow && d <= MaxWindow && d%time.Microsecond == 0
}
