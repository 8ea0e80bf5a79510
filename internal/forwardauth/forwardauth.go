// Package forwardauth is the decision endpoint: another proxy describes a
// request, and is told whether to forward it.
package forwardauth

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/accesslog"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/request"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	writeTimeout   = time.Minute
	idleTimeout    = 15 * time.Minute // longer than a proxy's, so that it is the one to close
)

// Settings are the part of an endpoint that a reload replaces.
type Settings struct {
	Engine    *engine.Engine
	AccessLog io.Writer // must not block; nil for none
	Observer  Observer  // may be nil
}

// An Observer is told how requests fare. It must not block.
type Observer interface {
	Decided(v *engine.Verdict)
	Finished(v *engine.Verdict, status int)
}

// An Endpoint is an [http.Handler]. It must be configured before it serves.
type Endpoint struct {
	log      *accesslog.Diagnostics
	now      request.Clock
	settings atomic.Pointer[Settings]
	active   sync.WaitGroup

	running context.Context
	cutOff  context.CancelFunc
}

// New returns an endpoint that reports trouble to log.
// If now is not nil, limits are decided on its clock.
func New(log *accesslog.Diagnostics, now func() time.Time) *Endpoint {
	e := &Endpoint{log: log, now: now}
	e.running, e.cutOff = context.WithCancel(context.Background())
	return e
}

// Configure applies settings to the questions that arrive from now on.
func (e *Endpoint) Configure(settings Settings) { e.settings.Store(&settings) }

// NewServer returns an HTTP server for the endpoint, with its bounds set.
func (e *Endpoint) NewServer() *http.Server {
	return &http.Server{
		Handler:           e,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          log.New(io.Discard, "", 0), // its lines may quote callers
		BaseContext:       func(net.Listener) context.Context { return e.running },

		DisableGeneralOptionsHandler: true, // its 200 would not have come from the engine
	}
}

// CutOff ends the questions in progress.
func (e *Endpoint) CutOff() { e.cutOff() }

// Wait returns once no question is in progress. Call it after the server has stopped.
func (e *Endpoint) Wait() { e.active.Wait() }
