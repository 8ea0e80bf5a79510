package fastlane

import (
	"context"
	"errors"
	"os"
	"time"
)

const (
	// watchAfter is how long a request must wait before it is worth checking whether
	// its caller has hung up. Most requests end sooner, and are spared the cost.
	watchAfter = 5 * time.Millisecond

	// maxReadAheadBytes bounds how much is buffered in the search for a hang-up.
	maxReadAheadBytes = 2 * (maxHeadBytes + MaxBodyBytes)
)

// CallerLeft reports whether the caller is known to be gone.
func (x *Exchange) CallerLeft() bool {
	if x.callerErr != nil {
		return true
	}
	return x.isWatchingForHangUp() && x.hangUpContext.Err() != nil
}

// CallerLeftAfter is like CallerLeft, for a request that has waited for the given time. If
// that was long and nothing was watching for a hang-up, it checks the connection first.
func (x *Exchange) CallerLeftAfter(waited time.Duration) bool {
	if waited >= watchAfter && !x.isWatchingForHangUp() && x.callerErr == nil {
		x.conn.socket.nonblockingReads = true
		x.callerErr = x.conn.readUntilHangUp()
		x.conn.socket.nonblockingReads = false
	}
	return x.CallerLeft()
}

// Context returns a context that is cancelled when the caller hangs up. Watching for
// that costs a goroutine, so call it only before a wait.
func (x *Exchange) Context() context.Context {
	if !x.isWatchingForHangUp() {
		x.watchForHangUp()
	}
	return x.hangUpContext
}

func (x *Exchange) isWatchingForHangUp() bool { return x.hangUpContext != nil }

func (x *Exchange) watchForHangUp() {
	c := x.conn
	ctx, cancel := context.WithCancel(c.admitted.Context())
	stopped := make(chan struct{})
	_ = c.socket.SetReadDeadline(time.Time{})
	go func() {
		defer close(stopped)
		if err := c.readUntilHangUp(); err != nil {
			cancel()
		}
	}()
	x.hangUpContext = ctx
	x.stopWatcher = func() {
		c.socket.interruptReads()
		<-stopped
		cancel()
	}
}

func (x *Exchange) stopWatchingForHangUp() {
	if x.isWatchingForHangUp() {
		x.stopWatcher()
		x.hangUpContext = nil
		x.stopWatcher = nil
	}
}

// readUntilHangUp returns the error with which the connection ends. It buffers any
// pipelined requests, because a hang-up shows only after them. It returns nil if the
// read deadline passes first, or if it cannot buffer more.
func (c *callerConn) readUntilHangUp() error {
	for len(c.unread) < maxReadAheadBytes {
		err := c.readMore()
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, errNoRoom) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}
