package paceproxy

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/noren/noren/internal/request"
)

// linkParts matches the targets in a Link header. It also matches quoted strings, so
// that a < inside one is not taken for the start of a target.
var linkParts = regexp.MustCompile(`<[^<>]*>|"(?:[^"\\]|\\.)*"`)

// rewriteLinks keeps paging and redirects inside the proxy.
func (p *Proxy) rewriteLinks(response *http.Response, host string) {
	local := func(reference string) string { return p.localURL(reference, response.Request.URL, host) }
	for _, name := range []string{"Location", "Content-Location"} {
		for i, reference := range response.Header[name] {
			response.Header[name][i] = local(reference)
		}
	}
	for i, line := range response.Header["Link"] {
		response.Header["Link"][i] = linkParts.ReplaceAllStringFunc(line, func(part string) string {
			if part[0] == '"' {
				return part
			}
			return "<" + local(part[1:len(part)-1]) + ">"
		})
	}
}

// localURL returns the proxy's own URL for reference, which is relative to from. A
// target that the proxy does not serve keeps its own address.
func (p *Proxy) localURL(reference string, from *url.URL, host string) string {
	target, err := from.Parse(reference)
	origin := p.options.Origin
	if err != nil || !sameOrigin(target, origin) {
		return reference
	}
	base := strings.TrimSuffix(origin.EscapedPath(), "/")
	rest, hasBase := strings.CutPrefix(target.EscapedPath(), base)
	endsAtSegment := rest == "" || rest[0] == '/'
	if !hasBase || !endsAtSegment {
		return target.String()
	}
	queryAndFragment := &url.URL{
		RawQuery:    target.RawQuery,
		ForceQuery:  target.ForceQuery,
		Fragment:    target.Fragment,
		RawFragment: target.RawFragment,
	}
	return "http://" + host + cmp.Or(rest, "/") + queryAndFragment.String()
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && request.Port(a) == request.Port(b)
}
