package gateway

import (
	"net/http"
	"sync"
	"time"

	"github.com/noren/noren/internal/network/httpserver"
)

// A stallGuard resets an HTTP/2 stream on which a write is blocked for too long. A stream
// can stall while its connection goes on, and a connection that stalls ends by itself.
//
// It keeps its own timer, because each change of a stream's deadline is a message to the
// goroutine of its connection.
type stallGuard struct {
	timer *time.Timer

	mu      sync.Mutex
	writing *http.ResponseController // nil between writes
	since   time.Time
}

func (g *stallGuard) beginWrite(to *http.ResponseController) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.writing = to
	g.since = time.Now()
	if g.timer == nil {
		g.timer = time.AfterFunc(httpserver.StallTimeout, g.resetStream)
	} else {
		g.timer.Reset(httpserver.StallTimeout)
	}
}

func (g *stallGuard) endWrite() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.writing = nil
	g.timer.Stop()
}

func (g *stallGuard) resetStream() {
	g.mu.Lock()
	defer g.mu.Unlock()
	isSameWrite := time.Since(g.since) >= httpserver.StallTimeout
	if g.writing != nil && isSameWrite {
		_ = g.writing.SetWriteDeadline(g.since) // one in the past resets the stream at once
	}
}
