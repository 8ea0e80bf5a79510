package rule

import (
	"net/url"
	"strings"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule/key"
)

// omittedParameters stands for the parameters of a path's segment. It keeps the ';', so that a
// replay of the log matches the path as the gateway did.
const omittedParameters = ";*"

// wordSeparators may set an API key off from the rest of its segment, as in
// "key=KEY" and "KEY.json".
const wordSeparators = "=:,.@&/"

// appendRedacted adds a path without its secrets. The parameters of its segments,
// where servers put sessions, are left out. A credential shows as its digest.
func (s *Set) appendRedacted(dst []byte, path string) []byte {
	for {
		segment, rest, more := strings.Cut(path, "/")
		dst = s.appendSegment(dst, segment)
		if !more {
			return dst
		}
		dst = append(dst, '/')
		path = rest
	}
}

func (s *Set) appendSegment(dst []byte, segment string) []byte {
	decoded := segment
	if unescaped, err := url.PathUnescape(segment); err == nil {
		decoded = unescaped
	}
	if s.IsCredential(decoded) || isCookielessSession(decoded) {
		return key.AppendDigest(dst, decoded)
	}
	if name, found := cutParameters(segment); found {
		dst = s.appendSegment(dst, name)
		return append(dst, omittedParameters...)
	}
	if s.hasCredentialWord(decoded) {
		return key.AppendDigest(dst, decoded)
	}
	return append(dst, segment...)
}

// cutParameters returns what stands before a segment's first ';', escaped or not.
func cutParameters(segment string) (name string, found bool) {
	name = segment
	for _, semicolon := range [...]string{";", "%3B", "%3b"} {
		name, _, _ = strings.Cut(name, semicolon)
	}
	return name, len(name) < len(segment)
}

// isCookielessSession finds the segment in which ASP.NET keeps one: "(S(id))".
func isCookielessSession(segment string) bool {
	return len(segment) > 3 && segment[0] == '(' && segment[2] == '(' && strings.HasSuffix(segment, "))")
}

// hasCredentialWord looks among the words of a segment that has several. A key may
// hold separators itself, so it also tries all that follows the first one, and all
// that precedes the last.
func (s *Set) hasCredentialWord(segment string) bool {
	first := strings.IndexAny(segment, wordSeparators)
	if first < 0 {
		return false
	}
	last := strings.LastIndexAny(segment, wordSeparators)
	if s.IsCredential(segment[first+1:]) || s.IsCredential(segment[:last]) {
		return true
	}
	isSeparator := func(c rune) bool { return strings.ContainsRune(wordSeparators, c) }
	for word := range strings.FieldsFuncSeq(segment, isSeparator) {
		if s.IsCredential(word) {
			return true
		}
	}
	return false
}

// minTokenBytes tells a JWT from a name such as "eye.min.js".
const minTokenBytes = 40

// IsCredential reports whether text is a JWT, or an API key that is configured or
// has been looked up.
func (s *Set) IsCredential(text string) bool {
	if len(text) >= minTokenBytes && identity.LooksLikeJWT(text) {
		return true
	}
	return s.Identity.KnowsKey(text)
}
