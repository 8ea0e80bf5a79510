package fastlane

import "time"

// busyGap is how soon a request must follow the last for its connection to count as busy.
const busyGap = time.Second

// Serving a request grows a goroutine's stack, and takes a buffer. A connection that is not
// busy gives both up between requests, and rests on a new goroutine with a few bytes to read into.
type rest struct {
	isBusy    bool // until its next wake-up
	wantsRest bool

	restingSince time.Time // zero unless it rests
	firstBytes   [8]byte
}

func (r *rest) isResting() bool { return !r.restingSince.IsZero() }

// endRest is for a request that begins to arrive.
func (r *rest) endRest() {
	if r.isResting() {
		r.isBusy = time.Since(r.restingSince) < busyGap
		r.restingSince = time.Time{}
	}
}

// start runs a stretch of the connection's life on a new goroutine.
func (c *callerConn) start(stretch func(*callerConn) (rests bool)) {
	c.lane.running.Add(1)
	go c.runStretch(stretch)
}

func (c *callerConn) runStretch(stretch func(*callerConn) (rests bool)) {
	var rests bool
	defer c.endStretch(&rests)
	defer c.closeOnPanic()
	rests = stretch(c)
}

func (c *callerConn) endStretch(rests *bool) {
	defer c.lane.running.Done()
	if !*rests {
		c.releaseBuffer()
		c.lane.conns.Delete(c)
		return
	}
	c.recycleBuffer()
	c.buffer = c.firstBytes[:0]
	c.wantsRest = false
	c.restingSince = time.Now()
	c.start((*callerConn).serveRequests)
}
