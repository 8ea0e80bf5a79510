package pace

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

// sendOrAbandon sends an attempt that has started. If no response comes, even
// because of a panic, it tells the pacer that the attempt is no longer in flight.
func (t *Transport) sendOrAbandon(p *pacer, a *attempt) (response *http.Response, err error) {
	defer func() {
		if response == nil || err != nil {
			p.abandon(a)
		}
	}()
	return t.send(a)
}

func (t *Transport) send(a *attempt) (*http.Response, error) {
	r := a.request
	// A retry needs a fresh body, since the previous attempt's may still be in use.
	if a.retry > 0 && r.GetBody != nil {
		body, err := r.GetBody()
		if err != nil {
			return nil, fmt.Errorf("pace: cannot read the body again: %w", err)
		}
		r = r.WithContext(r.Context()) // a shallow copy, to leave the caller's request unchanged
		r.Body = body
	}
	if t.AttemptTimeout == 0 {
		return t.base().RoundTrip(r)
	}
	return t.sendWithTimeout(r)
}

// sendWithTimeout bounds the time until the response begins. A context with a
// deadline would also cut off a slow body.
func (t *Transport) sendWithTimeout(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(r.Context())
	timer := time.AfterFunc(t.AttemptTimeout, cancel)
	response, err := t.base().RoundTrip(r.WithContext(ctx))
	timedOut := !timer.Stop()
	if timedOut {
		if err == nil {
			_ = response.Body.Close()
		}
		return nil, fmt.Errorf("pace: no response within %v: %w", t.AttemptTimeout, context.DeadlineExceeded)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	response.Body = onBodyEnd(response.Body, cancel)
	return response, nil
}
