package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/noren/noren/internal/config"
)

// A frontDoor takes requests to the engine.
type frontDoor interface {
	NewServer() *http.Server
	CutOff()
	Wait()
}

// An openDoor is a front door that is being served.
type openDoor struct {
	frontDoor
	server *http.Server
	serve  func(*http.Server) error
}

// listeners are the front doors' ports. One that is closed is nil.
type listeners struct{ gateway, forwardAuth net.Listener }

func openListeners(c *config.Config) (l listeners, err error) {
	if c.HasGateway() || c.ForwardAuth.Listen == "" {
		if l.gateway, err = Listen(c.Listen); err != nil {
			return l, err
		}
	}
	if c.ForwardAuth.Listen != "" {
		if l.forwardAuth, err = Listen(c.ForwardAuth.Listen); err != nil {
			err = fmt.Errorf("forward_auth: %s", strings.Replace(err.Error(), "--listen", "forward_auth.listen", 1))
			return l, errors.Join(err, l.close())
		}
	}
	return l, nil
}

func (l listeners) close() (err error) {
	for _, listener := range []net.Listener{l.gateway, l.forwardAuth} {
		if listener != nil {
			err = errors.Join(err, listener.Close())
		}
	}
	return err
}

// ForwardAuthURL returns where the decision endpoint listens, if there is one.
func (s *Server) ForwardAuthURL() string {
	if s.listeners.forwardAuth == nil {
		return ""
	}
	return "http://" + s.listeners.forwardAuth.Addr().String()
}

func (s *Server) openDoors() (doors []openDoor) {
	if s.listeners.gateway != nil {
		doors = append(doors, openDoor{s.gateway, s.gateway.NewServer(), s.serveGateway})
	}
	if listener := s.listeners.forwardAuth; listener != nil {
		doors = append(doors, openDoor{s.forwardAuth, s.forwardAuth.NewServer(), func(server *http.Server) error { return server.Serve(listener) }})
	}
	return doors
}

// drain closes all doors at once, and returns when their requests have finished
// or been cut off.
func (s *Server) drain(doors []openDoor) {
	s.draining.Store(true)
	timeout := s.config.Load().ShutdownTimeout
	s.log.Info("Stopping: requests in progress have " + timeout.String() + " to finish.")
	deadline := time.AfterFunc(timeout, func() {
		s.log.Warn("Cutting off the requests that are still in progress.")
		for _, door := range doors {
			door.CutOff()
			_ = door.server.Close()
		}
	})
	defer deadline.Stop()
	var closing sync.WaitGroup
	for _, door := range doors {
		closing.Go(func() {
			_ = door.server.Shutdown(context.Background())
			door.Wait()
		})
	}
	closing.Wait()
}
