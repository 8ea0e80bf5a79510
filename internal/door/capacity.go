package door

import (
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/capacity"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/rule"
)

// LimitersFor returns a limiter for each of the rules' capacities. It keeps those of the
// previous ones whose backends are still there, with all that they have learnt.
func LimitersFor(rules *rule.Set, previous capacity.Limiters) capacity.Limiters {
	limiters := capacity.Limiters{}
	for _, c := range rules.Capacities {
		limiter := previous[c.Backend]
		if limiter == nil {
			limiter = capacity.NewLimiter()
		}
		limiter.Configure(c.Concurrency, c.DryRun, time.Now())
		limiters[c.Backend] = limiter
	}
	return limiters
}

// A slot is a request's claim on its backend's capacity. Timers may hold it after the visit has ended.
type slot struct {
	limiter     *capacity.Limiter
	ticket      capacity.Ticket
	wouldBeShed atomic.Bool // in a dry run
}

// findCapacity notes whether the request will need a slot.
func (v *Visit) findCapacity() {
	if len(v.settings.Limiters) > 0 && !v.answer.IsSet() {
		v.Slot.Capacity = v.Subject.Capacity()
	}
}

// acquireSlot returns once the request has a slot or is shed, or its caller has left.
func (v *Visit) acquireSlot() {
	if v.callerLeft {
		return
	}
	c := v.Slot.Capacity
	s := &slot{limiter: v.settings.Limiters[c.Backend]}
	v.slot = s
	if s.limiter.TryAcquire(&s.ticket, v.Now()) {
		return
	}

	share := v.Subject.ShareOf(c)
	v.Slot.Share = share
	caller := capacity.Caller{Key: share.Key, Weight: share.Weight, IsAnonymous: share.IsAnonymous}
	if c.DryRun {
		s.limiter.Enqueue(&s.ticket, caller, v.Now(), func() {})
		time.AfterFunc(c.Wait, func() { s.wouldBeShed.Store(s.limiter.Withdraw(&s.ticket, time.Now())) })
	} else {
		v.awaitSlot(caller, c.Wait)
	}
}

func (v *Visit) awaitSlot(caller capacity.Caller, wait time.Duration) {
	s := v.slot
	hangUp := v.onQueued() // first, since it may read the body
	queuedAt := v.Now()
	granted := make(chan struct{})
	s.limiter.Enqueue(&s.ticket, caller, queuedAt, func() { close(granted) })
	select {
	case <-granted:
	case <-hangUp.Done():
		v.outcome.Abandoned = true
		v.callerLeft = true
	case <-time.After(wait):
		if s.limiter.Withdraw(&s.ticket, v.Now()) {
			v.shed()
		}
	}
	v.Slot.Waited = v.Now().Sub(queuedAt)
}

// shed gives back the request's charges at once, so that its answer's headers show that.
func (v *Visit) shed() {
	v.Slot.Result = engine.Shed
	v.outcome.Abandoned = true
	v.answer = Unavailable("The service is overloaded.")
	v.settle()
	v.door.Log.WarnThrottled("A backend is at its capacity, so requests are shed.", slog.String("backend", v.Slot.Capacity.Backend))
}

// HoldsSlot reports whether the request counts against a capacity that is enforced. It must
// then not be cancelled before its response begins: the backend might work on it unseen.
func (v *Visit) HoldsSlot() bool { return v.slot != nil && !v.Slot.Capacity.DryRun }

// ReleaseSlot gives back the request's slot when its response begins. The status is 0 if
// there is no response.
func (v *Visit) ReleaseSlot(status int) {
	s := v.slot
	if s == nil {
		return
	}
	v.slot = nil
	s.limiter.Release(&s.ticket, v.outcomeAtBackend(status), v.Now())
	if s.wouldBeShed.Load() {
		v.Slot.Result = engine.ShedDryRun
	}
}

// outcomeAtBackend leaves out errors, which may come at once or late whatever the load.
func (v *Visit) outcomeAtBackend(status int) capacity.Outcome {
	switch {
	case !v.progress.Reached.Load():
		return capacity.Unmeasured
	case status == http.StatusGatewayTimeout, v.steps.CallerLeft():
		return capacity.TooLate
	case status == 0, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return capacity.Unmeasured
	default:
		return capacity.Answered
	}
}

// slowUpload is how long, in all, a request's body may be awaited before it gives back its
// slot. Otherwise a few slow callers could hold all the slots, and pass for a slow backend.
const slowUpload = 250 * time.Millisecond

// WatchUpload returns the body to forward in place of one that is read from the caller.
func (v *Visit) WatchUpload(body io.Reader) io.Reader {
	if v.slot == nil {
		return body
	}
	return &watchedUpload{Reader: body, slot: v.slot}
}

type watchedUpload struct {
	io.Reader
	slot   *slot
	waited time.Duration
}

func (u *watchedUpload) Read(p []byte) (int, error) {
	if u.waited >= slowUpload {
		return u.Reader.Read(p)
	}
	began := time.Now()
	timer := time.AfterFunc(slowUpload-u.waited, func() { u.slot.limiter.Release(&u.slot.ticket, capacity.Unmeasured, time.Now()) })
	n, err := u.Reader.Read(p)
	u.waited += time.Since(began)
	if u.waited < slowUpload {
		timer.Stop()
	}
	return n, err
}
