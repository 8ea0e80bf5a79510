package config

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/noren/noren/internal/rule/match"
)

func (r *reader) readRoutes(v value) {
	items := v.items()
	if len(items) > maxRoutes {
		v.failf("there are %d routes; the most is %d", len(items), maxRoutes)
		return
	}
	caught := false
	for _, item := range items {
		item.label = "a route"
		s := item.settings("name", "match", "upstream", "strip_prefix", "set_headers")
		route := &Route{Upstream: r.Upstream}
		if set(&route.Name, s["name"], parseText) { // a bad name is still one to refer to
			if _, err := parseName(route.Name); err != nil {
				s["name"].reject(err.Error())
			} else if slices.Contains(r.routeNames, route.Name) {
				s["name"].reject("another route has this name")
			}
			r.routeNames = append(r.routeNames, route.Name)
		}
		route.Match = r.readConditions(s["match"], false)
		set(&route.Upstream, s["upstream"].hidden(), ParseUpstream)
		route.SetHeaders = readSetHeaders(s["set_headers"])
		if set(&route.StripPrefix, s["strip_prefix"], parseStripPrefix) && !mayStartWith(route.Match, route.StripPrefix) {
			s["strip_prefix"].reject("it has no effect, because no path of the route's match starts with it")
		}

		if !v.forMiddleware && !s["upstream"].present() && !r.top["upstream"].present() {
			item.failf("the route has no upstream; give it one, or add one at the top")
		}
		if caught || slices.ContainsFunc(r.Routes, func(earlier *Route) bool { return shadows(earlier.Match, route.Match) }) {
			item.failf("the route is never reached, because an earlier one takes all its requests; move it up")
		}
		caught = caught || len(s) > 0 && !s["match"].present()
		r.Routes = append(r.Routes, route)
	}
}

func parseFixedPath(text string) (string, error) {
	if _, err := match.ParsePattern(text); err != nil {
		return "", err
	}
	if text == "/" || strings.Contains(text, "{") {
		return "", errors.New("write a fixed path, such as /api")
	}
	return text, nil
}

func parseStripPrefix(text string) (string, error) {
	text, err := parseFixedPath(text)
	return strings.TrimSuffix(text, "/"), err
}

// shadows reports whether an earlier route plainly takes all of a later one's
// requests.
func shadows(earlier, later match.Conditions) bool {
	var paths []*match.Pattern // that the earlier takes whatever else holds
	for _, c := range earlier {
		if reflect.DeepEqual(c, match.Condition{Paths: c.Paths}) {
			paths = append(paths, c.Paths...)
		}
	}
	return len(paths) > 0 && len(later) > 0 && !slices.ContainsFunc(later, func(c match.Condition) bool {
		return len(c.Paths) == 0 || slices.ContainsFunc(c.Paths, func(path *match.Pattern) bool {
			return !slices.ContainsFunc(paths, func(p *match.Pattern) bool { return p.Includes(path) })
		})
	})
}

// mayStartWith reports whether a path that meets the conditions can lie under
// prefix.
func mayStartWith(conditions match.Conditions, prefix string) bool {
	return len(conditions) == 0 || slices.ContainsFunc(conditions, func(c match.Condition) bool {
		return len(c.Paths) == 0 || slices.ContainsFunc(c.Paths, func(p *match.Pattern) bool {
			fixed, _, _ := strings.Cut(p.String(), "{")
			return strings.HasPrefix(fixed+"/", prefix+"/") || strings.HasSuffix(fixed, "/") && strings.HasPrefix(prefix, fixed)
		})
	})
}

func readSetHeaders(v value) map[string]string {
	headers := map[string]string{}
	for _, entry := range v.hidden().entries(strings.ToLower) {
		name, err := parseHeaderName(entry.label)
		if err != nil {
			entry.failf("set_headers: %v", err)
		}
		if slices.Contains([]string{"Connection", "Content-Length", "Trailer", "Transfer-Encoding", "Upgrade"}, name) {
			entry.reject("the gateway sets this header itself")
		}
		var content string
		set(&content, entry, parseHeaderValue)
		if name == "Host" && !httpguts.ValidHostHeader(content) {
			entry.reject("write a host name in ASCII, with or without a port")
		}
		headers[name] = strings.Trim(content, " \t")
	}
	return headers
}
