package meter

import (
	"errors"
	"regexp"
	"strings"

	"github.com/noren/noren/internal/jsonscan"
)

// A Path leads to a number in a JSON document, by names and array indexes.
type Path []string

// pathSyntax allows up to 16 names, joined by dots.
var pathSyntax = regexp.MustCompile(`^[^.\s,\[\]*+]+(\.[^.\s,\[\]*+]+){0,15}$`)

// ParsePath reads a path such as usage.total_tokens or choices.0.tokens.
func ParsePath(text string) (Path, error) {
	// JSONPath's spelling, $.choices[0].tokens, is accepted too.
	text = strings.TrimPrefix(text, "$.")
	text = strings.ReplaceAll(text, "[", ".")
	text = strings.ReplaceAll(text, "]", "")
	if !pathSyntax.MatchString(text) {
		return nil, errors.New("write names joined by dots, such as usage.total_tokens, and several as a [list] to add them up")
	}
	return strings.Split(text, "."), nil
}

// String joins the names with dots.
func (p Path) String() string { return strings.Join(p, ".") }

// UsageField returns the rest of a path into the usage of a language model's API, such
// as "total_tokens", or else "".
func (p Path) UsageField() string {
	inner := p.withoutEnvelope()
	if inner[0] != "usage" {
		return ""
	}
	return inner[1:].String()
}

func (p Path) withoutEnvelope() Path {
	if len(p) > 1 && isEnvelope(p[0]) && p[1] == "usage" {
		return p[1:]
	}
	return p
}

func isEnvelope(name string) bool { return name == "message" || name == "response" }

func (p Path) is(at []jsonscan.Step) bool {
	if len(p) != len(at) {
		return false
	}
	for i := range at {
		if !at[i].Is(p[i]) {
			return false
		}
	}
	return true
}
