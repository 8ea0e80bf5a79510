// Package policy applies a noren.yaml inside a Go server, as middleware.
//
// The settings of a proxy have no effect here: listen, tls, proxy_protocol, the
// upstreams and their timeouts, what a route does to a request, admin,
// forward_auth and access_log.
package policy

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"sync"
	"time"

	"github.com/noren/noren/internal/background"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/door/middleware"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/storage"
)

// Options may all be left out.
type Options struct {
	// Logger hears of trouble, such as a failing store. The default is slog's.
	Logger *slog.Logger

	// AccessLog, if set, gets the gateway's line of JSON for each request, in one
	// Write. It must be safe for concurrent use.
	AccessLog io.Writer

	// Now, if set, is the clock that limits are decided on.
	Now func() time.Time
}

// A Policy is the limits of one config file, and their counts.
type Policy struct {
	path          string
	middleware    *middleware.Middleware
	store         storage.Store
	jobs          *background.Jobs
	storeSettings config.Store // only a restart changes them
	options       Options

	mu      sync.Mutex
	sources config.Sources
	grace   time.Duration // the config's shutdown_timeout
}

// Load reads the config at path and opens its store. The error of an invalid
// config lists every problem with its line.
func Load(path string, options Options) (*Policy, error) {
	c, err := config.LoadForMiddleware(path)
	if err != nil {
		return nil, err
	}
	p := &Policy{path: path, storeSettings: c.Store, options: options, middleware: middleware.New(options.Logger)}
	p.middleware.NamesCallers = true
	p.middleware.AssignRequestIDs()
	if p.store, err = storage.Open(c.Store, p.middleware.Log()); err != nil {
		return nil, err
	}
	p.jobs = background.New(p.store, options.Now, p.middleware.Log())
	if err := p.apply(c); err != nil {
		_ = p.store.Shutdown(context.Background())
		return nil, err
	}
	return p, nil
}

// Middleware returns next behind the policy's limits. The handler finds the caller in
// X-Noren-Client, X-Noren-User and X-Noren-Plan, and the request's id in X-Request-Id.
func (p *Policy) Middleware(next http.Handler) http.Handler { return p.middleware.Wrap(next) }

// Reload reads the config again, and keeps the counts. After an error, the
// running config stays.
func (p *Policy) Reload() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	c, err := config.LoadForMiddleware(p.path)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(c.Store, p.storeSettings) {
		p.middleware.Log().Warn("The change to store takes effect at the next restart.")
	}
	if err := p.apply(c); err != nil {
		return err
	}
	p.middleware.Log().Info("Reloaded the config.")
	return nil
}

func (p *Policy) apply(c *config.Config) error {
	sources := p.sources.For(c, p.middleware.Log().WarnError)
	rules, err := c.Rules(sources)
	if err != nil {
		return err
	}
	p.sources = sources
	p.grace = c.ShutdownTimeout
	e := engine.New(rules, p.store, p.jobs.EngineOptions())
	p.jobs.Configure(c, e)
	p.middleware.Configure(e, p.options.AccessLog)
	return nil
}

// Close saves the counts and closes the store. Call it once the server has stopped.
// With quota charges that a Redis outage has held up, it waits up to shutdown_timeout.
func (p *Policy) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sources.Close()
	p.jobs.Stop()
	grace, cancel := context.WithTimeout(context.Background(), p.grace)
	defer cancel()
	return p.store.Shutdown(grace)
}
