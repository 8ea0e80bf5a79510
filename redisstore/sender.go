package redisstore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// With two round trips under way, a Redis nearby works on one while the
	// answers of the other are handed out. One that is further away needs more, so
	// another may start every tripSpacing.
	minTrips    = 2
	maxTrips    = 8
	tripSpacing = 5 * time.Millisecond

	// The pause before a call is sent again grows by retryStep each time.
	retryStep         = 2 * time.Millisecond
	longestRetryPause = 50 * time.Millisecond
)

// A sender carries sub-batches to one shard, until an outage closes it. A sub-batch
// leaves at once if a round trip may start. Those that have to wait leave together.
type sender struct {
	shard  *shard
	outage atomic.Pointer[outage] // set, under mu, when the sender closes

	mu         sync.Mutex
	queue      []*subBatch
	unanswered map[*call]time.Duration // how long each has waited
	trips      int
	lastTrip   time.Time
	silence    time.Duration // since the last answer, while calls were waiting for one
	failure    error         // the latest, while calls are unanswered
}

// enqueue takes on a sub-batch, unless it returns the outage that has closed the sender.
func (s *sender) enqueue(sub *subBatch) *outage {
	s.mu.Lock()
	defer s.mu.Unlock()
	if outage := s.outage.Load(); outage != nil {
		return outage
	}
	s.queue = append(s.queue, sub)
	spaced := s.trips < maxTrips && time.Since(s.lastTrip) >= tripSpacing
	if s.trips < minTrips || spaced {
		s.trips++
		s.lastTrip = time.Now()
		go s.run()
	}
	return nil
}

func (s *sender) run() {
	for {
		runtime.Gosched() // lets the callers that are ready join; with none, it takes no time
		subBatches := s.dequeue()
		if len(subBatches) == 0 {
			return
		}
		s.deliver(subBatches)
	}
}

// dequeue returns the sub-batches of the next round trip. With none, the trip is over.
func (s *sender) dequeue() (subBatches []*subBatch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	subBatches, s.queue = splitForTrip(s.queue)
	if len(subBatches) == 0 {
		s.trips--
	} else {
		s.lastTrip = time.Now()
	}
	return subBatches
}

// deliver sends sub-batches until each has its answer, or the sender is closed.
func (s *sender) deliver(subBatches []*subBatch) {
	calls := s.attempt(s.register(subBatches, 0))
	for pause := time.Duration(0); len(calls) > 0; pause += retryStep {
		time.Sleep(min(pause, longestRetryPause))
		if s.outage.Load() != nil {
			return
		}
		calls = s.attempt(calls)
	}
}

// attempt makes one round trip, and returns the calls that need another.
func (s *sender) attempt(calls []*call) (again []*call) {
	sentAt := time.Now()
	replies := s.shard.store.roundTrip(context.Background(), calls)
	for i, c := range calls {
		reply, err := replies[i].Text()
		if err != nil {
			s.noteFailure(err)
			again = append(again, c)
			continue
		}
		waited, claimed := s.claim(c)
		if !claimed {
			continue
		}
		err = s.shard.read(c, reply)
		if errors.Is(err, errNotRun) {
			s.noteFailure(err)
			again = append(again, s.register(c.subBatches, waited)...)
			continue
		}
		if err == nil {
			s.shard.remember(c, sentAt)
		}
		for _, sub := range c.subBatches {
			sub.finish(err)
		}
	}
	return again
}

// register makes the calls for sub-batches that have waited so long, and notes that they
// await an answer.
func (s *sender) register(subBatches []*subBatch, waited time.Duration) []*call {
	calls := s.shard.store.newCalls(subBatches, s.shard.serverNow())
	s.mu.Lock()
	defer s.mu.Unlock()
	if outage := s.outage.Load(); outage != nil {
		s.shard.failUnsent(subBatches, outage)
		return nil
	}
	for _, c := range calls {
		s.unanswered[c] = waited
	}
	return calls
}

// claim reports whether a call that has been answered is still the sender's. If
// an outage has taken it over, its receipt will tell the answer again.
func (s *sender) claim(c *call) (waited time.Duration, claimed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waited, claimed = s.unanswered[c]
	delete(s.unanswered, c)
	s.silence = 0
	if len(s.unanswered) == 0 {
		s.failure = nil
	}
	return waited, claimed
}

func (s *sender) noteFailure(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = err
}

// watch begins an outage if the shard has been silent for too long. It does so too
// if one call stays unanswered while others are not, as when its slot is stuck.
func (s *sender) watch() {
	store := s.shard.store
	silence, longest := s.age()
	switch {
	case silence >= store.options.Timeout+grace:
		s.fail(silence)
	case longest.waited >= store.callLifetime():
		s.fail(longest.waited)
	case silence >= store.options.Timeout && silence < store.options.Timeout+watchInterval:
		// It may be only one connection that is dead, so try another.
		s.shard.send(store.newProbe(cmp.Or(longest.slot, probeTags[0])))
	}
}

type waitingCall struct {
	slot   string
	waited time.Duration
}

// age returns the times waited up to the last run of watch, and adds one watchInterval.
func (s *sender) age() (silence time.Duration, longest waitingCall) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unanswered) == 0 {
		return 0, longest
	}
	for c, waited := range s.unanswered {
		if waited >= longest.waited {
			longest = waitingCall{slot: c.subBatches[0].slot, waited: waited}
		}
		s.unanswered[c] += watchInterval
	}
	silence = s.silence
	s.silence += watchInterval
	return silence, longest
}

func (s *sender) fail(after time.Duration) {
	s.mu.Lock()
	cause := cmp.Or(s.failure, silentFor(after))
	s.mu.Unlock()
	s.shard.beginOutage(s, cause, time.Now().Add(-after))
}

// close returns the sub-batches that were never sent, and the calls that are in doubt.
func (s *sender) close(o *outage) (unsent []*subBatch, inDoubt []*call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outage.Store(o)
	unsent = s.queue
	inDoubt = slices.Collect(maps.Keys(s.unanswered))
	s.queue = nil
	s.unanswered = nil
	return unsent, inDoubt
}
