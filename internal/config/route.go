package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/noren/noren/internal/match"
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
		set(&route.Upstream, s["upstream"].hidden(), parseUpstream)
		route.SetHeaders = readSetHeaders(s["set_headers"])
		if set(&route.StripPrefix, s["strip_prefix"], parseStripPrefix) && !mayStartWith(route.Match, route.StripPrefix) {
			s["strip_prefix"].reject("it has no effect, because no path of the route's match starts with it")
		}

		if !s["upstream"].present() && !r.top["upstream"].present() {
			item.failf("the route has no upstream; give it one, or add one at the top")
		}
		if caught {
			item.failf("the route is never reached, because an earlier one has no match; move that one to the end")
		}
		caught = caught || len(s) > 0 && !s["match"].present()
		r.Routes = append(r.Routes, route)
	}
}

func parseStripPrefix(text string) (string, error) {
	if _, err := match.ParsePattern(text); err != nil {
		return "", err
	}
	if text = strings.TrimSuffix(text, "/"); text == "" || strings.Contains(text, "{") {
		return "", errors.New("write the fixed start of a path, such as /api")
	}
	return text, nil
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
		if slices.Contains([]string{"Connection", "Content-Length", "Transfer-Encoding", "Upgrade"}, name) {
			entry.reject("the gateway sets this header itself")
		}
		var content string
		set(&content, entry, parseHeaderValue)
		headers[name] = content
	}
	return headers
}
