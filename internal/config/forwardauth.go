package config

import (
	"slices"
	"strings"

	"github.com/noren/noren/internal/rule"
)

// HasGateway reports whether there is anywhere to send requests. If not, the
// gateway's listener stays closed.
func (c *Config) HasGateway() bool { return c.Upstream != nil || len(c.Routes) > 0 }

// SuitsForwardAuth reports whether all of the configuration can be enforced
// without seeing or sending a successful response.
func (c *Config) SuitsForwardAuth() bool {
	return c.UsagePath == "" && !slices.ContainsFunc(c.Limits, func(l *rule.Rule) bool { return len(responseSettings(l)) > 0 })
}

// responseSettings names the limit's settings that depend on the response.
func responseSettings(l *rule.Rule) (names []string) {
	if l.Kind == rule.Bandwidth || l.Kind == rule.Concurrency {
		names = append(names, string(l.Kind))
	}
	if l.Cost.FromResponse() {
		names = append(names, "cost")
	}
	if len(l.CountIf) > 0 {
		names = append(names, "count_if")
	}
	return names
}

// readForwardAuth comes after the limits and the other listeners.
func (r *reader) readForwardAuth(v value) {
	if !v.present() || v.forMiddleware {
		return
	}
	r.ForwardAuth.Listen = defaultForwardAuthListen
	set(&r.ForwardAuth.Listen, v.settings("listen")["listen"], ParseListen)
	switch listen := r.ForwardAuth.Listen; {
	case strings.HasSuffix(listen, ":0"):
	case listen == r.Listen && r.namesUpstream():
		v.failf("forward_auth listens where the gateway does; give it another port")
	case listen == r.Admin.Listen:
		v.failf("forward_auth listens where admin does; give it another port")
	}

	for _, limit := range r.Limits {
		for _, setting := range r.limitSettings[limit].given(responseSettings(limit)...) {
			setting.failf("this %s needs the response, which forward_auth never sees; remove it, or run noren as the gateway without forward_auth", setting.label)
		}
	}
	if usage := r.top["usage_path"]; usage.present() {
		usage.failf("usage_path cannot be served through forward_auth, where a 200 lets the request pass; remove it")
	}
	if !r.namesUpstream() {
		for _, idle := range r.top.given("listen", "tls", "upstream_timeout", "fast_lane") {
			idle.failf("%s has no effect, because without an upstream the gateway stays closed; remove it", idle.label)
		}
	}
}

// namesUpstream is [Config.HasGateway] for a file that may have mistakes.
func (r *reader) namesUpstream() bool {
	return r.top["upstream"].present() || len(r.top["routes"].items()) > 0
}
