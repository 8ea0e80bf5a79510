package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/header"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

// Load reads the configuration at path. Its error is an [*Invalid].
func Load(path string) (*Config, error) { return new(loader).loadFile(path) }

// LoadForMiddleware is [Load] for a program that is its own upstream.
func LoadForMiddleware(path string) (*Config, error) {
	return (&loader{forMiddleware: true}).loadFile(path)
}

func (l *loader) loadFile(path string) (*Config, error) {
	content, err := l.readFile(path)
	if err != nil {
		l.report(path, 0, "cannot read the config: "+err.Error())
		return nil, &l.Invalid
	}
	return l.load(path, content, strings.TrimSuffix(path, filepath.Ext(path))+".db")
}

// Parse is [Load] for content that is not in a file, and so has no state file
// beside it.
func Parse(name string, content []byte) (*Config, error) {
	return new(loader).load(name, content, "")
}

func (l *loader) load(path string, content []byte, stateFile string) (*Config, error) {
	l.faulted = map[*yaml.Node]bool{}
	r := &reader{Config: defaults(), planUses: newPlanUses()}
	r.Store.Path = stateFile
	if top, ok := l.parse(path, content, "the config"); ok {
		r.read(top)
	}
	if len(l.Problems) > 0 {
		slices.SortStableFunc(l.Problems, func(a, b Problem) int {
			return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
		})
		return nil, &l.Invalid
	}
	r.Files = l.Files
	return r.Config, nil
}

// PerAddress returns the configuration of one limit for each address, from the
// texts of the flags --upstream and --rate.
func PerAddress(upstream, rateText string) (*Config, error) {
	c := defaults()
	var err error
	if c.Upstream, err = ParseUpstream(upstream); err != nil {
		return nil, fmt.Errorf("--upstream: %w", err)
	}
	rate, err := parseRate(rateText)
	if err != nil {
		return nil, fmt.Errorf("--rate %q: %w", rateText, err)
	}
	limit := rule.New("per-ip")
	limit.Limit = &noren.Limit{Rate: rate.amount, Per: rate.per}
	c.Limits = []*rule.Rule{limit}
	return c, nil
}

// A reader fills a Config from YAML.
type reader struct {
	*Config
	top settings

	// What other settings may refer to, known before any of them is read.
	routeNames, clientNames []string
	isClient                map[string]bool

	limitSettings map[*rule.Rule]settings
	planUses      *planUses
}

func (r *reader) read(top value) {
	s := top.settings("listen", "tls", "upstream", "upstream_ca", "upstream_timeout", "shutdown_timeout", "routes",
		"trusted_proxies", "client_ip_header", "ipv6_prefix", "api_key", "clients", "client_lookup", "jwt", "usage_path", "admin",
		"limits", "dry_run", "store", "headers", "cors_origins", "access_log", "forward_auth", "fast_lane")
	r.top = s
	if top.node.Kind != yaml.MappingNode {
		return
	}

	set(&r.Listen, s["listen"], ParseListen)
	set(&r.Upstream, s["upstream"].hidden(), ParseUpstream)
	set(&r.UpstreamTimeout, s["upstream_timeout"], ParseDuration)
	set(&r.ShutdownTimeout, s["shutdown_timeout"], ParseDuration)
	set(&r.IPv6Prefix, s["ipv6_prefix"], between(1, 128))
	set(&r.APIKey, s["api_key"].hidden(), parseKeyPlace)
	set(&r.DryRun, s["dry_run"], parseBool)
	set(&r.FastLane, s["fast_lane"], parseBool)
	set(&r.Proxies.Header, s["client_ip_header"], parseHeaderName)
	r.Proxies.Trusted = listOf(s["trusted_proxies"], parseNetwork)
	r.CORSOrigins = listOf(s["cors_origins"], parseOrigin)
	r.readTLS(s["tls"])
	r.readStore(s["store"])
	r.readAdmin(s["admin"])
	r.readDialects(s["headers"])
	r.readAccessLog(s["access_log"])

	set(&r.UsagePath, s["usage_path"], parseFixedPath)
	r.readLookup(s["client_lookup"])
	r.readJWT(s["jwt"])

	clients := r.findClients(s["clients"])
	r.readRoutes(s["routes"])
	r.readUpstreamCAs(s["upstream_ca"])
	r.readLimits(s["limits"])
	r.readClients(clients)
	r.checkPlans()
	r.checkCounters()
	r.readForwardAuth(s["forward_auth"])

	if !top.forMiddleware && !r.namesUpstream() && !s["forward_auth"].present() {
		top.report(top.file, 1, "there is nowhere to send requests; add upstream: http://HOST:PORT")
	}
	if !s["limits"].present() {
		top.report(top.file, 1, "there are no limits; add some under limits:, or write limits: [] to run without")
	}
	if v := s["client_ip_header"]; v.present() && len(s["trusted_proxies"].items()) == 0 {
		v.failf("client_ip_header has no effect until trusted_proxies lists the proxies that set it")
	}
	if v := s["api_key"]; v.present() && !r.knowsKeys() {
		v.failf("api_key has no effect without clients or client_lookup; to count by any value of a header, use key: header:NAME")
	}
}

