package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/door/gateway"
	"github.com/noren/noren/internal/network/httpserver"
	"github.com/noren/noren/internal/rule/match"
)

// An openDoor is a front door with its port.
type openDoor struct {
	serve         func() error
	drain, cutOff func()
}

// listeners are the front doors' ports. One that is closed is nil.
type listeners struct{ gateway, forwardAuth *net.TCPListener }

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
	for _, listener := range []*net.TCPListener{l.gateway, l.forwardAuth} {
		if listener != nil {
			err = errors.Join(err, listener.Close())
		}
	}
	return err
}

// checkLoop refuses an upstream that is the gateway itself. Only the open port can
// tell, because --listen overrides the config.
func (l listeners) checkLoop(upstreams map[*match.Route]gateway.Upstream) error {
	if l.gateway == nil {
		return nil
	}
	own, _ := l.gateway.Addr().(*net.TCPAddr)
	for _, u := range upstreams {
		if u.IsAt(own) {
			return fmt.Errorf("the upstream %s is the gateway itself; name your API's port, or choose another with --listen", config.Origin(u.URL))
		}
	}
	return nil
}

// ForwardAuthURL returns where the decision endpoint listens, if there is one.
func (s *Server) ForwardAuthURL() string {
	if s.listeners.forwardAuth == nil {
		return ""
	}
	return "http://" + s.listeners.forwardAuth.Addr().String()
}

func (s *Server) openDoors() (doors []openDoor) {
	if g, port := s.gateway, s.listeners.gateway; port != nil {
		var certificate func() *tls.Certificate
		if s.started.Certificate != nil {
			certificate = func() *tls.Certificate { return s.config.Load().Certificate }
		}
		g.Open(port, certificate, s.started.FastLane)
		doors = append(doors, openDoor{g.Serve, g.Drain, g.CutOff})
	}
	if e, port := s.forwardAuth, s.listeners.forwardAuth; port != nil {
		serve := func() error { return e.Serve(httpserver.Listen(e.Running, port, s.callers)) }
		doors = append(doors, openDoor{serve, e.Drain, e.CutOff})
	}
	return doors
}

// drain closes all doors at once, and returns when their requests have finished
// or, at the end of grace, been cut off.
func (s *Server) drain(grace context.Context, doors []openDoor) {
	spare := context.AfterFunc(grace, func() {
		s.log.Warn("Cutting off the requests that are still in progress.")
		for _, open := range doors {
			open.cutOff()
		}
	})
	defer spare()
	var closing sync.WaitGroup
	for _, open := range doors {
		closing.Go(open.drain)
	}
	closing.Wait()
}
