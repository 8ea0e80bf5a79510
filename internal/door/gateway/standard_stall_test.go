package gateway

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren/internal/network/httpserver"
)

type stream struct {
	http.ResponseWriter
	wasReset bool
}

func (s *stream) SetWriteDeadline(deadline time.Time) error {
	s.wasReset = deadline.Before(time.Now())
	return nil
}

func TestOnlyAWriteThatStallsResetsItsStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var guard stallGuard
		writeFor := func(blocked time.Duration) (wasReset bool) {
			s := new(stream)
			guard.beginWrite(http.NewResponseController(s))
			time.Sleep(blocked)
			guard.endWrite()
			time.Sleep(time.Hour)
			return s.wasReset
		}
		if writeFor(httpserver.StallTimeout - time.Second) {
			t.Error("a slow write, or the pause after it, reset the stream")
		}
		if !writeFor(httpserver.StallTimeout + time.Second) {
			t.Error("a write that stalled did not reset the stream")
		}
	})
}
