package pace

import (
	"net/http"
	"slices"
	"time"
)

// waitTurn returns once the request may be sent. If it never will, either the
// error says why, or the turn has not been sent off.
func (t *Transport) waitTurn(a *account, r *http.Request, last *refusal, retry int) (*turn, error) {
	began, ctx := time.Now(), r.Context()
	if last != nil {
		// Jitter must not cost a retry that would have been in time.
		delay := last.delay + jitter(last.delay, last.told)
		if deadline, limited := ctx.Deadline(); limited {
			delay = min(delay, last.delay+(deadline.Sub(began)-last.delay)/2)
		}
		reason := BackedOff
		if last.told {
			reason = Told
		}
		t.report(Wait{Request: r, Duration: delay, Reason: reason, Retry: retry, Status: last.response.StatusCode})
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	mine, now := &turn{request: r}, began
	if last != nil {
		now = time.Now()
	}
	a.mu.Lock()
	if len(a.waiting) == 0 && a.tryStart(mine, now) {
		a.mu.Unlock()
		return mine, nil
	}
	mine.decided = make(chan struct{})
	mine.worthWaiting = func(until time.Time) bool { return t.worthWaiting(r, until, now) }
	if last != nil {
		a.waiting = slices.Insert(a.waiting, 0, mine) // it has stood in line before
	} else {
		a.waiting = append(a.waiting, mine)
	}
	a.dispatch(time.Now())
	wait := Wait{Request: r, Duration: max(0, time.Until(mine.opensAt)), Reason: mine.reason}
	a.mu.Unlock()

	select {
	case <-mine.decided:
	default:
		// What is left of a pause of its own making is part of the wait just reported.
		if last == nil || wait.Reason != Paused || wait.Duration > marginOfCap {
			t.report(wait)
		}
		select {
		case <-mine.decided:
		case <-ctx.Done():
		case <-time.After(t.maxWait() + marginOfCap):
		}
	}
	if a.leaveLine(mine, ctx.Err() != nil) {
		return mine, nil
	}
	if ctx.Err() == nil {
		t.report(Wait{Request: r, Duration: max(0, time.Until(mine.opensAt)), Reason: mine.reason, GivenUp: true})
	}
	return mine, ctx.Err()
}

// leaveLine reports whether the turn has been sent off.
func (a *account) leaveLine(mine *turn, cancelled bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.Index(a.waiting, mine); i >= 0 {
		if mine.overdue = true; cancelled {
			a.waiting = slices.Delete(a.waiting, i, i+1)
		}
		a.dispatch(time.Now())
	}
	return mine.sentAt != 0
}

func (t *Transport) report(wait Wait) {
	if t.OnWait != nil {
		t.OnWait(wait)
	}
}
