// Package pace keeps an HTTP client within other people's rate limits.
//
// Its [Transport] reads what an API's headers say about its limits, and holds
// requests back before they would be refused. If the API says nothing, it learns
// the rate from refusals. What is refused all the same, it sends again when the
// API allows. It can also keep to a limit that it is given, alone or together with
// other processes.
package pace

import (
	"cmp"
	"context"
	"fmt"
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

	// MaxRetries is how often a request is sent again. Zero means
	// [DefaultMaxRetries], and a negative number never.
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

	// OnWait is called on a request's goroutine when it starts to wait, or is
	// turned away instead.
	OnWait func(Wait)

	accounts accountTable
	random   randomSource
}

// A Wait is a request being held back.
type Wait struct {
	Request *http.Request

	// Duration is how long it is expected to last, at least. It is zero if that
	// depends on other requests.
	Duration time.Duration

	Reason Reason

	// GivenUp means that the wait is too long, and the request is not sent.
	GivenUp bool

	// Retry counts from 1 before a retry, and Status is then that of the refusal.
	Retry, Status int
}

// A Reason says why a request waits.
type Reason string

// The reasons.
const (
	Told      Reason = "the server said when to return"
	BackedOff Reason = "the server refused, and did not say for how long"
	Paused    Reason = "another request was refused"
	Spent     Reason = "the server's headers show no room"
	Spaced    Reason = "keeping to the rate that refusals have shown"
	Limited   Reason = "keeping to the given rate"
)

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.checkLimit(); err != nil {
		return giveUp(r, nil, nil, err)
	}
	model, modelUnknown := modelOf(r)
	a := t.accounts.get(accountKey{host: hash(hostOf(r)), credential: t.credentialOf(r), model: hash(model)}, t.random)
	var refusal *refusal
	for retry := 0; ; retry++ {
		turn := &turn{request: r, modelUnknown: modelUnknown, rated: t.Limiter != nil}
		err := t.waitTurn(a, turn, refusal, retry)
		if err != nil || turn.sentAt == 0 {
			return giveUp(r, refusal, turn, err)
		}
		response, err := t.attemptOnTurn(a, turn, retry)
		if err != nil {
			return nil, err
		}

		answer := readAnswer(r, response)
		delay, mayRetry := a.finish(turn, &answer, retry)
		t.accounts.recount(a)
		if slots := answer.slots; len(slots) > 0 {
			response.Body = releasing(response.Body, func() { a.freeSlots(slots) })
		}
		if !answer.refused || !mayRetry || !t.mayRetry(r, &answer, retry) || time.Now().Add(delay).After(t.giveUpAt(r)) {
			return response, nil
		}
		refusal = shelve(response, &answer, delay)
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

func (t *Transport) maxWait() time.Duration { return cmp.Or(t.MaxWait, DefaultMaxWait) }

func (t *Transport) mayRetry(r *http.Request, a *answer, retry int) bool {
	replayable := r.Body == nil || r.Body == http.NoBody || r.GetBody != nil
	harmless := !a.unavailable && !t.IdempotentOnly || isIdempotent(r)
	return replayable && harmless && !a.Final && retry < cmp.Or(t.MaxRetries, DefaultMaxRetries)
}

func isIdempotent(r *http.Request) bool {
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	default:
		return r.Header.Get("Idempotency-Key") != "" || r.Header.Get("X-Idempotency-Key") != ""
	}
}

// attemptOnTurn ends the turn if no response comes of it, even by a panic.
func (t *Transport) attemptOnTurn(a *account, mine *turn, retry int) (response *http.Response, err error) {
	defer func() {
		if response == nil || err != nil {
			a.finish(mine, nil, retry)
		}
	}()
	return t.attempt(mine.request, retry)
}

// attempt sends the request, from its second time on with a fresh body, since
// the last attempt's may still be in use.
func (t *Transport) attempt(r *http.Request, retry int) (*http.Response, error) {
	if retry > 0 && r.GetBody != nil {
		body, err := r.GetBody()
		if err != nil {
			return nil, fmt.Errorf("pace: cannot read the body again: %w", err)
		}
		r = r.WithContext(r.Context())
		r.Body = body
	}
	if t.AttemptTimeout == 0 {
		return t.base().RoundTrip(r)
	}

	ctx, cancel := context.WithCancel(r.Context())
	timer := time.AfterFunc(t.AttemptTimeout, cancel)
	response, err := t.base().RoundTrip(r.WithContext(ctx))
	if !timer.Stop() {
		if err == nil {
			_ = response.Body.Close()
		}
		return nil, fmt.Errorf("pace: no response within %v: %w", t.AttemptTimeout, context.DeadlineExceeded)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	response.Body = releasing(response.Body, cancel)
	return response, nil
}
