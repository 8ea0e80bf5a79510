// Package server is one running instance: it opens the store, listens, reloads
// and drains.
package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren/internal/background"
	"github.com/noren/noren/internal/capacity"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/diagnostics"
	"github.com/noren/noren/internal/diagnostics/spool"
	"github.com/noren/noren/internal/door/forwardauth"
	"github.com/noren/noren/internal/door/gateway"
	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/network/httpserver"
	"github.com/noren/noren/internal/storage"
)

// Options say what to run.
type Options struct {
	// Load returns the configuration, at the start and on every reload.
	Load func() (*config.Config, error)

	Stdout, Stderr io.Writer

	// Patience, if set, bounds a graceful stop: when it is done, the requests in
	// progress are cut off without waiting for shutdown_timeout.
	Patience context.Context

	// Now, if set, is the clock that limits are decided on.
	Now func() time.Time
}

// A Server is a gateway, a decision endpoint or both, each on its port.
type Server struct {
	options     Options
	initial     *config.Config // for the settings that only a restart changes
	listeners   listeners
	callers     *admission.Table // the connections of both front doors
	store       storage.Store
	jobs        *background.Jobs
	gateway     *gateway.Gateway
	forwardAuth *forwardauth.Endpoint
	admin       *adminListener // nil if there is none
	accessLog   *spool.Writer
	stderr      *spool.Writer
	log         *diagnostics.Log

	draining  atomic.Bool
	reloading sync.Mutex
	sources   config.Sources
	limiters  capacity.Limiters
	config    atomic.Pointer[config.Config]
	watched   atomic.Pointer[[]config.File]
}

// New loads the configuration and starts to listen. The caller must call
// [Server.Run], which releases all that New has opened.
func New(options Options) (*Server, error) {
	c, err := options.Load()
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, initial: c}
	if s.listeners, err = openListeners(c); err != nil {
		return nil, err
	}
	s.openLogs()
	if s.store, err = storage.Open(c.Store, s.log); err != nil {
		s.closeLogs()
		return nil, errors.Join(err, s.listeners.close())
	}
	s.jobs = background.New(s.store, options.Now, s.log)
	shares := admission.ProcessShares()
	s.callers = admission.NewTable(shares.Callers, budget.New(budget.ProcessBytes()), httpserver.StallTimeout)
	s.gateway = gateway.New(s.log, s.callers, int(shares.IdleUpstreams))
	s.forwardAuth = forwardauth.New(s.log)
	s.forwardAuth.LoopbackIsProxy = true
	err = s.openAdmin(c.Admin.Listen, shares.Admin)
	if err == nil {
		err = s.apply(c, nil)
	}
	if err != nil {
		s.admin.close()
		s.closeLogs()
		return nil, errors.Join(err, s.listeners.close(), s.store.Shutdown(context.Background()))
	}
	s.watched.Store(&c.Files)
	return s, nil
}

// Run serves until ctx ends, then lets the requests in progress finish.
func (s *Server) Run(ctx context.Context) error {
	defer s.closeLogs()
	defer s.gateway.CutOff()
	defer s.forwardAuth.CutOff()
	doors := s.openDoors()

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var tasks sync.WaitGroup
	serveErrs := make([]error, len(doors))
	tasks.Go(func() { s.watch(ctx) })
	tasks.Go(func() { s.reportEvictions(ctx) })
	tasks.Go(func() { s.reportShortage(ctx) })
	for i, d := range doors {
		tasks.Go(func() {
			if err := d.serve(); !errors.Is(err, http.ErrServerClosed) {
				serveErrs[i] = err
				stop(err)
			}
		})
	}
	defer s.admin.close()
	s.logAddresses()

	<-ctx.Done()
	s.draining.Store(true)
	timeout := s.config.Load().ShutdownTimeout
	s.log.Info("Stopping: requests in progress have " + timeout.String() + " to finish.")
	parent := cmp.Or(s.options.Patience, context.Background())
	grace, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	s.drain(grace, doors)
	tasks.Wait()
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.sources.Close()
	s.jobs.Stop()
	serveErr := errors.Join(serveErrs...)
	return errors.Join(serveErr, s.store.Shutdown(grace))
}
