// Package server is one running instance: it opens the store, listens, reloads
// and drains.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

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

	// Patience, if set, can end a stop's wait before shutdown_timeout does.
	Patience context.Context

	// Now, if set, is the clock that limits are decided on.
	Now func() time.Time
}

// A Server is a gateway, a decision endpoint or both, each on its port.
type Server struct {
	options     Options
	started     *config.Config // for the settings that only a restart changes
	listeners   listeners
	callers     *admission.Table // of both listeners
	store       storage.Store
	gateway     *gateway.Gateway
	forwardAuth *forwardauth.Endpoint
	admin       *adminListener // nil if there is none
	accessLog   *spool.Writer
	stderr      *spool.Writer
	log         *diagnostics.Log

	draining  atomic.Bool
	reloading sync.Mutex
	sources   config.Sources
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
	s := &Server{options: options, started: c}
	if s.listeners, err = openListeners(c); err != nil {
		return nil, err
	}
	s.openLogs()
	if s.store, err = storage.Open(c.Store, s.log); err != nil {
		s.closeLogs()
		return nil, errors.Join(err, s.listeners.close())
	}
	shares := admission.ProcessShares()
	s.callers = admission.NewTable(shares.Callers, budget.New(budget.ProcessBytes()), httpserver.StallTimeout)
	s.gateway = gateway.New(s.log, s.callers, int(shares.IdleUpstreams))
	s.forwardAuth = forwardauth.New(s.log)
	s.forwardAuth.LoopbackIsProxy = true
	if err = s.openAdmin(c.Admin.Listen, shares.Admin); err == nil {
		err = s.apply(c)
	}
	if err != nil {
		s.admin.close()
		s.closeLogs()
		return nil, errors.Join(err, s.listeners.close(), s.store.Shutdown(context.Background()))
	}
	s.watched.Store(&c.Files)
	return s, nil
}

// Listen opens a port, or says in a sentence why it cannot.
func Listen(address string) (*net.TCPListener, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	switch {
	case err == nil:
		tcp, _ := listener.(*net.TCPListener)
		return tcp, nil
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("cannot listen on %s: the port is in use; stop what uses it, or choose another with --listen", address)
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("cannot listen on %s: permission denied; choose a port above 1023 with --listen", address)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, fmt.Errorf("cannot listen on %s: this machine has no such address", address)
	default:
		return nil, fmt.Errorf("cannot listen on %s: %w", address, errors.Unwrap(err))
	}
}

// URL returns where the gateway listens, if it does.
func (s *Server) URL() string {
	if s.listeners.gateway == nil {
		return ""
	}
	if s.started.Certificate != nil {
		return "https://" + s.listeners.gateway.Addr().String()
	}
	return "http://" + s.listeners.gateway.Addr().String()
}

// Run serves until ctx ends, then lets the requests in progress finish.
func (s *Server) Run(ctx context.Context) error {
	defer s.closeLogs()
	defer s.gateway.CutOff()
	defer s.forwardAuth.CutOff()
	doors := s.openDoors()

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var background sync.WaitGroup
	serveErrs := make([]error, len(doors))
	background.Go(func() { s.watch(ctx) })
	background.Go(func() { s.reportEvictions(ctx) })
	background.Go(func() { s.reportShortage(ctx) })
	for i, open := range doors {
		background.Go(func() {
			if err := open.serve(); !errors.Is(err, http.ErrServerClosed) {
				serveErrs[i] = err
				stop(err)
			}
		})
	}
	if s.admin != nil {
		defer s.admin.close()
		background.Go(func() { every(ctx, time.Second, s.admin.monitor.Sample) })
		s.log.Info("The dashboard, metrics and probes are at " + s.AdminURL())
	}
	if url := s.ForwardAuthURL(); url != "" {
		s.log.Info("Answering forward_auth on " + url + " with " + summary(s.started) + ".")
	}
	if url := s.URL(); url != "" {
		s.log.Info("Listening on " + url + " with " + summary(s.started) + ".")
	}

	<-ctx.Done()
	s.draining.Store(true)
	timeout := s.config.Load().ShutdownTimeout
	s.log.Info("Stopping: requests in progress have " + timeout.String() + " to finish.")
	grace, cancel := context.WithTimeout(cmp.Or(s.options.Patience, context.Background()), timeout)
	defer cancel()
	s.drain(grace, doors)
	background.Wait()
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.sources.Close()
	return errors.Join(errors.Join(serveErrs...), s.store.Shutdown(grace))
}

func summary(c *config.Config) string {
	text := config.Plural(int64(len(c.Limits)), "limit")
	if c.DryRun {
		text += ", as a dry run"
	}
	return text
}

// reportShortage tells the operator when callers have used up descriptors or memory.
func (s *Server) reportShortage(ctx context.Context) {
	var reported admission.Stats
	every(ctx, 10*time.Second, func() {
		stats := s.callers.Stats()
		evicted, refused := stats.Evictions-reported.Evictions, stats.Refusals-reported.Refusals
		if evicted > 0 || refused > 0 {
			s.log.Warn("Callers have used up their share of file descriptors or memory. If this is no flood, allow the process more.",
				"evicted", evicted, "refused", refused,
				"descriptors", fmt.Sprint(stats.Used.Descriptors, "/", stats.Size.Descriptors),
				"bytes", fmt.Sprint(stats.Used.Bytes, "/", stats.Size.Bytes))
		}
		reported = stats
	})
}

// reportEvictions tells the operator when max_memory has become too small.
func (s *Server) reportEvictions(ctx context.Context) {
	var reported int64
	every(ctx, 10*time.Second, func() {
		if evictions := s.store.State().Evictions; evictions > reported {
			s.log.Warn("Memory for counters is full, so the least spent rate counters start afresh. If this is no flood, raise store.max_memory.",
				"evicted", evictions-reported)
			reported = evictions
		}
	})
}
