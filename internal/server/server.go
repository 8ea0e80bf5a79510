// Package server is one running instance: it opens the store, listens, reloads
// and drains.
package server

import (
	"context"
	"crypto/tls"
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

	"github.com/noren/noren/internal/accesslog"
	"github.com/noren/noren/internal/compile"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/gateway"
)

// Options say what to run.
type Options struct {
	// Load returns the configuration, at the start and on every reload.
	Load func() (*config.Config, error)

	Stdout, Stderr io.Writer

	// Now, if set, is the clock that limits are decided on.
	Now func() time.Time
}

// A Server is a gateway on a port.
type Server struct {
	options   Options
	started   *config.Config // for the settings that only a restart changes
	listener  net.Listener
	store     store
	gateway   *gateway.Gateway
	admin     *adminListener // nil if there is none
	accessLog *accesslog.Spool
	stderr    *accesslog.Spool
	log       *accesslog.Diagnostics

	draining  atomic.Bool
	reloading sync.Mutex
	sources   compile.Sources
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
	if s.listener, err = Listen(c.Listen); err != nil {
		return nil, err
	}
	s.openLogs()
	if s.store, err = openStore(c.Store, s.log); err != nil {
		s.closeLogs()
		return nil, errors.Join(err, s.listener.Close())
	}
	s.gateway = gateway.New(s.log, options.Now)
	if err = s.openAdmin(c.Admin.Listen); err == nil {
		err = s.apply(c)
	}
	if err != nil {
		s.admin.close()
		s.closeLogs()
		return nil, errors.Join(err, s.listener.Close(), s.store.Close())
	}
	s.watched.Store(&c.Files)
	return s, nil
}

// Listen opens a port, or says in a sentence why it cannot.
func Listen(address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	switch {
	case err == nil:
		return listener, nil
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

// URL returns where the server listens.
func (s *Server) URL() string {
	if s.started.Certificate != nil {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

// Run serves until ctx ends, then lets the requests in progress finish.
func (s *Server) Run(ctx context.Context) error {
	defer s.closeLogs()
	defer s.gateway.CutOff()
	server := s.gateway.NewServer()

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var background sync.WaitGroup
	var serveErr error
	background.Go(func() { s.watch(ctx) })
	background.Go(func() { s.reportEvictions(ctx) })
	background.Go(func() {
		if err := s.serve(server); !errors.Is(err, http.ErrServerClosed) {
			serveErr = err
			stop(err)
		}
	})
	if s.admin != nil {
		defer s.admin.close()
		background.Go(func() { every(ctx, time.Second, s.admin.monitor.Sample) })
		s.log.Info("The dashboard, metrics and probes are at " + s.AdminURL())
	}
	s.log.Info("Listening on " + s.URL() + " with " + summary(s.started) + ".")

	<-ctx.Done()
	s.draining.Store(true)
	timeout := s.config.Load().ShutdownTimeout
	s.log.Info("Stopping: requests in progress have " + timeout.String() + " to finish.")
	deadline := time.AfterFunc(timeout, func() {
		s.log.Warn("Cutting off the requests that are still in progress.")
		s.gateway.CutOff()
		_ = server.Close()
	})
	defer deadline.Stop()
	_ = server.Shutdown(context.Background())
	s.gateway.Wait()
	background.Wait()
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.sources.Close()
	return errors.Join(serveErr, s.store.Close())
}

func (s *Server) serve(server *http.Server) error {
	if s.started.Certificate == nil {
		return server.Serve(s.listener)
	}
	server.TLSConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return s.config.Load().Certificate, nil
	}}
	return server.ServeTLS(s.listener, "", "")
}

func summary(c *config.Config) string {
	text := config.Plural(int64(len(c.Limits)), "limit")
	if c.DryRun {
		text += ", as a dry run"
	}
	return text
}
