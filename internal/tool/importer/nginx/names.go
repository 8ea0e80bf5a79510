package nginx

import (
	"regexp"
	"strconv"
	"strings"
)

var notAllowedInName = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// slug turns imported text into a name for a route or a limit.
func slug(text string) string {
	dashed := notAllowedInName.ReplaceAllString(text, "-")
	return strings.Trim(dashed, "-")
}

// A nameSet holds the names that are taken, in lower case.
type nameSet map[string]bool

// claim returns an unused name like the wanted one, short enough for a config.
func (taken nameSet) claim(wanted string) string {
	const maxLength = 56
	wanted = wanted[:min(len(wanted), maxLength)]
	name := wanted
	for n := 2; taken[strings.ToLower(name)]; n++ {
		name = wanted + "-" + strconv.Itoa(n)
	}
	taken[strings.ToLower(name)] = true
	return name
}
