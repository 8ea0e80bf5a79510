package meter

import (
	"errors"
	"regexp"
	"strings"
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
