package nginx

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

type locationKind int

const (
	prefixLocation locationKind = iota
	exactLocation
	regexLocation
)

// ignoreCase starts a regular expression that ignores letter case.
const ignoreCase = "(?i)"

type location struct {
	*block
	kind         locationKind
	path         string // or the regular expression
	skipsRegexes bool   // it has the modifier ^~
}

// modifierAndPath splits a location's arguments, which need no space between them.
var modifierAndPath = regexp.MustCompile(`^(=|\^~|~\*|~)?(?s:(.*))$`)

// parseLocation returns a location that does not have its block yet.
func parseLocation(d *directive) *location {
	match := modifierAndPath.FindStringSubmatch(strings.Join(d.args, ""))
	modifier := match[1]
	path := match[2]
	switch modifier {
	case "=":
		return &location{kind: exactLocation, path: path}
	case "~":
		return &location{kind: regexLocation, path: path}
	case "~*":
		return &location{kind: regexLocation, path: ignoreCase + path}
	case "^~":
		return &location{kind: prefixLocation, path: path, skipsRegexes: true}
	default:
		return &location{kind: prefixLocation, path: path}
	}
}

// readLocation adds a location to parent, or reports why it is left out.
func (t *translator) readLocation(d *directive, parent *block) {
	l := parseLocation(d)
	isRegex := l.kind == regexLocation
	wellFormed := (len(d.args) == 1 || len(d.args) == 2) && utf8.ValidString(l.path)
	namesPath := isRegex || strings.HasPrefix(l.path, "/")
	switch {
	case !isRegex && strings.HasPrefix(l.path, "@"):
		t.addGap(d, "%s: noren has no internal redirects, so it is left out", d)
	case !wellFormed || !namesPath:
		t.addGap(d, "%s: it names no path, so it is left out", d)
	case isRegex && !isValidRoute("match: {path_regex: "+quote(l.path)+"}"):
		t.addGap(d, "%s: the expression is not in RE2 syntax, so the location is left out", d)
	case len(parent.locations) >= maxRoutes:
		t.addGap(d, "%s: there are too many locations", d)
	default:
		l.block = t.readBlock(d, parent)
		parent.locations = append(parent.locations, l)
		if isRegex {
			for _, nested := range l.locations {
				t.addGap(nested.directive, "%s: a location inside a regular expression's is left out", nested)
			}
		}
	}
}

// canBeatRegexes reports whether the location, or one inside it, can win over a
// regular expression beside it. An ordinary prefix location cannot.
func (l *location) canBeatRegexes() bool {
	if l.skipsRegexes || l.kind != prefixLocation {
		return true
	}
	return slices.ContainsFunc(l.locations, (*location).canBeatRegexes)
}
