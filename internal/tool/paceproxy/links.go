package paceproxy

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/noren/noren/internal/request"
)

// linkParts finds a Link's targets, and the quoted strings in which a < is none.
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

// localURL returns where the proxy serves what reference names. What it does not
// serve keeps its own address.
func (p *Proxy) localURL(reference string, from *url.URL, host string) string {
	target, err := from.Parse(reference)
	origin := p.options.Origin
	if err != nil || target.Scheme != origin.Scheme || !strings.EqualFold(hostPort(target), hostPort(origin)) {
		return reference
	}
	rest, below := strings.CutPrefix(target.EscapedPath(), strings.TrimSuffix(origin.EscapedPath(), "/"))
	if !below || rest != "" && rest[0] != '/' {
		return target.String()
	}
	tail := &url.URL{RawQuery: target.RawQuery, ForceQuery: target.ForceQuery, Fragment: target.Fragment, RawFragment: target.RawFragment}
	return "http://" + host + cmp.Or(rest, "/") + tail.String()
}

func hostPort(u *url.URL) string {
	return u.Hostname() + ":" + request.Port(u)
}
