package header

import (
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/noren/noren"
)

// A Name is a limit's name, ready to be written as a structured field item.
type Name struct {
	quoted   string
	shortest string // without quotes, if the name is a valid token
}

// NewName prepares name, which must be printable ASCII.
func NewName(name string) (Name, error) {
	quoted, err := httpsfv.Marshal(httpsfv.NewItem(name))
	shortest, tokenErr := httpsfv.Marshal(httpsfv.NewItem(httpsfv.Token(name)))
	if tokenErr != nil {
		shortest = quoted
	}
	return Name{quoted: quoted, shortest: shortest}, err
}

// Quoted returns the name in quotes, as a structured field and JSON both write it.
func (n Name) Quoted() string { return n.quoted }

// The units of a policy that does not count requests.
const (
	ContentBytes       = "content-bytes"
	ConcurrentRequests = "concurrent-requests"
)

// An Allowance is what one limit has to tell a caller.
type Allowance struct {
	Name      Name
	Unit      string
	Limit     *noren.Limit
	Cost      int64
	Decision  *noren.Decision
	DecidedAt time.Time // read just before the store read its own clock
}

// Per returns the length of the limit's window or present period, or 0 if it
// has none.
func (a *Allowance) Per() time.Duration {
	period := a.Limit.Period
	switch {
	case a.Limit.Algorithm == noren.Concurrency:
		return 0
	case period == nil:
		return a.Limit.Per
	case period.IsLifetime():
		return 0
	default:
		start, end := period.Bounds(a.DecidedAt)
		return end.Sub(start)
	}
}

// Reset returns the Unix second by which the limit has fully reset. It returns false
// if the limit never resets.
func (a *Allowance) Reset() (second int64, ok bool) {
	if a.Decision.ResetAfter == noren.Never {
		return 0, false
	}
	// Truncating keeps a window that ends exactly on a second from being rounded up.
	resetAt := a.DecidedAt.Truncate(time.Millisecond).Add(a.Decision.ResetAfter)
	roundedUp := resetAt.Add(time.Second - 1)
	return roundedUp.Unix(), true
}

// effectiveWindow returns the number of seconds in which the caller should spend no
// more than what remains, or false if that time never ends. A caller with too little
// left is told when there is room again, and not when the limit has fully reset,
// because the drafts want no window to outlast Retry-After.
func (a *Allowance) effectiveWindow(now time.Time) (seconds int64, ok bool) {
	wait := a.Decision.ResetAfter
	if a.Decision.RetryAfter > 0 {
		wait = min(wait, a.Decision.RetryAfter)
	} else if a.Decision.Remaining == 0 {
		wait = min(wait, a.Decision.RefillAfter)
	}
	if wait == noren.Never {
		return 0, false
	}
	elapsed := now.Sub(a.DecidedAt).Truncate(100 * time.Millisecond)
	return Seconds(max(0, wait-elapsed)), true
}

// Seconds rounds a wait up to whole seconds.
func Seconds(wait time.Duration) int64 {
	return int64((wait + time.Second - 1) / time.Second)
}
