package server

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/noren/noren/internal/background"
	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/network/httpserver"
	"github.com/noren/noren/internal/observe/admin"
	"github.com/noren/noren/internal/observe/monitor"
)

// An adminListener serves metrics, probes and the dashboard. It is nil if the config
// has none, and its methods then do nothing.
type adminListener struct {
	monitor  *monitor.Monitor
	handler  *admin.Handler
	listener net.Listener
	server   *http.Server

	stopSampling context.CancelFunc
	running      sync.WaitGroup
}

// openAdmin starts the admin listener, if there is an address for it. It has file
// descriptors of its own, so that it still answers while the other ports are flooded.
func (s *Server) openAdmin(address string, descriptors int64) error {
	if address == "" {
		return nil
	}
	listener, err := listen(address, "admin.listen (in the demo, --admin)")
	if err != nil {
		return fmt.Errorf("admin: %w", err)
	}
	a := &adminListener{monitor: monitor.New(s.store.State), listener: listener}
	ready := func() bool { return !s.draining.Load() }
	a.handler = admin.New(a.monitor, ready, s.log.Logger)
	malformed := func() int64 { return s.gateway.Malformed() + s.forwardAuth.Malformed() }
	a.monitor.WatchUpstreams(s.gateway.Replicas)
	a.monitor.WatchCallers(s.callers, malformed)
	a.server = &http.Server{
		Handler:        a.handler,
		MaxHeaderBytes: httpserver.MaxHeaderBytes,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   time.Minute,
		ConnState:      httpserver.TrackState,
		ErrorLog:       log.New(io.Discard, "", 0),
	}
	connections := admission.NewTable(descriptors, budget.New(budget.DefaultBytes), httpserver.StallTimeout)
	a.running.Go(func() { _ = a.server.Serve(httpserver.Listen(context.Background(), listener, connections)) })

	// Sampling goes on while the gateway drains, since the dashboard is still served.
	var sampling context.Context
	sampling, a.stopSampling = context.WithCancel(context.Background())
	a.running.Go(func() { background.RunEvery(sampling, time.Second, a.monitor.Sample) })
	s.admin = a
	return nil
}

// AdminURL returns where the admin listener listens, if there is one.
func (s *Server) AdminURL() string {
	if s.admin == nil {
		return ""
	}
	return "http://" + s.admin.listener.Addr().String()
}

func (a *adminListener) close() {
	if a != nil {
		_ = a.server.Close()
		a.stopSampling()
		a.running.Wait()
	}
}

func (a *adminListener) noteReload(err error) {
	if a != nil {
		a.monitor.CountReload(err)
		a.handler.NoteReload(err)
	}
}
