package pace

import (
	"slices"
	"time"
)

// A queuePosition says where an attempt joins a pacer's queue. A request that has
// waited there before goes to the front.
type queuePosition uint8

const (
	backOfQueue queuePosition = iota
	frontOfQueue
)

// enqueue admits the attempt at once if it can. Otherwise it queues the attempt, and
// returns the wait to expect.
func (p *pacer) enqueue(a *attempt, position queuePosition) (wait Wait, queued bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queue) == 0 && p.tryAdmit(a, time.Now()) {
		return Wait{}, false
	}
	a.dequeued = make(chan struct{})
	if position == frontOfQueue {
		p.queue = slices.Insert(p.queue, 0, a)
	} else {
		p.queue = append(p.queue, a)
	}
	p.dispatch(time.Now())
	return a.expectedWait(), true
}

// stopWaiting takes the attempt out of the queue, if it is still there. Unless its
// request was cancelled, it gets one last check, and may go as a probe.
func (p *pacer) stopWaiting(a *attempt) {
	cancelled := a.request.Context().Err() != nil
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.queue, a)
	if i < 0 {
		return
	}
	a.timedOut = true
	if cancelled {
		p.queue = slices.Delete(p.queue, i, i+1)
	}
	p.dispatch(time.Now())
}

// dispatch checks the queued attempts in order, and wakes each one that is admitted
// or must give up. It then sets the timer for the earliest of the others.
func (p *pacer) dispatch(now time.Time) {
	var next time.Time
	waiting := p.queue[:0]
	for _, a := range p.queue {
		admitted := p.tryAdmit(a, now)
		if admitted || a.mustGiveUp() {
			close(a.dequeued)
			continue
		}
		waiting = append(waiting, a)
		if next.IsZero() {
			next = a.readyAt
		} else if !a.readyAt.IsZero() {
			next = earlier(next, a.readyAt)
		}
	}
	clear(p.queue[len(waiting):])
	p.queue = waiting
	if len(p.queue) == 0 {
		p.queue = nil // frees the memory of a queue that was once long
	}

	if p.timer != nil {
		p.timer.Stop()
	}
	if !next.IsZero() {
		p.timer = time.AfterFunc(next.Sub(now), p.onTimer)
	}
}

func (p *pacer) onTimer() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dispatch(time.Now())
}
