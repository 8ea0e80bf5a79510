package server

import (
	"cmp"
	"errors"
	"reflect"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/door/gateway"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/observe/admin"
	"github.com/noren/noren/internal/rule/match"
)

// Reload loads the configuration again and reopens the access log. Counters and
// connections are kept. If anything is wrong, the running configuration stays.
func (s *Server) Reload() {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	c, err := s.loadAndApply()
	s.admin.noteReload(err)
	if err == nil {
		s.log.Info("Reloaded the config: " + describeRules(c) + ".")
		return
	}
	s.log.Error("Not reloaded: the running config stays.")
	// The access log may have been rotated, and must not wait for a valid config.
	_ = s.openAccessLog(s.config.Load().AccessLog)
}

// loadAndApply logs the problems of a configuration that it cannot use.
func (s *Server) loadAndApply() (*config.Config, error) {
	c, err := s.options.Load()
	if invalid, ok := errors.AsType[*config.Invalid](err); ok {
		s.watched.Store(&invalid.Files)
		for _, problem := range invalid.Problems {
			s.log.Error(problem.String())
		}
	}
	if err != nil {
		return nil, err
	}
	s.watched.Store(&c.Files)
	if err := s.replaceConfig(c); err != nil {
		s.log.Error(err.Error())
		return nil, err
	}
	return c, nil
}

func (s *Server) replaceConfig(c *config.Config) error {
	if err := s.checkListenersCanServe(c); err != nil {
		return err
	}
	needRestart := s.changesThatNeedRestart(c)
	for _, setting := range needRestart {
		s.log.Warn("The change to " + setting + " takes effect at the next restart.")
	}
	s.keepRunningSettings(c)
	return s.apply(c, needRestart)
}

// checkListenersCanServe refuses a configuration that a listener, which stays open until
// the next restart, could not serve.
func (s *Server) checkListenersCanServe(c *config.Config) error {
	switch {
	case s.initial.HasGateway() && !c.HasGateway():
		return errors.New("the gateway is open and would have nowhere to send requests; closing it needs a restart")
	case s.listeners.forwardAuth != nil && !c.SuitsForwardAuth():
		return errors.New("forward_auth is open and cannot serve usage_path or a limit that needs the response; closing it needs a restart")
	default:
		return nil
	}
}

// changesThatNeedRestart names the settings that c changes, but a reload cannot.
func (s *Server) changesThatNeedRestart(c *config.Config) (settings []string) {
	if c.Listen != s.initial.Listen {
		settings = append(settings, "listen")
	}
	if c.Admin.Listen != s.initial.Admin.Listen {
		settings = append(settings, "admin.listen")
	}
	if c.ForwardAuth != s.initial.ForwardAuth {
		settings = append(settings, "forward_auth.listen")
	}
	if c.HasGateway() && s.listeners.gateway == nil {
		settings = append(settings, "upstream")
	}
	if c.FastLane != s.initial.FastLane {
		settings = append(settings, "fast_lane")
	}
	if !reflect.DeepEqual(c.Store, s.initial.Store) {
		settings = append(settings, "store")
	}
	hadTLS := s.initial.Certificate != nil
	hasTLS := c.Certificate != nil
	if hasTLS != hadTLS {
		settings = append(settings, "tls")
	}
	return settings
}

// keepRunningSettings copies into c what describes the open store, and what the open
// listeners still need: the admin token and the certificate.
func (s *Server) keepRunningSettings(c *config.Config) {
	running := s.config.Load()
	c.Store = running.Store
	if c.Admin.Listen != s.initial.Admin.Listen {
		c.Admin = running.Admin
	}
	if c.Certificate == nil {
		c.Certificate = running.Certificate
	}
}

// apply makes c the running configuration. All that can fail comes first, so an
// error leaves the server as it was. needRestart names the settings that stay as they were.
func (s *Server) apply(c *config.Config, needRestart []string) error {
	upstreams := upstreamsOf(c)
	if err := s.listeners.checkLoop(upstreams); err != nil {
		return err
	}
	sources := s.sources.For(c, s.log.WarnError)
	rules, err := c.Rules(sources)
	if err != nil {
		return err
	}
	if err := s.openAccessLog(c.AccessLog); err != nil {
		return err
	}
	store := noren.Store(s.store)
	if s.admin != nil {
		store = s.admin.monitor.InstrumentStore(store)
	}
	s.limiters = door.LimitersFor(rules, s.limiters)
	settings := gateway.Settings{
		Door:        door.Settings{Engine: engine.New(rules, store, s.jobs.EngineOptions()), Limiters: s.limiters},
		Upstreams:   upstreams,
		UpstreamCAs: c.UpstreamCAs,
	}
	s.jobs.Configure(c, settings.Door.Engine)
	if a := s.admin; a != nil {
		observer := a.monitor.Watch(rules)
		observer.WatchCapacity(s.limiters)
		settings.Door.Observer = observer
		settings.Traffic = a.monitor
		a.handler.Configure(admin.Settings{Config: c, Engine: settings.Door.Engine, Observer: observer, NeedRestart: needRestart})
	}
	if c.AccessLog != config.LogOff {
		settings.Door.AccessLog = s.accessLog
	}
	s.sources = sources
	s.callers.Configure(rules.Proxies, rules.IPv6Prefix)
	s.config.Store(c)
	s.gateway.Configure(settings)
	settings.Door.Limiters = nil // the requests that another proxy asks about go to its backend
	s.forwardAuth.Configure(settings.Door)
	return nil
}

// upstreamsOf returns each route's upstream. The key nil is for requests with no route.
func upstreamsOf(c *config.Config) map[*match.Route]gateway.Upstream {
	upstreams := map[*match.Route]gateway.Upstream{}
	if c.Upstream != nil {
		upstreams[nil] = gateway.Upstream{URLs: c.Upstream, Timeout: c.UpstreamTimeout}
	}
	for _, route := range c.Routes {
		upstreams[&route.Route] = gateway.Upstream{
			URLs:        route.Upstream,
			Timeout:     cmp.Or(route.UpstreamTimeout, c.UpstreamTimeout),
			StripPrefix: route.StripPrefix,
			SetHeaders:  route.SetHeaders,
		}
	}
	return upstreams
}
