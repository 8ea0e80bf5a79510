package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/door/gateway"
	"github.com/noren/noren/internal/rule/match"
	"github.com/noren/noren/internal/upstream"
)

// Listen opens a port, or says in a sentence why it cannot.
func Listen(address string) (*net.TCPListener, error) { return listen(address, "--listen") }

// listen is [Listen] for a port that the user changes with the given flag or setting.
func listen(address, setting string) (*net.TCPListener, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	switch {
	case err == nil:
		tcp, _ := listener.(*net.TCPListener)
		return tcp, nil
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("cannot listen on %s: the port is in use; stop what uses it, or choose another with %s", address, setting)
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("cannot listen on %s: permission denied; choose a port above 1023 with %s", address, setting)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, fmt.Errorf("cannot listen on %s: this machine has no such address", address)
	default:
		return nil, fmt.Errorf("cannot listen on %s: %w", address, errors.Unwrap(err))
	}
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
		if l.forwardAuth, err = listen(c.ForwardAuth.Listen, "forward_auth.listen"); err != nil {
			err = fmt.Errorf("forward_auth: %w", err)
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
		if itself := u.URLAt(own); itself != nil {
			return fmt.Errorf("the upstream %s is the gateway itself; name your API's port, or choose another with --listen", upstream.Origin(itself))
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

// URL returns where the gateway listens, if it does.
func (s *Server) URL() string {
	if s.listeners.gateway == nil {
		return ""
	}
	if s.initial.Certificate != nil {
		return "https://" + s.listeners.gateway.Addr().String()
	}
	return "http://" + s.listeners.gateway.Addr().String()
}
