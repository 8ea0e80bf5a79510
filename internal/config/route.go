package config

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/noren/noren/internal/rule/match"
)

func (rd *reader) readRoutes(v value) {
	items := v.items()
	if len(items) > MaxRoutes {
		v.failf("there are %d routes; the most is %d", len(items), MaxRoutes)
		return
	}
	rd.routeSettings = map[*Route]settings{}
	afterCatchAll := false
	for _, item := range items {
		item.label = "a route"
		s := item.settings(routeSettings)
		route := rd.readRoute(s)
		rd.routeSettings[route] = s

		hasUpstream := s["upstream"].present() || rd.top["upstream"].present()
		if !hasUpstream && !v.forMiddleware {
			item.failf("the route has no upstream; give it one, or add one at the top")
		}
		shadowed := slices.ContainsFunc(rd.Routes, func(earlier *Route) bool { return shadows(earlier.Match, route.Match) })
		if afterCatchAll || shadowed {
			item.failf("the route is never reached, because an earlier one takes all its requests; move it up")
		}
		if len(s) > 0 && !s["match"].present() {
			afterCatchAll = true
		}
		rd.Routes = append(rd.Routes, route)
	}
}

func (rd *reader) readRoute(s settings) *Route {
	route := &Route{Upstream: rd.Upstream}
	route.Name = rd.readRouteName(s["name"])
	route.Match = rd.readConditions(s["match"], routeConditionFields)
	if own := readUpstream(s["upstream"]); own != nil {
		route.Upstream = own
	}
	parseInto(&route.UpstreamTimeout, s["upstream_timeout"], ParseDuration)
	route.SetHeaders = readSetHeaders(s["set_headers"])
	route.SetsCredentials = rd.setsCredentials(route.SetHeaders)
	stripsPrefix := parseInto(&route.StripPrefix, s["strip_prefix"], parseStripPrefix)
	if stripsPrefix && !mayStartWith(route.Match, route.StripPrefix) {
		s["strip_prefix"].reject("it has no effect, because no path of the route's match starts with it")
	}
	return route
}

// credentialHeaders are where the APIs of language models take a key.
var credentialHeaders = []string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key"}

func (rd *reader) setsCredentials(headers map[string]string) bool {
	for name, content := range headers {
		isCredential := slices.Contains(credentialHeaders, name) || rd.APIKey.HasHeader(name)
		if isCredential && content != "" {
			return true
		}
	}
	return false
}

// readRouteName records even an invalid name, so that references to it are not
// reported as well.
func (rd *reader) readRouteName(v value) (name string) {
	if !parseInto(&name, v, parseText) {
		return ""
	}
	if _, err := parseName(name); err != nil {
		v.reject(err.Error())
	} else if slices.Contains(rd.routeNames, name) {
		v.reject("another route has this name")
	}
	rd.routeNames = append(rd.routeNames, name)
	return name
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
	var taken []*match.Pattern
	for _, c := range earlier {
		testsOnlyPath := reflect.DeepEqual(c, match.Condition{Paths: c.Paths})
		if testsOnlyPath {
			taken = append(taken, c.Paths...)
		}
	}
	if len(taken) == 0 || len(later) == 0 {
		return false
	}
	for _, c := range later {
		if len(c.Paths) == 0 {
			return false
		}
		for _, path := range c.Paths {
			if !slices.ContainsFunc(taken, func(p *match.Pattern) bool { return p.Includes(path) }) {
				return false
			}
		}
	}
	return true
}

// mayStartWith reports whether a path that meets the conditions can lie under
// prefix.
func mayStartWith(conditions match.Conditions, prefix string) bool {
	if len(conditions) == 0 {
		return true
	}
	for _, c := range conditions {
		if len(c.Paths) == 0 {
			return true
		}
		for _, pattern := range c.Paths {
			fixed, _, _ := strings.Cut(pattern.String(), "{")
			patternUnderPrefix := strings.HasPrefix(fixed+"/", prefix+"/")
			prefixUnderPattern := strings.HasSuffix(fixed, "/") && strings.HasPrefix(prefix, fixed)
			if patternUnderPrefix || prefixUnderPattern {
				return true
			}
		}
	}
	return false
}

// connectionHeaders describe one connection or its framing, so a route cannot set them.
var connectionHeaders = []string{"Connection", "Content-Length", "Trailer", "Transfer-Encoding", "Upgrade"}

func readSetHeaders(v value) map[string]string {
	headers := map[string]string{}
	for _, entry := range v.asSecret().entries(strings.ToLower) {
		name, err := parseHeaderName(entry.label)
		if err != nil {
			entry.failf("set_headers: %v", err)
		}
		if slices.Contains(connectionHeaders, name) {
			entry.reject("the gateway sets this header itself")
		}
		var content string
		parseInto(&content, entry, parseHeaderValue)
		if name == "Host" && !httpguts.ValidHostHeader(content) {
			entry.reject("write a host name in ASCII, with or without a port")
		}
		headers[name] = strings.Trim(content, " \t")
	}
	return headers
}
