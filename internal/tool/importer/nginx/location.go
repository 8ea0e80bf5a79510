package nginx

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/noren/noren/internal/config"
)

type locationKind int

const (
	prefixLocation locationKind = iota
	exactLocation
	regexLocation
	namedLocation
	unusableLocation // noren cannot match it
)

// ignoreCase starts a regular expression that ignores letter case.
const ignoreCase = "(?i)"

type location struct {
	*block
	kind         locationKind
	path         string         // or the regular expression, or the name with its @
	regex        *regexp.Regexp // for a regexLocation
	start        string         // what every path that it matches starts with
	skipsRegexes bool           // it has the modifier ^~
	problem      string         // for an unusableLocation
}

// modifierAndPath splits a location's arguments, which need no space between them.
var modifierAndPath = regexp.MustCompile(`^(=|\^~|~\*|~)?(?s:(.*))$`)

func newLocation(b *block) *location {
	match := modifierAndPath.FindStringSubmatch(strings.Join(b.args, ""))
	modifier := match[1]
	l := &location{block: b, path: match[2], start: match[2], skipsRegexes: modifier == "^~"}
	wellFormed := (len(b.args) == 1 || len(b.args) == 2) && utf8.ValidString(l.path)
	switch {
	case !wellFormed:
		l.reject("its arguments are not understood")
	case modifier == "~":
		l.setRegex(l.path)
	case modifier == "~*":
		l.setRegex(ignoreCase + l.path)
	case strings.HasPrefix(l.path, "@"):
		l.kind = namedLocation
	case !strings.HasPrefix(l.path, "/"):
		l.reject("it names no path")
	case modifier == "=":
		l.kind = exactLocation
	}
	if l.kind == regexLocation {
		for _, nested := range b.locations {
			nested.reject("it lies inside the location of a regular expression")
		}
	}
	return l
}

func (b *block) addLocation(l *location) {
	if len(b.locations) >= config.MaxRoutes {
		l.reject("there are too many locations")
	}
	b.locations = append(b.locations, l)
}

func (l *location) setRegex(expression string) {
	regex, err := regexp.Compile(expression)
	if err != nil || expression == "" {
		l.reject("the expression is not in RE2 syntax")
		return
	}
	l.kind = regexLocation
	l.path = expression
	l.regex = regex
	l.start = literalPrefix(expression)
}

func (l *location) reject(problem string) {
	l.kind = unusableLocation
	l.problem = problem
}

// matches reports whether the location would take path, or a name with its @, if no other did.
func (l *location) matches(path string) bool {
	switch l.kind {
	case prefixLocation:
		return strings.HasPrefix(path, l.path)
	case regexLocation:
		return l.regex.MatchString(path)
	default:
		return path == l.path
	}
}

// canBeatRegexes reports whether the location, or one inside it, can win over a
// regular expression beside it. An ordinary prefix location cannot.
func (l *location) canBeatRegexes() bool {
	if l.skipsRegexes || l.kind == exactLocation || l.kind == regexLocation {
		return true
	}
	return l.kind == prefixLocation && slices.ContainsFunc(l.locations, (*location).canBeatRegexes)
}
