package match

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/noren/noren/internal/request"
)

// A Pattern is a path to match: /login is exact, /api/ is a subtree, and
// /orders/{id} captures a segment.
type Pattern struct {
	text     string
	segments []segment
	subtree  bool
}

type segment struct {
	text    string // a literal, or the name of a parameter
	isParam bool
}

var paramSegment = regexp.MustCompile(`^\{([\w-]+)\}$`)

// ParsePattern reads a path pattern.
func ParsePattern(text string) (*Pattern, error) {
	switch {
	case !strings.HasPrefix(text, "/"):
		return nil, errors.New("a path starts with /")
	case strings.Contains(text, "*") || strings.Contains(text, "...}"):
		return nil, errors.New("there are no wildcards: /api/ matches everything below /api, and /a/{name}/b any one segment")
	case strings.Contains(text, "/:"):
		return nil, errors.New("write a parameter as {id}, not :id")
	case strings.ContainsAny(text, "?#"):
		return nil, errors.New("a path has no query or fragment")
	case strings.ContainsAny(text, " \t"):
		return nil, errors.New("write several paths as a list, [/a, /b], and a space as %20")
	}
	var path request.Path
	err := path.Read(text)
	if err != nil || path.Unusual || strings.ReplaceAll(path.Raw, request.EncodedSlash, "/") != path.Normal {
		return nil, errors.New(`write the path plainly: no ';', '\', '//', dot segment or stray '%'`)
	}

	p := &Pattern{text: text, subtree: strings.HasSuffix(text, "/")}
	for part := range strings.FieldsFuncSeq(path.Raw, func(r rune) bool { return r == '/' }) {
		name := paramSegment.FindStringSubmatch(part)
		switch {
		case name != nil && p.HasParam(name[1]):
			return nil, errors.New("two parameters have the same name")
		case name != nil:
			p.segments = append(p.segments, segment{text: name[1], isParam: true})
		case strings.ContainsAny(part, "{}"):
			return nil, errors.New("a {parameter} takes a whole segment; use path_regex for a part of one")
		default:
			p.segments = append(p.segments, segment{text: part})
		}
	}
	return p, nil
}

// String returns the pattern as it was written.
func (p *Pattern) String() string { return p.text }

// HasParam reports whether the pattern captures {name}.
func (p *Pattern) HasParam(name string) bool {
	return slices.Contains(p.segments, segment{text: name, isParam: true})
}

// Includes reports whether p matches every path that other does.
func (p *Pattern) Includes(other *Pattern) bool {
	n := len(p.segments)
	switch {
	case n > len(other.segments):
		return false
	case n == len(other.segments) && p.subtree != other.subtree:
		return false
	case n < len(other.segments) && !p.subtree:
		return false
	}
	return slices.EqualFunc(p.segments, other.segments[:n], func(a, b segment) bool { return a.isParam || a == b })
}

func (p *Pattern) matchesAny(paths []string, how strictness) bool {
	for _, path := range paths {
		if _, ok := p.match(path, how, ""); ok {
			return true
		}
	}
	return false
}

// match compares path with the pattern, and returns what {param} captured.
// A generous match ignores letter case and the final slash.
func (p *Pattern) match(path string, how strictness, param string) (captured string, ok bool) {
	for _, want := range p.segments {
		if len(path) < 2 {
			return "", false
		}
		got, _, _ := strings.Cut(path[1:], "/")
		path = path[1+len(got):]
		switch {
		case want.isParam && got != "":
			if want.text == param {
				captured = got
			}
		case got == want.text, how == generous && strings.EqualFold(got, want.text):
		default:
			return "", false
		}
	}
	if p.subtree {
		return captured, how == generous || path != ""
	}
	return captured, path == ""
}

// A Regex is a regular expression over the decoded path. It is not anchored.
type Regex struct {
	exact, anyCase *regexp.Regexp
}

// ParseRegex reads an expression in RE2 syntax.
func ParseRegex(text string) (*Regex, error) {
	exact, err := regexp.Compile(text)
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, errors.New(string(fault.Code) + " (the syntax is RE2)")
	}
	anyCase, err := regexp.Compile("(?i)" + text)
	return &Regex{exact: exact, anyCase: anyCase}, err
}

// String returns the expression as it was written.
func (r *Regex) String() string { return r.exact.String() }

// matchesAny, if generous, ignores letter case and the final slash, and also tries
// the path as it was sent.
func (r *Regex) matchesAny(s *Subject, paths []string, how strictness) bool {
	if slices.ContainsFunc(paths, r.exact.MatchString) {
		return true
	}
	if how != generous {
		return false
	}
	for _, path := range paths {
		if r.anyCase.MatchString(path) || r.anyCase.MatchString(path+"/") {
			return true
		}
	}
	return r.exact.MatchString(s.Path.Raw) || r.exact.MatchString(s.Path.Normal)
}
