package gateway

import (
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/noren/noren/internal/request"
)

// forwardingHeaders are believed only from a trusted proxy.
var forwardingHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}

func (x *exchange) setHeaders(r *httputil.ProxyRequest) {
	in, out, s := r.In.Header, r.Out.Header, &x.verdict.Subject
	rules := x.Engine.Rules()
	proxies := &rules.Proxies
	trusted := proxies.Trusts(s.Peer)
	isOurs := func(name string) bool {
		return strings.HasPrefix(name, "X-Noren-") || name == proxies.Header || slices.Contains(forwardingHeaders, name)
	}
	for name := range out {
		if isOurs(name) {
			delete(out, name)
		} else if strings.Contains(name, "_") && !rules.DecidingHeaders[name] {
			// CGI, WSGI and Rack read an underscore as a hyphen.
			if twin := http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-")); isOurs(twin) || rules.DecidingHeaders[twin] {
				delete(out, name)
			}
		}
	}
	if s.IsPreflight() {
		// A browser sends none of these with one, and it has spent no quota.
		for _, name := range [...]string{"Authorization", "Cookie", rules.Identity.Place.Header} {
			delete(out, name)
		}
	}
	for name := range r.Out.Trailer {
		if isOurs(name) {
			delete(r.Out.Trailer, name)
		}
	}

	r.SetXForwarded()
	if trusted {
		for name, lines := range in {
			if name == request.XForwardedFor {
				out.Set(name, strings.Join(lines, ", ")+", "+out.Get(name))
			} else if name == proxies.Header || slices.Contains(forwardingHeaders, name) {
				out[name] = lines
			}
		}
	}
	for _, field := range [...][2]string{{"X-Noren-Client", s.Caller.Client}, {"X-Noren-User", s.Caller.User}, {"X-Noren-Plan", s.Caller.Plan}} {
		if field[1] != "" {
			out.Set(field[0], field[1])
		}
	}
	for name, value := range x.upstream.SetHeaders {
		switch {
		case name == "Host":
			r.Out.Host = value
		case value == "" || s.IsPreflight(): // nor does a preflight get our own credentials
			out.Del(name)
		default:
			out.Set(name, value)
		}
	}
	if len(x.tally.needs.CostPaths) > 0 {
		out.Set("Accept-Encoding", readableEncoding(out.Values("Accept-Encoding")))
	}
}

// readableEncoding narrows what the caller accepts to what a meter can read.
// Otherwise asking for Brotli would hide a response's cost.
func readableEncoding(accepted []string) string {
	if httpguts.HeaderValuesContainsToken(accepted, "gzip") {
		return "gzip"
	}
	return "identity"
}
