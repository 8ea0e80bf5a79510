// Package header writes and reads the dialects of headers in which servers tell
// callers about their limits.
package header

import "strings"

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

// DefaultDialects returns the dialects that most clients read.
func DefaultDialects() []Dialect { return []Dialect{XRateLimit, Draft12} }

// The fields in which drafts 8 to 12 list every limit.
const (
	stateField  = "RateLimit"
	policyField = "RateLimit-Policy"
)

// separateFields names the fields of a dialect that describes a single limit, with
// one field for each figure.
type separateFields struct{ limit, remaining, reset string }

var (
	xRateLimitFields = separateFields{
		limit:     "X-RateLimit-Limit",
		remaining: "X-RateLimit-Remaining",
		reset:     "X-RateLimit-Reset",
	}
	draft6Fields = separateFields{
		limit:     "RateLimit-Limit",
		remaining: "RateLimit-Remaining",
		reset:     "RateLimit-Reset",
	}
)

// Exposed returns the value of Access-Control-Expose-Headers that lets a script in a
// browser read Retry-After, the fields of the dialects, and others.
func Exposed(dialects []Dialect, others []string) string {
	names := append([]string{"Retry-After"}, others...)
	for _, dialect := range dialects {
		switch dialect {
		case XRateLimit:
			names = append(names, xRateLimitFields.limit, xRateLimitFields.remaining, xRateLimitFields.reset)
		case Draft6:
			names = append(names, draft6Fields.limit, draft6Fields.remaining, draft6Fields.reset, policyField)
		case Draft8, Draft12:
			names = append(names, stateField, policyField)
		}
	}
	return strings.Join(names, ", ")
}
