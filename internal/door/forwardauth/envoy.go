package forwardauth

import (
	"errors"
	"maps"
	"net/http"
	"strings"

	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
)

const envoyPrefix = "/envoy"

var (
	errNoPathFromEnvoy    = errors.New("the caller's path must follow /envoy; give that to Envoy as the path's prefix, not as its override")
	errNoAddressFromEnvoy = errors.New("the caller's address is missing; have Envoy set use_remote_address, and add x-forwarded-for to the headers that it sends")
)

// describeAsEnvoy reads a question of Envoy's HTTP ext_authz filter. That has the caller's
// method and host, and the caller's target behind a prefix. An X-Forwarded-Method or its
// like would be the caller's own, so it is not read.
func describeAsEnvoy(question *http.Request, rules *rule.Set) (description, error) {
	target, hasPrefix := strings.CutPrefix(question.RequestURI, envoyPrefix)
	if !hasPrefix || !strings.HasPrefix(target, "/") {
		return description{}, errNoPathFromEnvoy
	}
	if len(question.Header[request.XForwardedFor]) == 0 {
		return description{}, errNoAddressFromEnvoy
	}
	header := maps.Clone(question.Header)
	for name, lines := range header {
		if len(lines) == 1 && mayHoldKey(name, lines[0], rules) {
			header[name] = appendRepeats(lines[:1:1], lines[0])
		}
	}
	return description{method: question.Method, host: question.Host, target: target, header: header}, nil
}

// mayHoldKey reports whether a caller could be counted by a header line.
func mayHoldKey(name, line string, rules *rule.Set) bool {
	switch {
	case name == request.XForwardedFor, name == rules.Proxies.Header:
		return false // these are read as lists anyway
	case name == "Cookie", rules.ReadsHeader(name):
		return true
	default:
		// Other schemes of Authorization have commas of their own, and are not read.
		return name == "Authorization" && strings.Contains(strings.ToLower(line), "bearer")
	}
}

// appendRepeats adds the lines that Envoy may have joined into one. It joins a repeated
// header with bare commas, while the API gets the lines apart and may read any of them.
// Taken whole, each made-up second line would give the caller a fresh counter.
func appendRepeats(lines []string, joined string) []string {
	start := 0
	for i := range len(joined) {
		isJoint := joined[i] == ',' && !strings.HasPrefix(joined[i+1:], " ")
		if isJoint {
			lines = append(lines, joined[start:i])
			start = i + 1
		}
	}
	if start == 0 {
		return lines
	}
	return append(lines, joined[start:])
}
