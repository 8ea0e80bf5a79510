package nginx

import (
	"cmp"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/importer"
)

// A candidate is a location at one place in the order of matching. A regular
// expression's location may be a candidate at several places.
type candidate struct {
	*location
	onlyUnder string // if set, the regular expression applies only to paths with this prefix
}

// takes reports whether the candidate would take path if no earlier one did.
func (c candidate) takes(path string) bool {
	return strings.HasPrefix(path, c.onlyUnder) && c.matches(path)
}

// A matchOrder lists candidates so that the first to match a path is the location that
// nginx picks. noren's routes are matched in that way.
type matchOrder []candidate

// addTree lists the locations inside a prefix location, and then that location itself.
// outerRegexes are those of the enclosing levels, which nginx tries after its own.
func (o *matchOrder) addTree(parent *location, outerRegexes []*location) {
	if len(*o) > config.MaxRoutes {
		return
	}
	var prefixes, regexes []*location
	for _, l := range parent.locations {
		switch l.kind {
		case exactLocation:
			*o = append(*o, candidate{location: l})
		case prefixLocation:
			prefixes = append(prefixes, l)
		case regexLocation:
			regexes = append(regexes, l)
		default: // no path leads to it
		}
	}
	regexes = append(regexes, outerRegexes...)
	longestFirst := func(a, b *location) int { return cmp.Compare(len(b.path), len(a.path)) }
	slices.SortStableFunc(prefixes, longestFirst)

	var afterRegexes []*location
	for _, l := range prefixes {
		switch {
		case l.skipsRegexes:
			o.addTree(l, outerRegexes)
		case mustPrecedeRegexes(l, prefixes):
			o.addTree(l, regexes)
		default:
			afterRegexes = append(afterRegexes, l)
		}
	}
	for _, l := range regexes {
		o.addRegex(l, parent.path)
	}
	for _, l := range afterRegexes {
		o.addTree(l, nil)
	}
	*o = append(*o, candidate{location: parent})
}

// mustPrecedeRegexes reports whether l goes before the regular expressions. A prefix
// that can win over them does, and so do the longer prefixes that it would shadow.
func mustPrecedeRegexes(l *location, prefixes []*location) bool {
	return slices.ContainsFunc(prefixes, func(other *location) bool {
		return strings.HasPrefix(l.path, other.path) && other.canBeatRegexes()
	})
}

// addRegex lists a regular expression's location for the paths that start with prefix.
// It is left out if it can match none of them.
func (o *matchOrder) addRegex(l *location, prefix string) {
	switch {
	case prefix == "/" || strings.HasPrefix(l.start, prefix):
		*o = append(*o, candidate{location: l}) // it can match no other paths anyway
	case strings.HasPrefix(prefix, l.start):
		*o = append(*o, candidate{location: l, onlyUnder: prefix})
	}
}

// literalPrefix returns the TEXT of an expression that starts with ^TEXT, or "".
func literalPrefix(expression string) string {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil || tree.Op != syntax.OpConcat || len(tree.Sub) < 2 {
		return ""
	}
	anchor := tree.Sub[0]
	text := tree.Sub[1]
	ignoresCase := text.Flags&syntax.FoldCase != 0
	if anchor.Op != syntax.OpBeginText || text.Op != syntax.OpLiteral || ignoresCase {
		return ""
	}
	return string(text.Rune)
}

// shadows reports whether any candidate in the list takes every request of later.
func (o *matchOrder) shadows(later candidate) bool {
	return slices.ContainsFunc(*o, func(earlier candidate) bool { return earlier.shadows(later) })
}

// shadows reports whether c takes every request of a later candidate.
func (c candidate) shadows(later candidate) bool {
	switch {
	case c.kind != prefixLocation:
		samePattern := c.kind == later.kind && c.path == later.path
		return samePattern && (c.onlyUnder == "" || c.onlyUnder == later.onlyUnder)
	case later.kind == regexLocation:
		return strings.HasPrefix(cmp.Or(later.onlyUnder, "/"), c.path)
	default:
		return strings.HasPrefix(later.path, c.path)
	}
}

// plainPath matches the paths in which no character has a special meaning to noren.
var plainPath = regexp.MustCompile(`^(/\.?[\w~@+-][\w.~@+-]*)*/?$`)

// isSubtree reports whether noren reads path as a prefix of other paths.
func isSubtree(path string) bool { return plainPath.MatchString(path) && strings.HasSuffix(path, "/") }

// isSinglePath reports whether noren reads path as exactly that path.
func isSinglePath(path string) bool {
	return plainPath.MatchString(path) && !strings.HasSuffix(path, "/")
}

// condition returns what the candidate matches, if noren can express that.
func (c candidate) condition() (condition importer.Condition, ok bool) {
	switch {
	case c.onlyUnder != "":
		return importer.Condition{"path": {c.onlyUnder}, "path_regex": {c.path}}, isSubtree(c.onlyUnder)
	case c.kind == regexLocation:
		return importer.Condition{"path_regex": {c.path}}, true
	case c.kind == exactLocation && isSinglePath(c.path):
		return importer.Condition{"path": {c.path}}, true
	case c.kind == exactLocation:
		return importer.Condition{"path_regex": {"^" + regexp.QuoteMeta(c.path) + "$"}}, true
	case c.path == "/":
		return importer.Condition{}, true
	case isSubtree(c.path):
		return importer.Condition{"path": {c.path}}, true
	default:
		return importer.Condition{"path_regex": {"^" + regexp.QuoteMeta(c.path)}}, true
	}
}
