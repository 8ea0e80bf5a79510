package gateway

import (
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"

	"github.com/noren/noren/internal/meter"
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
		rules.Identity.Withhold(out)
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
	s.Caller.Announce(out)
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
		out.Set("Accept-Encoding", meter.ReadableEncoding(out.Values("Accept-Encoding")))
	}
}
