package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/noren/noren/internal/rule/match"
)

func describeConditions(conditions match.Conditions) string {
	if len(conditions) == 0 {
		return "every other request"
	}
	alternatives := make([]string, len(conditions))
	for i, c := range conditions {
		alternatives[i] = describeCondition(c)
	}
	return strings.Join(alternatives, "; or ")
}

func describeCondition(c match.Condition) string {
	fields := []string{
		describeAlternatives("method", c.Methods),
		describeAlternatives("path", describePaths(c.Paths)),
		describeAlternatives("a path like", c.PathRegexes),
		describeAlternatives("host", c.Hosts),
		describeAlternatives("an address in", c.Networks),
		describeAlternatives("route", c.Routes),
		describeAlternatives("client", c.Clients),
		describeAlternatives("plan", c.Plans),
		describeAlternatives("model", c.Models),
	}
	fields = slices.DeleteFunc(fields, func(field string) bool { return field == "" })
	for _, h := range c.Headers {
		fields = append(fields, "a matching "+h.Name+" header")
	}
	for _, f := range c.Body {
		fields = append(fields, "a matching "+string(f.Path)+" in the body")
	}
	return strings.Join(fields, " with ")
}

func describePaths(patterns []*match.Pattern) (words []string) {
	for _, pattern := range patterns {
		if text := pattern.String(); strings.HasSuffix(text, "/") {
			words = append(words, text+" and all below it")
		} else {
			words = append(words, text)
		}
	}
	return words
}

// describeAlternatives returns a text such as "method GET or PUT", or "" for no values.
func describeAlternatives[T any](field string, values []T) string {
	if len(values) == 0 {
		return ""
	}
	words := make([]string, len(values))
	for i, v := range values {
		words[i] = fmt.Sprint(v)
	}
	return field + " " + strings.Join(words, " or ")
}
