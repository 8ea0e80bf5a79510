package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/noren/noren/internal/rule/match"
)

func (r *reader) readConditions(v value, mayNameRoutes bool) match.Conditions {
	known := []string{"path", "path_regex", "method", "host", "header", "ip", "client", "plan"}
	if mayNameRoutes {
		known = append(known, "route")
	}
	items := v.items()
	if v.present() && len(items) == 0 {
		v.reject("the list is empty; fill it or remove it")
	}
	var conditions match.Conditions
	for _, item := range items {
		if len(item.node.Content) == 0 {
			item.failf("%s needs a condition, such as {path: /login}", item.label)
		}
		s := item.settings(known...)
		conditions = append(conditions, match.Condition{
			Paths:       someOf(s["path"], match.ParsePattern),
			PathRegexes: someOf(s["path_regex"], match.ParseRegex),
			Methods:     someOf(s["method"], ParseMethod),
			Hosts:       someOf(s["host"], parseHost),
			Headers:     readHeaderConditions(s["header"]),
			Networks:    someOf(s["ip"], parseNetwork),
			Routes:      someOf(s["route"], r.parseRouteName),
			Clients:     someOf(s["client"].hidden(), r.parseClientName),
			Plans:       r.readPlanCondition(s["plan"]),
		})
	}
	return conditions
}

func readHeaderConditions(v value) []match.Header {
	if v.present() && len(v.node.Content) == 0 {
		v.failf("header needs names and values, such as {X-Tier: gold}")
	}
	var headers []match.Header
	for _, entry := range v.hidden().entries(strings.ToLower) {
		name, err := parseHeaderName(entry.label)
		if err != nil {
			entry.failf("header: %v", err)
		} else if name == "Host" {
			entry.reject("write it as host, beside header")
		}
		headers = append(headers, match.Header{Name: name, Values: someOf(entry, parseHeaderValue)})
	}
	return headers
}

func (r *reader) parseRouteName(name string) (string, error) {
	if !slices.Contains(r.routeNames, name) {
		return "", errors.New("no route has this name; " + LikelyFix(name, r.routeNames))
	}
	return name, nil
}

func (r *reader) parseClientName(name string) (string, error) {
	if !r.isClient[name] && !r.looksUpKeys() {
		return "", errors.New("no client has this name; " + LikelyFix(name, r.clientNames))
	}
	return name, nil
}
