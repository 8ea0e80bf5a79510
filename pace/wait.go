package pace

import (
	"cmp"
	"context"
	"net/http"
	"time"
)

// maxWaitGrace is added to MaxWait, so that our own margins do not make a request
// give up when the server asks for a wait of exactly MaxWait.
const maxWaitGrace = 100 * time.Millisecond

func (t *Transport) longestWait() time.Duration {
	return cmp.Or(t.MaxWait, DefaultMaxWait) + maxWaitGrace
}

// giveUpAt returns the latest time at which a wait that begins now may end.
func (t *Transport) giveUpAt(r *http.Request) time.Time {
	at := time.Now().Add(t.longestWait())
	if deadline, ok := r.Context().Deadline(); ok {
		return earlier(at, deadline.Add(-time.Nanosecond))
	}
	return at
}

// waitToStart blocks until the attempt has started, which means that it is to be
// sent now. If the wait would be too long, it returns nil with the attempt not
// started. previous is the refusal that the attempt retries, or nil.
func (t *Transport) waitToStart(p *pacer, a *attempt, previous *refusal) error {
	ctx := a.request.Context()
	position := backOfQueue
	if previous != nil {
		t.waitBeforeRetry(a, previous)
		position = frontOfQueue
	}
	if err := ctx.Err(); err != nil {
		return err
	}

	a.giveUpAt = t.giveUpAt(a.request)
	t.waitInQueue(p, a, position)
	for a.needsLimiter && a.admitted {
		allowed, err := t.waitForLimiter(p, a)
		if err != nil {
			return err
		}
		if !allowed || a.started() {
			break
		}
		// A response that came during the wait for the Limiter holds the attempt back.
		t.waitInQueue(p, a, frontOfQueue)
	}
	if a.started() {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	wait := a.expectedWait()
	wait.GivenUp = true
	t.notify(wait)
	return nil
}

func (t *Transport) waitBeforeRetry(a *attempt, previous *refusal) {
	ctx := a.request.Context()
	jitter := t.random.jitter(previous.delay, previous.delayFromServer)
	if deadline, ok := ctx.Deadline(); ok {
		// Jitter must not push a retry past a deadline that it would have met.
		spare := time.Until(deadline) - previous.delay
		jitter = min(jitter, spare/2)
	}
	wait := Wait{
		Request:  a.request,
		Duration: previous.delay + jitter,
		Reason:   BackedOff,
		Retry:    a.retry,
		Status:   previous.response.StatusCode,
	}
	if previous.delayFromServer {
		wait.Reason = Told
	}
	t.notify(wait)
	sleep(ctx, wait.Duration)
}

// waitInQueue blocks until the pacer has admitted the attempt, or never will.
func (t *Transport) waitInQueue(p *pacer, a *attempt, position queuePosition) {
	wait, queued := p.enqueue(a, position)
	if !queued || isClosed(a.dequeued) {
		return
	}
	// A retry may meet the last moments of the pause that its own refusal began.
	// That wait has been reported already.
	endOfOwnPause := position == frontOfQueue && wait.Reason == Paused && wait.Duration <= maxWaitGrace
	if !endOfOwnPause {
		t.notify(wait)
	}

	ctx := a.request.Context()
	select {
	case <-a.dequeued:
	case <-ctx.Done():
	case <-time.After(t.queueTimeout(a)):
	}
	p.stopWaiting(a)
}

// queueTimeout returns how long the attempt may stay in the queue.
func (t *Transport) queueTimeout(a *attempt) time.Duration {
	deadline, ok := a.request.Context().Deadline()
	if ok && deadline.Sub(a.giveUpAt) <= time.Nanosecond {
		// Let the deadline end the wait first, so that the caller gets the context's error.
		return t.longestWait()
	}
	return time.Until(a.giveUpAt)
}

func (t *Transport) notify(wait Wait) {
	if t.OnWait != nil {
		t.OnWait(wait)
	}
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
