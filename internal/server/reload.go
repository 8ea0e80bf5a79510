package server

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/door/gateway"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/observe/admin"
	"github.com/noren/noren/internal/rule/match"
)

// Reload loads the configuration again and reopens the access log. Counters and
// connections stay. If anything is wrong, so does the running configuration.
func (s *Server) Reload() {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	c, err := s.options.Load()
	if invalid, ok := errors.AsType[*config.Invalid](err); ok {
		s.watched.Store(&invalid.Files)
		for _, problem := range invalid.Problems {
			s.log.Error(problem.String())
		}
	} else if err == nil {
		s.watched.Store(&c.Files)
		if err = s.checkOpenDoors(c); err == nil {
			s.keepRestartSettings(c)
			err = s.apply(c)
		}
		if err == nil {
			s.admin.countReload(true)
			s.log.Info("Reloaded the config: " + summary(c) + ".")
			return
		}
		s.log.Error(err.Error())
	}
	s.admin.countReload(false)
	s.log.Error("Not reloaded: the running config stays.")
	_ = s.openAccessLog(s.config.Load().AccessLog) // a rotated log must not wait for the mend
}

// checkOpenDoors refuses a configuration that a listener, which stays open until
// the next restart, could not serve.
func (s *Server) checkOpenDoors(c *config.Config) error {
	switch {
	case s.started.HasGateway() && !c.HasGateway():
		return errors.New("the gateway is open and would have nowhere to send requests; closing it needs a restart")
	case s.listeners.forwardAuth != nil && !c.SuitsForwardAuth():
		return errors.New("forward_auth is open and cannot serve usage_path or a limit that needs the response; closing it needs a restart")
	default:
		return nil
	}
}

func (s *Server) keepRestartSettings(c *config.Config) {
	for setting, changed := range map[string]bool{
		"listen":              c.Listen != s.started.Listen,
		"admin.listen":        c.Admin.Listen != s.started.Admin.Listen,
		"forward_auth.listen": c.ForwardAuth != s.started.ForwardAuth,
		"upstream":            c.HasGateway() && s.listeners.gateway == nil,
		"fast_lane":           c.FastLane != s.started.FastLane,
		"store":               !reflect.DeepEqual(c.Store, s.started.Store),
		"tls":                 (c.Certificate == nil) != (s.started.Certificate == nil),
	} {
		if changed {
			s.log.Warn("The change to " + setting + " takes effect at the next restart.")
		}
	}
	if c.Admin.Listen != s.started.Admin.Listen {
		c.Admin = s.config.Load().Admin // the open listener keeps its token
	}
	if c.Certificate == nil {
		c.Certificate = s.config.Load().Certificate
	}
}

func (s *Server) apply(c *config.Config) error {
	upstreams := upstreamsOf(c)
	if err := s.listeners.checkLoop(upstreams); err != nil {
		return err
	}
	sources := s.sources.For(c, s.log.Failure)
	rules, err := c.Rules(sources)
	if err != nil {
		return err
	}
	if err := s.openAccessLog(c.AccessLog); err != nil {
		return err
	}
	store := noren.Store(s.store)
	if s.admin != nil {
		store = s.admin.monitor.Timed(store)
	}
	settings := gateway.Settings{
		Door:            door.Settings{Engine: engine.New(rules, store, engine.Options{Now: s.options.Now})},
		Upstreams:       upstreams,
		UpstreamCAs:     c.UpstreamCAs,
		UpstreamTimeout: c.UpstreamTimeout,
	}
	if a := s.admin; a != nil {
		observer := a.monitor.Watch(rules)
		settings.Door.Observer, settings.Traffic = observer, a.monitor
		a.handler.Configure(admin.Settings{Config: c, Engine: settings.Door.Engine, Observer: observer})
	}
	if c.AccessLog != config.LogOff {
		settings.Door.AccessLog = s.accessLog
	}
	s.sources = sources
	s.callers.Configure(rules.Proxies, rules.IPv6Prefix)
	s.config.Store(c)
	s.gateway.Configure(settings)
	s.forwardAuth.Configure(settings.Door)
	return nil
}

func upstreamsOf(c *config.Config) map[*match.Route]gateway.Upstream {
	upstreams := map[*match.Route]gateway.Upstream{}
	if c.Upstream != nil {
		upstreams[nil] = gateway.Upstream{URL: c.Upstream}
	}
	for _, route := range c.Routes {
		upstreams[&route.Route] = gateway.Upstream{URL: route.Upstream, StripPrefix: route.StripPrefix, SetHeaders: route.SetHeaders}
	}
	return upstreams
}

const watchInterval = 200 * time.Millisecond

// watch reloads once a file has changed and then held still, so that one being
// written is not read halfway.
//
// It polls. That sees renames, swapped links, bind mounts and network drives
// alike, whereas a watch on the folder would miss some of them and would wake
// for every write to a log or state file beside the config.
func (s *Server) watch(ctx context.Context) {
	var before []config.File
	every(ctx, watchInterval, func() {
		loaded := *s.watched.Load()
		now := make([]config.File, len(loaded))
		for i, file := range loaded {
			now[i] = config.Stat(file.Path)
		}
		if !slices.EqualFunc(now, loaded, config.File.Same) && slices.EqualFunc(now, before, config.File.Same) {
			s.Reload()
		}
		before = now
	})
}

func every(ctx context.Context, interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			work()
		}
	}
}
