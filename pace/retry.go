package pace

import (
	"cmp"
	"net/http"
	"time"
)

const maxBackoff = 32 * time.Second

// backoff returns the delay after a refusal that names no time. It doubles with
// each earlier refusal.
func backoff(earlierRefusals int) time.Duration {
	return min(time.Second<<min(earlierRefusals, 10), maxBackoff)
}

// shouldRetry reports whether another attempt is to follow a.
func (t *Transport) shouldRetry(a *attempt, f *feedback, result outcome) bool {
	r := a.request
	if !f.refused || f.NoRetry || result.retriesThrottled {
		return false
	}
	if a.retry >= cmp.Or(t.MaxRetries, DefaultMaxRetries) {
		return false
	}
	if hasBody(r) && r.GetBody == nil {
		return false
	}
	// After a 503 the server may have begun to act on the request.
	mustBeIdempotent := f.unavailable || t.IdempotentOnly
	if mustBeIdempotent && !isIdempotent(r) {
		return false
	}
	retryAt := time.Now().Add(result.retryDelay)
	return !retryAt.After(t.giveUpAt(r))
}

func hasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

func isIdempotent(r *http.Request) bool {
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	default:
		return r.Header.Get("Idempotency-Key") != "" || r.Header.Get("X-Idempotency-Key") != ""
	}
}

// A refusal is a response that is being retried. It is kept for the caller, in case
// the retry is never sent.
type refusal struct {
	response        *http.Response
	delay           time.Duration // before the retry
	delayFromServer bool          // the delay is not a backoff of our own
}

// keepRefusal frees the response's connection, and keeps as much of its body as
// has been read.
func keepRefusal(response *http.Response, f *feedback, delay time.Duration) *refusal {
	body, length := f.body.detach()
	response.Body = body
	if response.ContentLength > length {
		response.ContentLength = -1
		response.Header.Del("Content-Length")
	}
	return &refusal{
		response:        response,
		delay:           delay,
		delayFromServer: f.HasRetryAfter || f.showsExhaustedBudget(),
	}
}

const (
	maxRetryTokens       = 30
	retryTokensOnSuccess = 0.5
	secondsPerRetryToken = 10
)

// A retryThrottle is a token bucket that stops retries while they keep failing. A
// retry that is refused takes a token. Successes and time add tokens.
type retryThrottle struct {
	tokens     float64
	refilledAt time.Time
}

func (t *retryThrottle) isEmpty() bool { return t.tokens < 1 }

func (t *retryThrottle) recordSuccess() { t.add(retryTokensOnSuccess) }

func (t *retryThrottle) recordRefusal(a *attempt, now time.Time) {
	t.add(now.Sub(t.refilledAt).Seconds() / secondsPerRetryToken)
	t.refilledAt = now
	if a.retry > 0 {
		t.tokens = max(0, t.tokens-1)
	}
}

func (t *retryThrottle) add(tokens float64) { t.tokens = min(t.tokens+tokens, maxRetryTokens) }
