package server

import (
	"context"
	"crypto/tls"
	"sync"

	"github.com/noren/noren/internal/network/httpserver"
)

// A frontDoor is the gateway or the decision endpoint, bound to its port.
type frontDoor struct {
	serve  func() error
	drain  func() // waits for the requests in progress
	cutOff func() // ends them at once
}

func (s *Server) openDoors() (doors []frontDoor) {
	if s.listeners.gateway != nil {
		doors = append(doors, s.openGateway())
	}
	if s.listeners.forwardAuth != nil {
		doors = append(doors, s.openForwardAuth())
	}
	return doors
}

func (s *Server) openGateway() frontDoor {
	var certificate func() *tls.Certificate
	if s.initial.Certificate != nil {
		certificate = func() *tls.Certificate { return s.config.Load().Certificate }
	}
	s.gateway.Open(s.listeners.gateway, certificate, s.initial.FastLane)
	return frontDoor{serve: s.gateway.Serve, drain: s.gateway.Drain, cutOff: s.gateway.CutOff}
}

func (s *Server) openForwardAuth() frontDoor {
	endpoint := s.forwardAuth
	serve := func() error {
		listener := httpserver.Listen(endpoint.Running, s.listeners.forwardAuth, s.callers)
		return endpoint.Serve(listener)
	}
	return frontDoor{serve: serve, drain: endpoint.Drain, cutOff: endpoint.CutOff}
}

// drain closes all doors at once, and returns when their requests have finished
// or, at the end of grace, been cut off.
func (s *Server) drain(grace context.Context, doors []frontDoor) {
	cancelCutOff := context.AfterFunc(grace, func() {
		s.log.Warn("Cutting off the requests that are still in progress.")
		for _, d := range doors {
			d.cutOff()
		}
	})
	defer cancelCutOff()
	var closing sync.WaitGroup
	for _, d := range doors {
		closing.Go(d.drain)
	}
	closing.Wait()
}
