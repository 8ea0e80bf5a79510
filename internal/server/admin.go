package server

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/noren/noren/internal/network/admission"
	"github.com/noren/noren/internal/network/budget"
	"github.com/noren/noren/internal/network/httpserver"
	"github.com/noren/noren/internal/observe/admin"
	"github.com/noren/noren/internal/observe/monitor"
)

type adminListener struct {
	monitor  *monitor.Monitor
	handler  *admin.Handler
	listener net.Listener
	server   *http.Server
	done     chan struct{}
}

// openAdmin gives the listener descriptors of its own, which no caller of the others can take.
func (s *Server) openAdmin(address string, descriptors int64) error {
	if address == "" {
		return nil
	}
	listener, err := Listen(address)
	if err != nil {
		return fmt.Errorf("admin: %s", strings.Replace(err.Error(), "--listen", "admin.listen (in the demo, --admin)", 1))
	}
	a := &adminListener{monitor: monitor.New(s.store.State), listener: listener, done: make(chan struct{})}
	a.handler = admin.New(a.monitor, func() bool { return !s.draining.Load() }, s.log.Logger)
	a.monitor.WatchCallers(s.callers, func() int64 { return s.gateway.Malformed() + s.forwardAuth.Malformed() })
	a.server = &http.Server{
		Handler:        a.handler,
		MaxHeaderBytes: httpserver.MaxHeaderBytes,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   time.Minute,
		ConnState:      httpserver.TrackState,
		ErrorLog:       log.New(io.Discard, "", 0),
	}
	operators := admission.NewTable(descriptors, budget.New(budget.DefaultBytes), httpserver.StallTimeout)
	go func() {
		defer close(a.done)
		_ = a.server.Serve(httpserver.Listen(context.Background(), listener, operators))
	}()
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
		<-a.done
	}
}

func (a *adminListener) countReload(succeeded bool) {
	if a != nil {
		a.monitor.CountReload(succeeded)
	}
}
