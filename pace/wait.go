package pace

import (
	"context"
	"net/http"
	"slices"
	"time"
)

// marginOfCap keeps our own margins from pushing a wait of just the cap over it.
const marginOfCap = 100 * time.Millisecond

// giveUpAt returns until when a request that begins to wait now may go on.
func (t *Transport) giveUpAt(r *http.Request) time.Time {
	at := time.Now().Add(t.maxWait() + marginOfCap)
	if deadline, limited := r.Context().Deadline(); limited {
		return earlier(at, deadline.Add(-time.Nanosecond))
	}
	return at
}

// waitTurn returns once the request may be sent. If it never will, either the
// error says why, or the turn has not been sent off.
func (t *Transport) waitTurn(a *account, mine *turn, last *refusal, retry int) error {
	r := mine.request
	if last != nil {
		t.waitOutRefusal(r, last, retry)
	}
	if err := r.Context().Err(); err != nil {
		return err
	}

	mine.giveUpAt = t.giveUpAt(r)
	t.waitInLine(a, mine, last != nil)
	for mine.rated && mine.admitted {
		passed, err := t.waitAtLimit(a, mine)
		if err != nil {
			return err
		}
		if !passed || mine.sentAt != 0 {
			break
		}
		t.waitInLine(a, mine, true) // an answer has closed the way meanwhile
	}
	if mine.sentAt != 0 {
		return nil
	}
	if err := r.Context().Err(); err != nil {
		return err
	}
	t.report(Wait{Request: r, Duration: max(0, time.Until(mine.opensAt)), Reason: mine.reason, GivenUp: true})
	return nil
}

func (t *Transport) waitOutRefusal(r *http.Request, last *refusal, retry int) {
	// Jitter must not cost a retry that would have been in time.
	delay := last.delay + t.random.jitter(last.delay, last.told)
	if deadline, limited := r.Context().Deadline(); limited {
		delay = min(delay, last.delay+(time.Until(deadline)-last.delay)/2)
	}
	reason := BackedOff
	if last.told {
		reason = Told
	}
	t.report(Wait{Request: r, Duration: delay, Reason: reason, Retry: retry, Status: last.response.StatusCode})
	sleep(r.Context(), delay)
}

// waitInLine returns once the account has admitted the turn, or never will. A
// request that has stood in line before goes to the front.
func (t *Transport) waitInLine(a *account, mine *turn, again bool) {
	r := mine.request
	a.mu.Lock()
	if len(a.waiting) == 0 && a.admit(mine, time.Now()) {
		a.mu.Unlock()
		return
	}
	mine.decided = make(chan struct{})
	if again {
		a.waiting = slices.Insert(a.waiting, 0, mine)
	} else {
		a.waiting = append(a.waiting, mine)
	}
	a.dispatch(time.Now())
	wait := Wait{Request: r, Duration: max(0, time.Until(mine.opensAt)), Reason: mine.reason}
	a.mu.Unlock()

	select {
	case <-mine.decided:
		return
	default:
	}
	// What is left of a pause of its own making is part of the wait just reported.
	if !again || wait.Reason != Paused || wait.Duration > marginOfCap {
		t.report(wait)
	}
	patience := time.Until(mine.giveUpAt)
	if deadline, limited := r.Context().Deadline(); limited && deadline.Sub(mine.giveUpAt) <= time.Nanosecond {
		patience = t.maxWait() + marginOfCap // the deadline ends the wait, with its own error
	}
	select {
	case <-mine.decided:
	case <-r.Context().Done():
	case <-time.After(patience):
	}
	a.leaveLine(mine, r.Context().Err() != nil)
}

func (a *account) leaveLine(mine *turn, cancelled bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.Index(a.waiting, mine)
	if i < 0 {
		return
	}
	mine.overdue = true
	if cancelled {
		mine.admitted = false
		a.waiting = slices.Delete(a.waiting, i, i+1)
	}
	a.dispatch(time.Now())
}

func (t *Transport) report(wait Wait) {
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
