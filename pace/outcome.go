package pace

import (
	"slices"
	"time"

	"github.com/noren/noren/internal/header"
)

// finish takes in the answer to a turn, which is nil if there was none. For a
// refusal it returns how long the request must wait, and whether retries are left.
func (a *account) finish(t *turn, answer *answer, retry int) (delay time.Duration, mayRetry bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	for _, b := range t.budgets {
		b.inFlight--
	}
	if len(t.budgets) == 0 {
		a.unforeseen--
	}
	if answer != nil {
		delay = a.learn(t, answer, retry, now)
	}
	if len(a.waiting) > 0 {
		a.dispatch(now)
	}
	return delay, a.retries >= 1
}

func (a *account) learn(t *turn, answer *answer, retry int, now time.Time) (delay time.Duration) {
	a.step++
	var spent []*budget
	var allowance time.Duration // for a server that rounds its reset down
	if len(answer.Budgets) > 0 || len(a.budgets) > 0 && answer.succeeded {
		for i, b := range a.learnBudgets(t.knownRoute(), answer.Budgets) {
			word := answer.Budgets[i]
			b.observe(now, t.sentAt, a.step, word, answer.refused, b.inFlight+a.unforeseen)
			if answer.refused && (isSpent(word) || word.Reach == header.Channel && !answer.Global) {
				spent, delay = append(spent, b), max(delay, waitForMore(word, b.cost))
				if word.ByClock && word.Reset > 0 && !answer.Told {
					allowance = time.Second
				}
			}
			if word.Unit == header.Slots && !answer.refused {
				b.streaming++
				answer.slots = append(answer.slots, b)
			}
		}
	}
	if !answer.refused {
		if t.probeFor != "" {
			a.nextProbe = time.Time{}
			if a.pause.disprove(t.knownRoute().endpoint, now) {
				a.learner = learner{} // its rate was the other endpoint's
			}
		}
		a.learner.pass(now)
		a.pauses, a.retries = 0, min(a.retries+0.5, maxFailedRetries)
		return 0
	}

	a.retries, a.retriesAt = min(a.retries+now.Sub(a.retriesAt).Seconds()/10, maxFailedRetries), now
	if retry > 0 {
		a.retries = max(0, a.retries-1)
	}
	news := t.sentAt > a.pausedAt // else it was under way when the last pause began
	if news {
		a.pauses++
	}
	switch {
	case answer.Told:
		delay = answer.RetryAfter
	case answer.unavailable || answer.Final:
		return backoff(retry) // one endpoint's trouble is no reason to pause the others
	case len(spent) == 0 || !slices.ContainsFunc(spent, func(b *budget) bool { return b.Resets }):
		delay = backoff(max(retry, a.pauses-1))
	}

	until := now.Add(min(delay, longestPause) + allowance)
	for _, b := range spent {
		b.pausedUntil, b.wakeAt = later(b.pausedUntil, until.Add(a.random.margin())), until
		b.pauseTold = answer.Told
	}
	if len(spent) == 0 {
		a.pause.extend(t.knownRoute().endpoint, answer, until.Add(a.random.margin()))
		if !answer.unavailable {
			a.learner.refuse(now, min(delay, longestPause), news)
		}
	}
	if news {
		a.pausedAt = a.step
	}
	return delay
}

// longestPause bounds how long one response can silence an account, since its
// figure may be absurd, or the caller's plan may change.
const longestPause = time.Hour

// freeSlots is told when a response's body has ended.
func (a *account) freeSlots(slots []*budget) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, b := range slots {
		b.streaming--
	}
	a.dispatch(time.Now())
}

func backoff(retry int) time.Duration { return min(time.Second<<min(retry, 10), longestBackoff) }
