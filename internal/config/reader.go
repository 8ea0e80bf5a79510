package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/rule"
)

// A reader fills a Config from YAML.
type reader struct {
	*Config
	isFile bool     // and so has a state file beside it, by default
	top    settings // those at the top level of the file

	// What other settings may refer to, known before any of them is read.
	routeNames, clientNames []string
	isClient                map[string]bool

	// What the checks across settings need once all are read.
	ruleSettings  map[*rule.Rule]settings
	routeSettings map[*Route]settings
	planUses      *planUses
}

// read reads every setting. The order matters: each comes after those that it
// may refer to.
func (rd *reader) read(top value) {
	s := top.settings(topSettings)
	rd.top = s
	if top.node.Kind != yaml.MappingNode {
		return
	}

	parseInto(&rd.Listen, s["listen"], ParseListen)
	rd.Upstream = readUpstream(s["upstream"])
	parseInto(&rd.UpstreamTimeout, s["upstream_timeout"], ParseDuration)
	parseInto(&rd.ShutdownTimeout, s["shutdown_timeout"], ParseDuration)
	parseInto(&rd.IPv6Prefix, s["ipv6_prefix"], intBetween(1, 128))
	if v := s["api_key"]; v.present() {
		rd.APIKey = nonEmptyListOf(v.asSecret(), parseKeyLocation)
	}
	parseInto(&rd.MaxBodyBytes, s["max_body"], parseMaxBody)
	parseInto(&rd.DryRun, s["dry_run"], parseBool)
	parseInto(&rd.FastLane, s["fast_lane"], parseBool)
	parseInto(&rd.Proxies.Header, s["client_ip_header"], parseHeaderName)
	parseInto(&rd.Proxies.ProxyProtocol, s["proxy_protocol"], parseBool)
	rd.Proxies.Trusted = listOf(s["trusted_proxies"], ParseNetwork)
	rd.CORSOrigins = listOf(s["cors_origins"], parseOrigin)
	rd.readTLS(s["tls"])
	rd.readStore(s["store"])
	rd.readAdmin(s["admin"])
	rd.readDialects(s["headers"])
	rd.readAccessLog(s["access_log"])

	parseInto(&rd.UsagePath, s["usage_path"], parseFixedPath)
	rd.readLookup(s["client_lookup"])
	rd.readJWT(s["jwt"])

	clients := rd.findClients(s["clients"])
	rd.readRoutes(s["routes"])
	rd.readUpstreamCAs(s["upstream_ca"])
	rd.readModels(s["models"])
	rd.readRules(s["limits"])
	rd.readCapacities(s["capacity"], top.forMiddleware)
	rd.readClients(clients)
	rd.checkPlans()
	rd.checkCounters()
	rd.checkAnonymousAccess(top.forMiddleware)
	rd.readNotify(s["notify"])
	rd.readForwardAuth(s["forward_auth"])
	rd.checkTopLevel(top)
}

// checkTopLevel reports the top-level settings that are missing or have no effect.
func (rd *reader) checkTopLevel(top value) {
	s := rd.top
	if !top.forMiddleware && !rd.mentionsUpstream() && !s["forward_auth"].present() {
		top.report(top.file, 1, "there is nowhere to send requests; add upstream: http://HOST:PORT")
	}
	if !s["limits"].present() && !s["capacity"].present() && len(rd.Capacities) == 0 {
		top.report(top.file, 1, "there are no limits; add some under limits:, or write limits: [] to run without")
	}
	if v := s["client_ip_header"]; v.present() && len(s["trusted_proxies"].items()) == 0 {
		v.failf("client_ip_header has no effect until trusted_proxies lists the proxies that set it")
	}
	if rd.Proxies.ProxyProtocol && len(s["trusted_proxies"].items()) == 0 {
		s["proxy_protocol"].failf("proxy_protocol needs trusted_proxies, since the header is read only from those; list your load balancers there")
	}
	if v := s["api_key"]; v.present() && !rd.hasAPIKeys() {
		v.failf("api_key has no effect without clients or client_lookup; to count by any value of a header, use key: header:NAME")
	}
	if v := s["models"]; v.present() && !slices.ContainsFunc(rd.Limits, func(r *rule.Rule) bool { return r.Cost.Tokens }) {
		v.failf("models has no effect without a limit that has cost: tokens")
	}
	if v := s["max_body"]; v.present() && !slices.ContainsFunc(rd.Limits, readsBody) {
		v.failf("max_body has no effect, because no limit reads a request's body; remove it")
	}
}

var dialects = map[string]header.Dialect{
	string(header.XRateLimit): header.XRateLimit,
	string(header.Draft6):     header.Draft6,
	string(header.Draft8):     header.Draft8,
	string(header.Draft12):    header.Draft12,
}

func (rd *reader) readDialects(v value) {
	if !v.present() {
		return
	}
	rd.Dialects = listOf(v, oneOf(dialects))
	var xRateLimits, drafts int
	for _, dialect := range rd.Dialects {
		if dialect == header.XRateLimit {
			xRateLimits++
		} else {
			drafts++
		}
	}
	if drafts > 1 || xRateLimits > 1 {
		v.failf("headers: the drafts use the same field names, so list x-ratelimit and at most one draft")
	}
}

func (rd *reader) readAccessLog(v value) {
	if !parseInto(&rd.AccessLog, v, parseText) {
		return
	}
	switch strings.ToLower(rd.AccessLog) {
	case LogToStdout, "/dev/stdout", "-", "on", "true":
		rd.AccessLog = LogToStdout
	case LogOff, "false", "no", "none":
		rd.AccessLog = LogOff
	case "stderr", "":
		v.reject("write stdout, off or the path of a file")
	default:
		rd.AccessLog, _ = v.path()
	}
}

// mentionsUpstream is [Config.HasGateway] for a file that may have mistakes.
func (rd *reader) mentionsUpstream() bool {
	return rd.top["upstream"].present() || len(rd.top["routes"].items()) > 0
}