func (r *reader) readTLS(v value) {
	if !v.present() {
		return
	}
	s := v.hidden().settings("cert", "key")
	if !s["cert"].present() || !s["key"].present() {
		v.failf("tls needs both cert: FILE and key: FILE")
		return
	}
	chain, chainRead := s["cert"].content()
	private, privateRead := s["key"].content()
	if !chainRead || !privateRead {
		return
	}
	certificate, err := tls.X509KeyPair(chain, private)
	if err != nil {
		v.failf("%v; cert and key must be the PEM files of one pair", err)
	}
	r.Certificate = &certificate
}

func (r *reader) readUpstreamCAs(v value) {
	if !v.present() {
		return
	}
	secure := r.Upstream != nil && r.Upstream.Scheme == "https" ||
		slices.ContainsFunc(r.Routes, func(route *Route) bool { return route.Upstream != nil && route.Upstream.Scheme == "https" })
	if !secure {
		v.failf("upstream_ca has no effect without an https upstream")
	}
	var err error
	if r.UpstreamCAs, err = x509.SystemCertPool(); err != nil {
		r.UpstreamCAs = x509.NewCertPool()
	}
	if content, ok := v.content(); ok && !r.UpstreamCAs.AppendCertsFromPEM(content) {
		v.reject("the file holds no PEM certificate")
	}
}

func (r *reader) readAdmin(v value) {
	if !v.present() {
		return
	}
	s := v.settings("listen", "token")
	r.Admin.Listen = DefaultAdminListen
	set(&r.Admin.Listen, s["listen"], ParseListen)
	if set(&r.Admin.Token, s["token"].hidden(), parseHeaderValue) && r.Admin.Token == "" {
		s["token"].failf("token cannot be empty")
	}
	if !request.IsLoopback(r.Admin.Listen) && !s["token"].present() {
		v.failf(`admin can reset any limit, so off loopback it needs a token; add token: "${NOREN_ADMIN_TOKEN}"`)
	}
	if r.Admin.Listen == r.Listen && r.namesUpstream() && !strings.HasSuffix(r.Listen, ":0") {
		v.failf("admin listens where the gateway does; give it another port")
	}
}

func (r *reader) readDialects(v value) {
	if !v.present() {
		return
	}
	choices := map[string]header.Dialect{}
	for _, dialect := range []header.Dialect{header.XRateLimit, header.Draft6, header.Draft8, header.Draft12} {
		choices[string(dialect)] = dialect
	}
	r.Dialects = listOf(v, oneOf(choices))
	drafts := slices.DeleteFunc(slices.Clone(r.Dialects), func(d header.Dialect) bool { return d == header.XRateLimit })
	if len(drafts) > 1 || len(r.Dialects)-len(drafts) > 1 {
		v.failf("headers: the drafts use the same field names, so list x-ratelimit and at most one draft")
	}
}

func (r *reader) readAccessLog(v value) {
	if !set(&r.AccessLog, v, parseText) {
		return
	}
	switch strings.ToLower(r.AccessLog) {
	case LogToStdout, "/dev/stdout", "-", "on", "true":
		r.AccessLog = LogToStdout
	case LogOff, "false", "no", "none":
		r.AccessLog = LogOff
	case "stderr", "":
		v.reject("write stdout, off or the path of a file")
	default:
		r.AccessLog, _ = v.path()
	}
}
