package config

import (
	"slices"
	"strings"

	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

// SuitsForwardAuth reports whether all of the configuration can be enforced
// without seeing a body, or seeing or sending a successful response.
func (c *Config) SuitsForwardAuth() bool {
	for _, r := range c.Limits {
		if len(responseSettings(r))+len(bodySettings(r)) > 0 {
			return false
		}
	}
	return c.UsagePath == ""
}

// responseSettings names the rule's settings that depend on the response.
func responseSettings(r *rule.Rule) (names []string) {
	if r.Kind == rule.Bandwidth || r.Kind == rule.Concurrency {
		names = append(names, string(r.Kind))
	}
	if r.Cost.FromResponse() {
		names = append(names, "cost")
	}
	if len(r.CountIf) > 0 {
		names = append(names, "count_if")
	}
	return names
}

// bodySettings names the rule's settings that depend on the request's body.
func bodySettings(r *rule.Rule) (names []string) {
	if slices.ContainsFunc(r.Key, func(p key.Part) bool { return p.BodyPath() != "" }) {
		names = append(names, "key")
	}
	if len(r.Match.BodyPaths()) > 0 {
		names = append(names, "match")
	}
	if len(r.Except.BodyPaths()) > 0 {
		names = append(names, "except")
	}
	return names
}

// readForwardAuth must run after the rules and the other listeners are read,
// because it checks them.
func (rd *reader) readForwardAuth(v value) {
	if !v.present() || v.forMiddleware {
		return
	}
	rd.ForwardAuth.Listen = defaultForwardAuthListen
	s := v.settings(forwardAuthSettings)
	parseInto(&rd.ForwardAuth.Listen, s["listen"], ParseListen)
	listen := rd.ForwardAuth.Listen
	switch {
	case strings.HasSuffix(listen, ":0"):
		// Port 0 is any free port, so it collides with nothing.
	case listen == rd.Listen && rd.mentionsUpstream():
		v.failf("forward_auth listens where the gateway does; give it another port")
	case listen == rd.Admin.Listen:
		v.failf("forward_auth listens where admin does; give it another port")
	}

	for _, r := range rd.Limits {
		for _, setting := range rd.ruleSettings[r].given(responseSettings(r)...) {
			setting.failf("this %s needs the response, which forward_auth never sees; remove it, or run noren as the gateway without forward_auth", setting.label)
		}
		for _, setting := range rd.ruleSettings[r].given(bodySettings(r)...) {
			setting.failf("this %s needs the request's body, which forward_auth never sees; remove it, or run noren as the gateway without forward_auth", setting.label)
		}
	}
	if usage := rd.top["usage_path"]; usage.present() {
		usage.failf("usage_path cannot be served through forward_auth, where a 200 lets the request pass; remove it")
	}
	if !rd.mentionsUpstream() {
		for _, setting := range rd.top.given("listen", "tls", "upstream_timeout", "fast_lane", "proxy_protocol") {
			setting.failf("%s has no effect, because without an upstream the gateway stays closed; remove it", setting.label)
		}
	}
}
