package nginx

import (
	"cmp"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

const maxRoutes = 1000

type locationKind int

const (
	prefixKind locationKind = iota
	exactKind
	regexKind
)

type location struct {
	*block
	kind         locationKind
	path         string // or the regular expression
	beatsRegexes bool   // ^~
}

var locationModifier = regexp.MustCompile(`^(=|\^~|~\*|~)?(?s:(.*))$`)

func (t *translator) readLocation(d *directive, parent *block) {
	parts := locationModifier.FindStringSubmatch(strings.Join(d.args, ""))
	modifier := parts[1]
	l := &location{path: parts[2], beatsRegexes: modifier == "^~"}
	switch modifier {
	case "=":
		l.kind = exactKind
	case "~":
		l.kind = regexKind
	case "~*":
		l.kind, l.path = regexKind, "(?i)"+l.path
	}
	switch {
	case l.kind != regexKind && strings.HasPrefix(l.path, "@"):
		t.gap(d, "%s: noren has no internal redirects, so it is left out", d)
	case len(d.args) == 0, len(d.args) > 2, !utf8.ValidString(l.path), l.kind != regexKind && !strings.HasPrefix(l.path, "/"):
		t.gap(d, "%s: it names no path, so it is left out", d)
	case l.kind == regexKind && !isValidRoute("match: {path_regex: "+quote(l.path)+"}"):
		t.gap(d, "%s: the expression is not in RE2 syntax, so the location is left out", d)
	case len(parent.locations) >= maxRoutes:
		t.gap(d, "%s: there are too many locations", d)
	default:
		l.block = t.readBlock(d, parent)
		parent.locations = append(parent.locations, l)
		if l.kind == regexKind {
			for _, nested := range l.locations {
				t.gap(nested.directive, "%s: a location inside a regular expression's is left out", nested)
			}
		}
	}
}

// A choice sends requests to a location. A regular expression may compete only
// for the paths within some prefix.
type choice struct {
	*location
	within string
}

// precedence lists choices so that the first to match is the location that nginx picks.
type precedence []choice

// add lists what lies within a prefix location, and then the location itself.
// The outer regular expressions are tried after its own.
func (p *precedence) add(parent *location, outer []*location) {
	if len(*p) > maxRoutes {
		return
	}
	var prefixes, regexes []*location
	for _, l := range parent.locations {
		switch l.kind {
		case exactKind:
			*p = append(*p, choice{location: l})
		case prefixKind:
			prefixes = append(prefixes, l)
		case regexKind:
			regexes = append(regexes, l)
		}
	}
	regexes = append(regexes, outer...)
	slices.SortStableFunc(prefixes, func(a, b *location) int { return cmp.Compare(len(b.path), len(a.path)) })

	// A prefix that can win over an expression goes before them, and so must
	// the longer prefixes that it would hide.
	early := slices.DeleteFunc(slices.Clone(prefixes), func(l *location) bool { return !l.canBeatRegexes() })
	var late []*location
	for _, l := range prefixes {
		switch {
		case l.beatsRegexes:
			p.add(l, outer)
		case slices.ContainsFunc(early, func(e *location) bool { return strings.HasPrefix(l.path, e.path) }):
			p.add(l, regexes)
		default:
			late = append(late, l)
		}
	}
	for _, l := range regexes {
		if start := fixedStart(l.path); parent.path == "/" || strings.HasPrefix(start, parent.path) {
			*p = append(*p, choice{location: l})
		} else if strings.HasPrefix(parent.path, start) {
			*p = append(*p, choice{l, parent.path})
		}
	}
	for _, l := range late {
		p.add(l, nil)
	}
	*p = append(*p, choice{location: parent})
}

func (l *location) canBeatRegexes() bool {
	return l.beatsRegexes || l.kind != prefixKind || slices.ContainsFunc(l.locations, (*location).canBeatRegexes)
}

// fixedStart returns text that every path which the expression matches starts with.
func fixedStart(expression string) string {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil || tree.Op != syntax.OpConcat || len(tree.Sub) < 2 || tree.Sub[0].Op != syntax.OpBeginText ||
		tree.Sub[1].Op != syntax.OpLiteral || tree.Sub[1].Flags&syntax.FoldCase != 0 {
		return ""
	}
	return string(tree.Sub[1].Rune)
}

// hides reports whether c takes every request of a later choice.
func (c choice) hides(later choice) bool {
	switch {
	case c.kind != prefixKind:
		return c.kind == later.kind && c.path == later.path && (c.within == "" || c.within == later.within)
	case later.kind == regexKind:
		return strings.HasPrefix(cmp.Or(later.within, "/"), c.path)
	default:
		return strings.HasPrefix(later.path, c.path)
	}
}

// plainPath matches the paths that mean the same as a noren pattern.
var plainPath = regexp.MustCompile(`^(/\.?[\w~@+-][\w.~@+-]*)*/?$`)

func isSubtree(path string) bool { return plainPath.MatchString(path) && strings.HasSuffix(path, "/") }

// condition returns the fields of a match, if noren can express the choice.
func (c choice) condition() (fields []string, ok bool) {
	switch {
	case c.within != "":
		return []string{"path: " + quote(c.within), "path_regex: " + quote(c.path)}, isSubtree(c.within)
	case c.kind == regexKind:
		return []string{"path_regex: " + quote(c.path)}, true
	case c.kind == prefixKind && c.path == "/":
		return nil, true
	case plainPath.MatchString(c.path) && isSubtree(c.path) == (c.kind == prefixKind):
		return []string{"path: " + quote(c.path)}, true
	case c.kind == exactKind:
		return []string{"path_regex: " + quote("^"+regexp.QuoteMeta(c.path)+"$")}, true
	default:
		return []string{"path_regex: " + quote("^"+regexp.QuoteMeta(c.path))}, true
	}
}
