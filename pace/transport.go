// Package pace keeps an HTTP client within other people's rate limits.
//
// Its [Transport] reads what an API's headers say about its limits, and holds
// requests back before they would be refused. If the API says nothing, it learns
// the rate from refusals. A request that is refused all the same is sent again when
// the API allows. The transport can also keep to a limit that it is given, alone or
// together with other processes.
package pace

import (
	"net/http"
	"time"

	"github.com/noren/noren"
)

// The defaults of a [Transport].
const (
	DefaultMaxRetries = 3
	DefaultMaxWait    = time.Minute
)

// LocalHeader marks a 429 or 503 that the transport made itself, for a request that it
// did not send because the wait would have been too long.
const LocalHeader = "X-Noren-Pace"

// A Transport is an [http.RoundTripper] that paces and retries. The zero value is
// ready to use. Share one among all goroutines, since it holds their common
// budget, and do not change it once it is in use.
//
// A 429 is retried for any method, if the request has no body or has GetBody. A
// 503 is retried only if the request is also idempotent or has an
// Idempotency-Key. When it gives up, it returns the last response and no error.
type Transport struct {
	// Base sends the requests. Nil means [http.DefaultTransport].
	Base http.RoundTripper

	// Limiter and Limit, if set, keep requests to a limit that the API documents but
	// does not report. Each attempt spends one unit, with the URL's host as the key.
	// Processes whose limiters share a store share the limit. A leaky bucket with a
	// Queue spaces requests evenly, which suits any algorithm on the API's side.
	Limiter *noren.Limiter
	Limit   noren.Limit

	// MaxRetries is the most times that a request is sent again. Zero means
	// [DefaultMaxRetries], and a negative number turns retries off.
	MaxRetries int

	// MaxWait is the longest that a request waits before an attempt. If it would
	// have to wait longer, or past its deadline, the caller gets a 429 at once.
	// Zero means [DefaultMaxWait].
	MaxWait time.Duration

	// AttemptTimeout, if set, bounds each attempt until its response begins.
	AttemptTimeout time.Duration

	// IdempotentOnly treats a 429 as it does a 503, as a proxy must.
	IdempotentOnly bool

	// Credential tells apart callers of one host that have limits of their own.
	// Nil means the usual headers and query parameters for keys and tokens.
	Credential func(*http.Request) string

	// OnWait is called on a request's goroutine when it starts to wait, or
	// when the transport gives up on it because the wait would be too long.
	OnWait func(Wait)

	pacers pacerCache
	random randomSource
}

// A Wait is a request being held back.
type Wait struct {
	Request *http.Request

	// Duration is the least time that the wait is expected to last. It is zero if
	// that depends on other requests.
	Duration time.Duration

	Reason Reason

	// GivenUp means that the wait is too long, and the request is not sent.
	GivenUp bool

	// Retry is the number of the retry that follows this wait, from 1. It is zero
	// for any other wait.
	Retry int

	// Status is that of the refusal that is being retried, if Retry is set.
	Status int
}

// A Reason says why a request waits.
type Reason string

// The reasons for which a request waits.
const (
	Told      Reason = "the server said when to return"
	BackedOff Reason = "the server refused, and did not say for how long"
	Paused    Reason = "another request was refused"
	Spent     Reason = "the server's headers say that the limit is used up"
	Spaced    Reason = "keeping to the rate that refusals have shown"
	Limited   Reason = "keeping to the given rate"
)

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.checkLimit(); err != nil {
		closeBody(r)
		return nil, err
	}
	model, modelUnknown := modelOf(r)
	key := pacerKey{host: hash(hostOf(r)), credential: t.credentialHash(r), model: hash(model)}
	p := t.pacers.get(key, t.random)

	var previous *refusal
	for retry := 0; ; retry++ {
		a := &attempt{request: r, retry: retry, modelUnknown: modelUnknown, needsLimiter: t.Limiter != nil}
		err := t.waitToStart(p, a, previous)
		if err != nil || !a.started() {
			return giveUp(a, previous, err)
		}
		response, err := t.sendOrAbandon(p, a)
		if err != nil {
			return nil, err
		}

		f := readFeedback(r, response)
		result := p.finish(a, &f)
		t.pacers.updateSize(p)
		if slots := result.heldSlots; len(slots) > 0 {
			response.Body = onBodyEnd(response.Body, func() { p.releaseSlots(slots) })
		}
		if !t.shouldRetry(a, &f, result) {
			return response, nil
		}
		previous = keepRefusal(response, &f, result.retryDelay)
	}
}

// CloseIdleConnections lets [http.Client.CloseIdleConnections] reach Base.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.base().(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *Transport) base() http.RoundTripper {
	if t.Base == nil {
		return http.DefaultTransport
	}
	return t.Base
}
