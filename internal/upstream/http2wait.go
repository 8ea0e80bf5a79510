package upstream

import (
	"context"
	"errors"
	"sync"
	"time"
)

// watchHTTP2 times the replica until the response begins, and calls cancel if the time is up.
//
// A gRPC or Connect server sends no head before its first message, and a stream may have
// none for hours. So the timeout ends such a call only if the replica is frozen.
func (x *Exchange) watchHTTP2(stream *Stream, replica *Replica, cancel func()) (_ *watchedStream, stop func() (inTime bool)) {
	timeout := x.Timeout
	if x.Protocol != HTTP2 && x.Protocol != HTTP2IfOffered {
		watched := watchStream(stream, timeout, cancel)
		return watched, watched.watchdog.stop
	}

	waiting, endWait := context.WithCancelCause(context.Background())
	timedOut := func() bool { return errors.Is(context.Cause(waiting), ErrTimeout) }
	cancelOnceFrozen := func() {
		for !replica.http2.freeze.isFrozen(replica) {
			select {
			case <-waiting.Done():
				return
			case <-time.After(timeout):
			}
		}
		endWait(ErrTimeout)
		if timedOut() { // the response may have begun during the probe
			cancel()
		}
	}
	watched := watchStream(stream, timeout, sync.OnceFunc(func() { go cancelOnceFrozen() }))
	return watched, func() bool {
		watched.watchdog.stop()
		endWait(nil)
		return !timedOut()
	}
}

// A freezeCheck lets all the calls that wait for one replica share a probe.
type freezeCheck struct {
	mu        sync.Mutex // held during a probe
	checkedAt time.Time
	frozen    bool
}

// isFrozen is false for a replica that refuses connections. That may be one that is
// stopping and still serves its calls; the calls of a dead one fail by themselves.
func (f *freezeCheck) isFrozen(replica *Replica) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.checkedAt) < probeInterval {
		return f.frozen
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	_, err := replica.probe(ctx, http2Greeting)
	f.frozen = errors.Is(err, ErrTimeout) || errors.Is(err, context.DeadlineExceeded)
	f.checkedAt = time.Now()
	return f.frozen
}
