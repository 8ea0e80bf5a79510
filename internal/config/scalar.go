package config

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/noren/noren/internal/identity"
)

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

var parseBool = oneOf(booleans)

func parseText(text string) (string, error) { return text, nil }

var printableName = regexp.MustCompile(`^[ -~]{1,64}$`)

// parseName reads the name of a limit or a route, which headers must carry.
func parseName(text string) (string, error) {
	if !printableName.MatchString(text) {
		return "", errors.New("a name is 1 to 64 ASCII letters, digits or signs")
	}
	return text, nil
}

func parseClientOrGroupName(text string) (string, error) {
	if !identity.ValidName(text) {
		return "", errors.New("a name is one line of 1 to 256 bytes")
	}
	return text, nil
}

var commonMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}

// ParseMethod reads a method of any name, unless that is a typo of a common one.
func ParseMethod(text string) (string, error) {
	if !httpguts.ValidHeaderFieldName(text) || strings.ContainsAny(text, "*|") {
		return "", errors.New("write one method, or a list such as [GET, POST]")
	}
	text = strings.ToUpper(text)
	if text == "ANY" || text == "ALL" {
		return "", errors.New("to match every method, leave method out")
	}
	for _, common := range commonMethods {
		if len(text) <= len(common)+1 && editDistance(text, common) == 1 {
			return "", fmt.Errorf("no request has this method; did you mean %q?", common)
		}
	}
	return text, nil
}

func parseHeaderName(text string) (string, error) {
	if !httpguts.ValidHeaderFieldName(text) {
		return "", errors.New("a header's name is one word, such as X-Tenant")
	}
	return http.CanonicalHeaderKey(text), nil
}

func parseHeaderValue(text string) (string, error) {
	if !httpguts.ValidHeaderFieldValue(text) {
		return "", errors.New("a header's value is one line of text")
	}
	return text, nil
}

func parseKeyLocation(text string) (place identity.KeyLocation, err error) {
	kind, name, _ := strings.Cut(text, ":")
	kind = strings.ToLower(strings.TrimSpace(kind))
	name = strings.TrimSpace(name)
	switch {
	case kind == "bearer" && name == "":
		// The zero place means a bearer token.
	case kind == "header":
		place.Header, err = parseHeaderName(name)
	case kind == "query" && printableName.MatchString(name):
		place.Query = name
	default:
		err = errors.New("this says where requests carry their key: header:NAME, query:NAME or bearer")
	}
	return place, err
}

// oneOf returns a parser for the words of choices.
func oneOf[T any](choices map[string]T) func(string) (T, error) {
	return func(text string) (chosen T, err error) {
		for word, choice := range choices {
			if foldName(word) == foldName(text) {
				return choice, nil
			}
		}
		return chosen, errors.New(LikelyFix(text, slices.Sorted(maps.Keys(choices))))
	}
}

func parseNonEmpty(text string) (string, error) {
	if text == "" {
		return "", errors.New("it cannot be empty")
	}
	return text, nil
}
