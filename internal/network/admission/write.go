package admission

import (
	"errors"
	"os"
	"runtime"
	"time"
)

// progressChecks is how often within the stall timeout a blocked write is tried again.
const progressChecks = 30

// Write gives up on a caller that has read nothing for the table's stall timeout.
//
// The kernel wakes a blocked writer only once a third of the socket's buffer is
// free, which takes a slow but steady reader minutes. So the write is tried again
// now and then, and any byte that fits counts as progress.
func (c *Conn) Write(p []byte) (written int, err error) {
	c.BeginWait()
	defer c.EndWait()
	if c.isMultiplexed.Load() {
		defer runtime.Gosched()
	}
	timeout := c.table.stallTimeout
	progressAt := time.Now()
	for {
		deadline := time.Now().Add(timeout / progressChecks)
		lastTry := deadline.Sub(progressAt) > timeout
		if hardDeadline := c.writeDeadline.Load(); hardDeadline != nil && hardDeadline.Before(deadline) {
			deadline = *hardDeadline
			lastTry = true
		}
		_ = c.Socket.SetWriteDeadline(deadline)
		n, err := c.Socket.Write(p[written:])
		written += n
		expired := lastTry && n == 0
		if expired || !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
		if n > 0 {
			progressAt = time.Now()
			c.noteProgress()
		}
	}
}

// SetMultiplexed says that many requests share the connection. Each write then lets other
// goroutines run before it returns, so that their frames leave together in the next one.
func (c *Conn) SetMultiplexed() { c.isMultiplexed.Store(true) }

// SetWriteDeadline sets a deadline that applies even to a write that is making progress.
func (c *Conn) SetWriteDeadline(deadline time.Time) error {
	if deadline.IsZero() {
		c.writeDeadline.Store(nil)
		return nil
	}
	c.writeDeadline.Store(new(deadline))
	if time.Until(deadline) > c.table.stallTimeout/progressChecks {
		return nil // a write in progress will see it at its next check
	}
	return c.Socket.SetWriteDeadline(deadline)
}

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(deadline time.Time) error {
	return errors.Join(c.SetReadDeadline(deadline), c.SetWriteDeadline(deadline))
}
