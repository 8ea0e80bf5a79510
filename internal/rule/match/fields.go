package match

import (
	"crypto/subtle"
	"slices"
	"strings"
)

// takesMethods asks for all of a request's methods if strict, and otherwise for any.
func (c *Condition) takesMethods(methods []string, how strictness) bool {
	if len(c.Methods) == 0 {
		return true
	}
	if how == strict {
		isOther := func(got string) bool { return !slices.Contains(c.Methods, got) }
		return !slices.ContainsFunc(methods, isOther)
	}
	for _, got := range methods {
		if slices.ContainsFunc(c.Methods, func(want string) bool { return methodMatches(want, got) }) {
			return true
		}
	}
	return false
}

func methodMatches(want, got string) bool {
	isHeadOfGet := want == "GET" && strings.EqualFold(got, "HEAD")
	return isHeadOfGet || strings.EqualFold(got, want)
}

func hostMatches(want, got string) bool {
	if suffix, isWildcard := strings.CutPrefix(want, "*"); isWildcard {
		return len(got) > len(suffix) && strings.EqualFold(got[len(got)-len(suffix):], suffix)
	}
	return strings.EqualFold(got, want)
}

// A Header condition holds if the header has one of the values.
type Header struct {
	Name   string // canonical
	Values []string
}

// AnyValue among a [Header]'s values asks only that the header is present.
const AnyValue = "*"

func (h Header) matches(lines []string, how strictness) bool {
	switch {
	case len(lines) == 0:
		return false
	case slices.Contains(h.Values, AnyValue):
		return true
	case how == generous:
		return slices.ContainsFunc(lines, h.isInLine)
	default:
		return !slices.ContainsFunc(lines, h.differsFrom)
	}
}

// isInLine takes the whole line or any of its elements, in any letter case.
func (h Header) isInLine(line string) bool {
	isValue := func(text string) bool {
		return slices.ContainsFunc(h.Values, func(v string) bool { return strings.EqualFold(v, strings.TrimSpace(text)) })
	}
	if isValue(line) {
		return true
	}
	for element := range strings.SplitSeq(line, ",") {
		if isValue(element) {
			return true
		}
	}
	return false
}

// differsFrom compares in constant time, since the values may be secrets.
func (h Header) differsFrom(line string) bool {
	return noneMatches(h.Values, func(v string) bool { return subtle.ConstantTimeCompare([]byte(v), []byte(line)) == 1 })
}
