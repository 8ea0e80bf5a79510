package config

import (
	"errors"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
)

func (rd *reader) readKey(r *rule.Rule, v value) {
	if !v.present() {
		return
	}
	for _, item := range v.items() {
		if !item.isScalar() {
			kind := "header"
			if item.node.Kind == yaml.MappingNode && item.hasChildren() {
				if part, err := key.ParsePart(item.node.Content[0].Value + ":NAME"); err == nil {
					kind = part.Kind.String()
				}
			}
			item.failf("key: write %s:NAME, without a space after the colon", kind)
		}
	}
	r.Key = nonEmptyListOf(v, func(text string) (key.Part, error) { return rd.parseKeyPart(text, r) })

	distinct := map[key.Part]bool{}
	for _, part := range r.Key {
		distinct[part] = true
	}
	hasRepeats := len(distinct) < len(r.Key)
	globalBesideOthers := len(r.Key) > 1 && r.Key.Has(key.Global)
	if hasRepeats || globalBesideOthers {
		v.failf("key: a part that is repeated, or global beside another, has no effect; remove it")
	}
}

// parseKeyPart reads one part of r's key, and checks that the config can supply it.
// It adds a claim to those that are kept from a token.
func (rd *reader) parseKeyPart(text string, r *rule.Rule) (key.Part, error) {
	part, err := key.ParsePart(text)
	if err != nil {
		return part, err
	}
	needsAPIKey := part.FromCredentials() && !part.FromToken()
	switch {
	case part.FromToken() && rd.JWT == nil:
		return part, errors.New("it comes from a verified token; add jwt")
	case needsAPIKey && !rd.hasAPIKeys():
		return part, errors.New("no API key is known; add clients or client_lookup, or count by any value of a header with header:NAME")
	case part.Kind == key.Route && len(rd.routeNames) == 0:
		return part, errors.New("there is no route with a name")
	case part.Kind == key.Param && !rd.capturesParam(r, part.Name):
		return part, errors.New(`no path captures it; add one such as match: {path: "/orders/{id}"}`)
	}
	if part.Kind == key.Claim && !slices.Contains(rd.JWT.Claims, part.Name) {
		rd.JWT.Claims = append(rd.JWT.Claims, part.Name)
	}
	return part, nil
}

// capturesParam reports whether a path of r, or of any route, has the parameter.
func (rd *reader) capturesParam(r *rule.Rule, name string) bool {
	for _, route := range rd.Routes {
		if route.Match.HasParam(name) {
			return true
		}
	}
	return r.Match.HasParam(name)
}

var missingKeyChoices = map[string]rule.OnMissingKey{
	"ip":     rule.CountByAddress,
	"reject": rule.Reject,
	"skip":   rule.Skip,
}

var parseOnMissingKey = oneOf(missingKeyChoices)

func readOnMissingKey(r *rule.Rule, s settings) {
	v := s["on_missing_key"]
	if !parseInto(&r.OnMissingKey, v, parseOnMissingKey) {
		return
	}
	partsWritten := len(s["key"].items())
	if len(r.Key) == 0 || len(r.Key) < partsWritten {
		return // the key has a mistake, so whether it can be missing is unknown
	}
	if !r.Cost.Tokens && !slices.ContainsFunc(r.Key, key.Part.Optional) {
		v.failf("on_missing_key has no effect, because every request has the key %s; remove it", r.Key)
	}
}
