package pace

import (
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/noren/noren/internal/header"
)

// feedback is what a response says about the server's limits, in its status, its
// headers and its body.
type feedback struct {
	header.Advice

	// freshSuccess marks a success that is not from a cache. Any budget that such a
	// response leaves out does not apply to its endpoint.
	freshSuccess bool

	refused     bool
	unavailable bool        // the refusal is a 503, so the caller did not send too much
	body        *peekedBody // nil unless the status can mean a refusal
}

// secondaryLimitWait is the wait that GitHub documents for a secondary rate limit
// that names no time.
const secondaryLimitWait = time.Minute

// These patterns are matched against the body of a refusal.
var (
	secondaryLimitPattern = regexp.MustCompile(`(?i)secondary rate limit`)
	rateLimitPattern      = regexp.MustCompile(`(?i)rate.?limit|quota|too many`)
	outOfCreditPattern    = regexp.MustCompile(`insufficient_quota`)

	// Discord writes retry_after, and Google's APIs write retryDelay.
	retryDelayPattern = regexp.MustCompile(`"(?:retry_after"\s*:\s*|retryDelay"\s*:\s*")(\d{1,9}(\.\d{1,9})?)`)
)

func readFeedback(r *http.Request, response *http.Response) feedback {
	status := response.StatusCode
	f := feedback{
		Advice:       header.Read(response.Header, time.Now()),
		freshSuccess: status < http.StatusBadRequest && !header.FromCache(response.Header),
		unavailable:  status == http.StatusServiceUnavailable,
	}
	switch status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusForbidden:
		f.body = peek(response)
		text := f.body.text(r.Context(), response.Header.Get("Content-Encoding"))
		f.refused = status != http.StatusForbidden || f.forbiddenIsRateLimit(r, text)
		f.addAdviceFromBody(text)
	}
	return f
}

// forbiddenIsRateLimit reports whether a 403 is about a limit and not about permissions.
func (f *feedback) forbiddenIsRateLimit(r *http.Request, body []byte) bool {
	if f.HasRetryAfter || secondaryLimitPattern.Match(body) {
		return true
	}
	if !f.showsExhaustedBudget() {
		return false
	}
	// A forbidden request may merely have used the last unit. So one that is unsafe
	// to repeat counts as rate limited only if the body says so.
	return isIdempotent(r) || rateLimitPattern.Match(body)
}

func (f *feedback) addAdviceFromBody(body []byte) {
	if outOfCreditPattern.Match(body) {
		f.NoRetry = true
	}
	if match := retryDelayPattern.FindSubmatch(body); match != nil && !f.HasRetryAfter {
		f.RetryAfter, _ = time.ParseDuration(string(match[1]) + "s")
		f.HasRetryAfter = true
	}
	if secondaryLimitPattern.Match(body) {
		f.Global = true
		if !f.HasRetryAfter && !f.showsExhaustedBudget() {
			f.RetryAfter = secondaryLimitWait
			f.HasRetryAfter = true
		}
	}
}

func (f *feedback) showsExhaustedBudget() bool {
	return slices.ContainsFunc(f.Budgets, header.Budget.Exhausted)
}

// isRefusalBy reports whether the response is a refusal that budget b explains.
func (f *feedback) isRefusalBy(b header.Budget) bool {
	if !f.refused {
		return false
	}
	// Discord names the bucket that refused, even if that bucket shows room.
	namesBucket := b.Scope == header.ScopeChannel && !f.Global
	return b.Exhausted() || namesBucket
}
