package pace

import (
	"net/http"
	"slices"
	"time"
)

// waitTurn returns once the request may be sent. If it never will, the turn is nil,
// and either the error or the wait that it would have taken says why.
func (t *Transport) waitTurn(a *account, r *http.Request, last *refusal, retry int) (*turn, time.Duration, error) {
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
		t.report(Wait{r, delay, reason, retry, last.response.StatusCode})
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, 0, err
	}

	mine, now := &turn{request: r}, began
	if last != nil {
		now = time.Now()
	}
	a.mu.Lock()
	if len(a.waiting) == 0 && a.tryStart(mine, now) {
		a.mu.Unlock()
		return mine, 0, nil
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
		t.report(wait)
		select {
		case <-mine.decided:
		case <-ctx.Done():
		case <-time.After(t.maxWait() + marginOfCap):
		}
	}
	return a.leaveLine(mine)
}

func (a *account) leaveLine(mine *turn) (*turn, time.Duration, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if mine.sentAt != 0 {
		return mine, 0, nil
	}
	if i := slices.Index(a.waiting, mine); i >= 0 {
		if a.waiting = slices.Delete(a.waiting, i, i+1); len(a.waiting) == 0 && a.alarm != nil {
			a.alarm.Stop()
		}
	}
	return nil, time.Until(mine.opensAt), mine.request.Context().Err()
}

func (t *Transport) report(wait Wait) {
	if t.OnWait != nil {
		t.OnWait(wait)
	}
}
