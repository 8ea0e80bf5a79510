package upstream

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	probeTimeout  = 2 * time.Second
	probeInterval = time.Second

	// A replica rests after so many errors of its own in a row. Each further rest that
	// no success has come between is twice as long, up to maxRest.
	errorsBeforeRest = 5
	firstRest        = time.Second
	maxRest          = 30 * time.Second

	// suspiciousWait is how long a caller must have waited in vain for its hang-up to cause a probe.
	suspiciousWait = 250 * time.Millisecond
)

// health decides when a replica rests. A resting one gets requests only if no other is
// left. It is tried again with probes, so that finding out costs no caller a request.
//
// One caller's requests may fail wherever they go, and must not drive all the others onto
// one replica. So a replica is picked again as soon as it proves to work. The end of its
// rest is reported with the next regular probe, which bounds the lines in the log.
type health struct {
	replica *Replica
	resting atomic.Bool
	silent  atomic.Bool  // a request or a probe got no response, and no probe has had one since
	errors  atomic.Int64 // requests in a row that got a server error, or no response

	probeNow chan struct{}

	running context.Context // ends when the replica is removed
	stop    context.CancelFunc

	mu        sync.Mutex
	watching  bool // a goroutine is probing
	restUntil time.Time
	lastRest  time.Duration
}

func (h *health) init(r *Replica) {
	h.replica = r
	h.probeNow = make(chan struct{}, 1)
	h.running, h.stop = context.WithCancel(context.Background())
}

// keepsFailing is false again after one good response, as to a request that was in flight.
func (h *health) keepsFailing() bool { return h.resting.Load() && h.errors.Load() >= errorsBeforeRest }

func isServerError(status int) bool {
	return status == http.StatusInternalServerError || (status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout)
}

// noteStatus is for each response. A replica that fails at once has the fewest requests
// in flight, and would otherwise attract them all.
func (h *health) noteStatus(status int) {
	switch {
	case !isServerError(status), !h.replica.server.hasPeers():
		h.noteSuccess()
	case h.errors.Add(1) >= errorsBeforeRest && !h.resting.Load():
		h.rest(fmt.Errorf("it keeps answering with status %d", status), true)
	}
}

func (h *health) noteSuccess() {
	if h.errors.Load() != 0 {
		h.mu.Lock()
		h.errors.Store(0)
		h.lastRest = 0
		h.restUntil = time.Time{}
		h.mu.Unlock()
	}
	if h.resting.Load() && !h.replica.server.hasPeers() {
		h.resting.Store(false)
		h.silent.Store(false)
	}
}

// noteFailure is for a request that got no response.
func (h *health) noteFailure(cause error) {
	h.replica.offer.Store(nil)
	wasSilent := h.silent.Swap(true)
	if !h.replica.server.hasPeers() {
		h.resting.Store(true) // only for the metrics
		return
	}
	keepsFailing := h.errors.Add(1) >= errorsBeforeRest
	h.rest(cause, keepsFailing && !h.resting.Load())
	if !wasSilent {
		select {
		case h.probeNow <- struct{}{}:
		default:
		}
	}
}

// noteAbandoned is for a caller that gave up. A frozen replica shows no other sign until
// the timeout, and would look idle again meanwhile.
func (h *health) noteAbandoned(waited time.Duration) {
	if waited >= suspiciousWait && h.replica.server.hasPeers() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.startWatching()
	}
}

// rest takes the replica out of use until it answers a probe. If it keeps failing, the rest
// also has a minimum length.
func (h *health) rest(cause error, keepsFailing bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if keepsFailing {
		h.lastRest = min(max(2*h.lastRest, firstRest), maxRest)
		h.restUntil = time.Now().Add(h.lastRest)
	}
	if !h.resting.Swap(true) {
		h.replica.server.pools.options.OnChange(h.replica, cause)
	}
	h.startWatching()
}

func (h *health) watchIfResting() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.resting.Load() && h.replica.server.hasPeers() {
		h.startWatching()
	}
}

// startWatching needs the lock.
func (h *health) startWatching() {
	if !h.watching && h.running.Err() == nil {
		h.watching = true
		go h.watch()
	}
}

// watch probes the replica until it has been up for one interval.
func (h *health) watch() {
	for {
		h.probe()
		h.endRestIfOver()
		if !h.awaitNextProbe() || h.stopWatchingIfUp() {
			return
		}
	}
}

// awaitNextProbe probes out of turn if a request fails meanwhile. It reports false if the
// replica is removed.
func (h *health) awaitNextProbe() bool {
	due := time.After(probeInterval)
	for {
		select {
		case <-h.running.Done():
			return false
		case <-h.probeNow:
			h.probe()
		case <-due:
			return true
		}
	}
}

func (h *health) probe() {
	ctx, cancel := context.WithTimeout(h.running, probeTimeout)
	defer cancel()
	_, err := h.replica.probe(ctx, h.replica.http1Greeting())
	if h.running.Err() != nil {
		return
	}
	h.silent.Store(err != nil)
	if err != nil {
		h.rest(err, false)
	}
}

func (h *health) endRestIfOver() {
	h.mu.Lock()
	defer h.mu.Unlock()
	isOver := !h.silent.Load() && !time.Now().Before(h.restUntil)
	if isOver && h.resting.Swap(false) {
		h.replica.server.pools.options.OnChange(h.replica, nil)
	}
}

func (h *health) stopWatchingIfUp() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watching = h.resting.Load()
	return !h.watching
}
