//go:build unix

package fastlane

import (
	"cmp"
	"io"
	"log"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/upstream/peertest"
)

const (
	soon  = 200 * time.Millisecond
	never = time.Hour

	get = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
)

// startLane starts a lane that answers "fast" unless told otherwise, with
// net/http behind it. No timeout passes unless it is set.
func startLane(t *testing.T, options Options, standard http.HandlerFunc) *Listener {
	if options.Handle == nil {
		options.Handle = answerFast
	}
	if options.OnPanic == nil {
		options.OnPanic = func(fault any) { t.Error(fault) }
	}
	if options.OnAcceptError == nil {
		options.OnAcceptError = func(err error) { t.Error(err) }
	}
	for _, timeout := range []*time.Duration{&options.HeaderTimeout, &options.IdleTimeout} {
		*timeout = cmp.Or(*timeout, never)
	}
	if options.Callers == nil {
		options.Callers = newTable(never)
	}
	options.Context = t.Context()
	port := peertest.OpenPort(t)
	peertest.Must(t, port.SetDeadline(time.Time{}))
	lane := Listen(port, options)
	server := &http.Server{Handler: standard, ReadHeaderTimeout: never, ErrorLog: log.New(io.Discard, "", 0)}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(lane) })
	t.Cleanup(func() {
		_ = server.Close()
		serving.Wait()
		lane.Drain()
	})
	return lane
}

func newTable(stallTimeout time.Duration) *admission.Table {
	return admission.NewTable(1000, budget.New(budget.DefaultBytes), stallTimeout)
}

func answerFast(x *Exchange) { x.Answer(http.StatusOK, []byte("fast"), time.Now()) }

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(peertest.Patience):
		t.Fatal("gave up waiting")
	}
	return value
}

func expectNoSooner(t *testing.T, began time.Time, timeout time.Duration) {
	t.Helper()
	if took := time.Since(began); took < timeout {
		t.Errorf("it ended after %v, before its %v were up", took, timeout)
	}
}
