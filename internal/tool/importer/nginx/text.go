package nginx

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/noren/noren/internal/tool/importer"
)

var (
	bareText   = regexp.MustCompile(`^[A-Za-z/]([\w./:-]*[\w/])?$`)
	yamlWord   = regexp.MustCompile(`^(?i:null|true|false|yes|no|on|off|y|n)$`)
	notOfAName = regexp.MustCompile(`[^A-Za-z0-9_]+`)
)

// quote writes imported text so that YAML reads it as that text, and not as a
// reference to the environment.
func quote(text string) string {
	switch text = strings.ReplaceAll(text, "${", "$${"); {
	case bareText.MatchString(text) && !yamlWord.MatchString(text):
		return text
	case strings.Contains(text, `\`) && importer.OneLine(text) == text:
		return "'" + strings.ReplaceAll(text, "'", "''") + "'" // keeps an expression readable
	default:
		return strconv.Quote(text)
	}
}

func list(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return oneOrList(quoted)
}

func oneOrList(values []string) string {
	if len(values) == 1 {
		return values[0]
	}
	return "[" + strings.Join(values, ", ") + "]"
}

func mapping(fields ...string) string { return "{" + strings.Join(fields, ", ") + "}" }

func slug(text string) string { return strings.Trim(notOfAName.ReplaceAllString(text, "-"), "-") }

// names are those in use, in lower case.
type names map[string]bool

// claim returns an unused name like the wanted one, short enough for a config.
func (taken names) claim(wanted string) string {
	const longest = 56
	wanted = wanted[:min(len(wanted), longest)]
	name := wanted
	for n := 2; taken[strings.ToLower(name)]; n++ {
		name = wanted + "-" + strconv.Itoa(n)
	}
	taken[strings.ToLower(name)] = true
	return name
}
