package config

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/rule/match"
)

func (rd *reader) readConditions(v value, fields properties) match.Conditions {
	v.rejectEmptyList()
	var conditions match.Conditions
	for _, item := range v.items() {
		if !item.hasChildren() {
			item.failf("%s needs a condition, such as {path: /login}", item.label)
		}
		s := item.settings(fields)
		conditions = append(conditions, match.Condition{
			Paths:       nonEmptyListOf(s["path"], match.ParsePattern),
			PathRegexes: nonEmptyListOf(s["path_regex"], match.ParseRegex),
			Methods:     nonEmptyListOf(s["method"], ParseMethod),
			Hosts:       nonEmptyListOf(s["host"], parseHost),
			Headers:     readHeaderConditions(s["header"]),
			Networks:    nonEmptyListOf(s["ip"], ParseNetwork),
			Routes:      nonEmptyListOf(s["route"], rd.parseRouteName),
			Clients:     nonEmptyListOf(s["client"].asSecret(), rd.parseClientName),
			Plans:       rd.readPlanCondition(s["plan"]),
			Models:      nonEmptyListOf(s["model"], parseModelPattern),
			Body:        readBodyConditions(s["body"]),
		})
	}
	return conditions
}

func readHeaderConditions(v value) []match.Header {
	if v.present() && !v.hasChildren() {
		v.failf("header needs names and values, such as {X-Tier: gold}")
	}
	var headers []match.Header
	for _, entry := range v.asSecret().entries(strings.ToLower) {
		name, err := parseHeaderName(entry.label)
		if err != nil {
			entry.failf("header: %v", err)
		} else if name == "Host" {
			entry.reject("write it as host, beside header")
		}
		headers = append(headers, match.Header{Name: name, Values: nonEmptyListOf(entry, parseHeaderValue)})
	}
	return headers
}

func readBodyConditions(v value) []match.Field {
	if v.present() && !v.hasChildren() {
		v.failf("body needs fields and values, such as {operationName: Search}")
	}
	var fields []match.Field
	for _, entry := range v.asSecret().entries(strings.ToLower) {
		path, err := body.ParsePath(entry.label)
		if err != nil {
			entry.failf("body: %v", err)
		}
		if entry.node.Kind == yaml.MappingNode {
			entry.failf("body: write a field inside another with a dot, as in {user.role: admin}")
		}
		fields = append(fields, match.NewField(path, nonEmptyListOf(entry, parseText)))
	}
	return fields
}

func (rd *reader) parseRouteName(name string) (string, error) {
	if !slices.Contains(rd.routeNames, name) {
		return "", errors.New("no route has this name; " + LikelyFix(name, rd.routeNames))
	}
	return name, nil
}

func (rd *reader) parseClientName(name string) (string, error) {
	if !rd.isClient[name] && !rd.hasClientLookup() {
		return "", errors.New("no client has this name; " + LikelyFix(name, rd.clientNames))
	}
	return name, nil
}
