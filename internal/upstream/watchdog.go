package upstream

import (
	"sync"
	"time"
)

// A watchdog times the upstream until its response begins. It pauses while the
// caller's body is awaited, and starts again with each piece of it, so that a
// long upload is not held against the upstream but one that it ignores is.
type watchdog struct {
	mu      sync.Mutex
	timer   *time.Timer
	timeout time.Duration
	stopped bool
	fired   bool
}

func (w *watchdog) start(timeout time.Duration, onTimeout func()) {
	w.timeout = timeout
	w.timer = time.AfterFunc(timeout, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.fired = !w.stopped
		if w.fired {
			onTimeout()
		}
	})
}

func (w *watchdog) pause() { w.timer.Stop() }

func (w *watchdog) resume() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopped {
		w.timer.Reset(w.timeout)
	}
}

// stop ends the watch, and reports whether the upstream was in time.
func (w *watchdog) stop() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.timer.Stop()
	return !w.fired
}
