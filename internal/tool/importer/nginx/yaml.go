package nginx

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

var (
	// safeUnquoted matches text that YAML reads as it is, unless that is a yamlKeyword.
	safeUnquoted = regexp.MustCompile(`^[A-Za-z/]([\w./:-]*[\w/])?$`)
	yamlKeyword  = regexp.MustCompile(`^(?i:null|true|false|yes|no|on|off|y|n)$`)
)

// A yamlWriter builds the config's text.
type yamlWriter struct{ strings.Builder }

// set writes a setting, unless its value is empty.
func (w *yamlWriter) set(name, value string) {
	if value != "" {
		w.WriteString(name + ": " + value + "\n")
	}
}

// comment writes each line that is not empty.
func (w *yamlWriter) comment(indent string, lines ...string) {
	for _, line := range lines {
		if line != "" {
			w.WriteString(indent + "# " + importer.OneLine(line) + "\n")
		}
	}
}

func (w *yamlWriter) blankLine() { w.WriteString("\n") }

// quote writes imported text so that YAML reads it as that text, and not as a
// reference to the environment.
func quote(text string) string {
	text = strings.ReplaceAll(text, "${", "$${")
	switch {
	case safeUnquoted.MatchString(text) && !yamlKeyword.MatchString(text):
		return text
	case strings.Contains(text, `\`) && importer.OneLine(text) == text:
		return "'" + strings.ReplaceAll(text, "'", "''") + "'" // single quotes keep a regular expression readable
	default:
		return strconv.Quote(text)
	}
}

// quoteList quotes each text, and returns them as oneOrList does.
func quoteList(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return oneOrList(quoted)
}

// oneOrList returns a single value as it is, and any other number as a YAML list.
func oneOrList(values []string) string {
	if len(values) == 1 {
		return values[0]
	}
	return "[" + strings.Join(values, ", ") + "]"
}

// mapping returns a YAML map of entries, each of the form "NAME: VALUE".
func mapping(entries ...string) string { return "{" + strings.Join(entries, ", ") + "}" }
