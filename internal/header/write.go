// Package header speaks the dialects in which servers tell callers of their
// limits.
package header

import (
	"strings"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/noren/noren"
)

// A Dialect is one convention for rate-limit headers.
type Dialect string

// The dialects. The drafts are those of draft-ietf-httpapi-ratelimit-headers;
// they use the same field names, so a response can speak only one of them.
const (
	XRateLimit Dialect = "x-ratelimit"
	Draft6     Dialect = "draft-6"
	Draft8     Dialect = "draft-8"
	Draft12    Dialect = "draft-12"
)

const (
	stateField  = "RateLimit"
	policyField = "RateLimit-Policy"
)

// A triple is three fields that describe a single limit.
type triple struct{ limit, remaining, reset string }

var (
	xTriple      = triple{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset"}
	draft6Triple = triple{"RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset"}
)

// Exposed lists the fields that a script needs leave to read, for
// Access-Control-Expose-Headers.
func Exposed(dialects []Dialect) string {
	names := []string{"Retry-After"}
	for _, dialect := range dialects {
		switch dialect {
		case XRateLimit:
			names = append(names, xTriple.limit, xTriple.remaining, xTriple.reset)
		case Draft6:
			names = append(names, draft6Triple.limit, draft6Triple.remaining, draft6Triple.reset, policyField)
		case Draft8, Draft12:
			names = append(names, stateField, policyField)
		}
	}
	return strings.Join(names, ", ")
}

// A Name is a limit's name, ready to be written as a structured field item.
type Name struct{ quoted, shortest string }

// NewName prepares name, which must be printable ASCII.
func NewName(name string) (Name, error) {
	quoted, err := httpsfv.Marshal(httpsfv.NewItem(name))
	if token, notToken := httpsfv.Marshal(httpsfv.NewItem(httpsfv.Token(name))); notToken == nil {
		return Name{quoted, token}, err
	}
	return Name{quoted, quoted}, err
}

// An Allowance is what one limit has to tell a caller.
type Allowance struct {
	Name     Name
	Limit    *noren.Limit
	Decision *noren.Decision
	Cost     int64
}

// Write adds the dialect's fields to f. The dialects that can describe only one
// limit describe all[headline].
func (d Dialect) Write(f *Fields, now time.Time, all []Allowance, headline int) {
	one := all[headline]
	switch d {
	case XRateLimit:
		f.AddInt(xTriple.limit, one.Decision.Limit)
		f.AddInt(xTriple.remaining, one.Decision.Remaining)
		// The store read its clock just after now, in microseconds. Dropping
		// the fraction keeps a window that ends on a second from rounding up.
		whole := now.Truncate(time.Millisecond).Add(one.Decision.ResetAfter)
		f.AddInt(xTriple.reset, whole.Add(time.Second-1).Unix())
	case Draft6:
		f.AddInt(draft6Triple.limit, structured(one.Decision.Limit))
		f.AddInt(draft6Triple.remaining, structured(one.Decision.Remaining))
		f.AddInt(draft6Triple.reset, one.window())
		f.list(policyField, all, func(a Allowance) { f.policy("", a) })
	case Draft8:
		f.list(stateField, all, func(a Allowance) {
			f.extend(a.Name.quoted)
			f.extendInt(";r=", structured(a.Decision.Remaining))
			f.extendInt(";t=", a.window())
		})
		f.list(policyField, all, func(a Allowance) { f.extend(a.Name.quoted); f.policy(";q=", a) })
	case Draft12:
		f.list(stateField, all, func(a Allowance) {
			f.extend(a.Name.shortest)
			f.extendInt(";a=", structured(a.Decision.Remaining))
			f.extendInt(";w=", a.window())
			if a.Cost != 1 {
				f.extendInt(";c=", structured(a.Cost))
			}
		})
		f.list(policyField, all, func(a Allowance) { f.extend(a.Name.shortest); f.policy(";q=", a) })
	}
}

func (f *Fields) list(name string, all []Allowance, member func(Allowance)) {
	f.Add(name, "")
	for i, a := range all {
		if i > 0 {
			f.extend(", ")
		}
		member(a)
	}
}

// policy writes the rate. The fields know only whole seconds, so a rate over
// any other window is restated, rounded down.
func (f *Fields) policy(prefix string, a Allowance) {
	quota, window := a.Limit.Rate, Seconds(a.Limit.Per)
	if a.Limit.Per%time.Second != 0 {
		quota = int64(float64(quota) * float64(window*int64(time.Second)) / float64(a.Limit.Per))
	}
	f.extendInt(prefix, structured(quota))
	f.extendInt(";w=", window)
}

// window is the number of seconds in which the caller should spend no more than
// what remains. A caller with too little left is told when there is more, not
// when all is back: the drafts want no window to outlast Retry-After.
func (a Allowance) window() int64 {
	wait := a.Decision.ResetAfter
	if a.Decision.RetryAfter > 0 {
		wait = min(wait, a.Decision.RetryAfter)
	} else if a.Decision.Remaining == 0 {
		wait = min(wait, a.Decision.RefillAfter)
	}
	return Seconds(wait)
}

// Seconds rounds a wait up to whole seconds.
func Seconds(wait time.Duration) int64 {
	return int64((wait + time.Second - 1) / time.Second)
}

// structured caps n at the 15 digits of a structured field's integer.
func structured(n int64) int64 { return min(n, 999_999_999_999_999) }
