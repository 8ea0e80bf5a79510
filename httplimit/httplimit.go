// Package httplimit is rate-limiting middleware for net/http. It decides as the
// noren gateway does, and answers with the same headers and refusals.
package httplimit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/door/middleware"
	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/internal/rule"
)

// Options are what all the rules of one middleware share. The zero value is safe.
type Options struct {
	// Store holds the counts. The default is a new memory store.
	Store noren.Store

	// TrustedProxies may name the caller, in ClientIPHeader or else in
	// X-Forwarded-For. Without any, the caller is the connection's peer.
	TrustedProxies []netip.Prefix
	ClientIPHeader string

	// Capacity, if set, sheds what the handlers cannot take. It needs no rules.
	Capacity *Capacity

	// CORSOrigins may read a refusal from a browser. "*" stands for all.
	CORSOrigins []string

	// Logger hears of trouble, such as a failing store. The default is slog's.
	Logger *slog.Logger

	// AccessLog, if set, gets the gateway's line of JSON for each request, in one
	// Write. It must be safe for concurrent use.
	AccessLog io.Writer

	// Now, if set, is the clock that limits are decided on.
	Now func() time.Time
}

// PerAddress returns middleware that allows each address rate requests in any
// span of length per. It panics if those are no valid limit.
func PerAddress(rate int64, per time.Duration) func(http.Handler) http.Handler {
	limit, err := New(Options{}, Rule{Limit: noren.Limit{Name: "per-ip", Rate: rate, Per: per}})
	if err != nil {
		panic(err)
	}
	return limit
}

// New returns middleware that passes a request only if all the rules allow it. A
// refused request spends nothing. All the handlers that it wraps share its counts.
func New(options Options, rules ...Rule) (func(http.Handler) http.Handler, error) {
	if len(rules) == 0 && options.Capacity == nil {
		return nil, errors.New("httplimit: give at least one rule")
	}
	if options.ClientIPHeader != "" && len(options.TrustedProxies) == 0 {
		return nil, errors.New("httplimit: ClientIPHeader has no effect without TrustedProxies")
	}
	spec := rule.Spec{Settings: options.settings()}
	for _, r := range rules {
		spec.Rules = append(spec.Rules, r.describe())
	}
	if options.Capacity != nil {
		spec.Capacities = []*rule.Capacity{options.Capacity.describe()}
	}
	set, err := rule.NewSet(spec)
	if err != nil {
		return nil, fmt.Errorf("httplimit: %w", err)
	}
	if options.Store == nil {
		options.Store = noren.NewMemoryStore(noren.MemoryOptions{})
	}
	limits := middleware.New(options.Logger)
	limits.Configure(engine.New(set, options.Store, engine.Options{Now: options.Now}), options.AccessLog)
	return limits.Wrap, nil
}

func (o Options) settings() rule.Settings {
	settings := rule.DefaultSettings()
	settings.Proxies.Trusted = slices.Clone(o.TrustedProxies)
	if o.ClientIPHeader != "" {
		settings.Proxies.Header = http.CanonicalHeaderKey(o.ClientIPHeader)
	}
	for _, origin := range o.CORSOrigins {
		settings.CORSOrigins = append(settings.CORSOrigins, strings.ToLower(origin))
	}
	return settings
}

// ReportCost says what the request with this context has cost, for the rules
// with Reported set, and for a policy's limits that take their cost from the
// response. Call it once, before the handler returns. If that is before the
// response begins, its headers show the result.
func ReportCost(ctx context.Context, cost int64) { middleware.ReportCost(ctx, cost) }
