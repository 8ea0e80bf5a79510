package importer

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/noren/noren/internal/config"
)

// Indent starts each setting of a route or a limit, after its first.
const Indent = "    "

// A Writer builds a config's text.
type Writer struct{ strings.Builder }

// Set writes a setting, unless its value is empty.
func (w *Writer) Set(name, value string) {
	if value != "" {
		w.WriteString(name + ": " + value + "\n")
	}
}

// Comment writes text as a comment, wrapped at spaces. For no text it writes nothing.
func (w *Writer) Comment(indent, text string) {
	const width = 100
	line := indent + "#"
	words := strings.Fields(OneLine(text))
	for i, word := range words {
		isValue := strings.HasSuffix(line, ":") // it stays with its setting
		if i > 0 && len(line)+len(word) >= width && !isValue {
			w.WriteString(line + "\n")
			line = indent + "#"
		}
		line += " " + word
	}
	if len(words) > 0 {
		w.WriteString(line + "\n")
	}
}

// BlankLine writes an empty line.
func (w *Writer) BlankLine() { w.WriteString("\n") }

// OneLine makes imported text safe in a comment and on a terminal.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}

// Excerpt shortens imported text for a message.
func Excerpt(text string) string {
	const maxRunes = 120
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) > maxRunes {
		return string(runes[:maxRunes]) + "..."
	}
	return string(runes)
}

var (
	// safeUnquoted matches text that YAML reads as it is, unless that is a yamlKeyword.
	safeUnquoted = regexp.MustCompile(`^[A-Za-z/]([\w./:-]*[\w/])?$`)
	yamlKeyword  = regexp.MustCompile(`^(?i:null|true|false|yes|no|on|off|y|n)$`)
)

// Quote writes imported text so that YAML reads it as that text, and not as a
// reference to the environment.
func Quote(text string) string {
	text = strings.ReplaceAll(text, "${", "$${")
	switch {
	case safeUnquoted.MatchString(text) && !yamlKeyword.MatchString(text):
		return text
	case strings.ContainsAny(text, `\"`) && OneLine(text) == text:
		return "'" + strings.ReplaceAll(text, "'", "''") + "'" // single quotes keep an expression or JSON readable
	default:
		return strconv.Quote(text)
	}
}

// QuoteList quotes each text. It returns one as it is, several as a YAML list, and "" for none.
func QuoteList(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = Quote(text)
	}
	if len(quoted) <= 1 {
		return strings.Join(quoted, "")
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// Mapping returns a YAML map of entries, each of the form "NAME: VALUE", or "" for none.
func Mapping(entries ...string) string {
	if len(entries) == 0 {
		return ""
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

// Problems returns what `noren check` would find in text. The translators ask this of
// each doubtful part, so that the config's bounds are not repeated here.
func Problems(text string) []config.Problem {
	_, err := config.Parse("noren.yaml", []byte(text))
	if invalid, ok := errors.AsType[*config.Invalid](err); ok {
		return invalid.Problems
	}
	return nil
}
