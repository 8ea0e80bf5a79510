package engine

import (
	"net/url"
	"strings"

	"github.com/noren/noren/internal/identity"
	"github.com/noren/noren/internal/rule/key"
)

// omitted stands for the parameters of a path's segment. It keeps the ';', so that a
// replay of the log matches the path as the gateway did.
const omitted = ";*"

// wordSeparators may set an API key off from the rest of its segment, as in
// "key=KEY" and "KEY.json".
const wordSeparators = "=:,.@&/"

// AppendPath adds the request's path to dst, fit to be shown.
func (v *Verdict) AppendPath(dst []byte) []byte {
	return v.engine.rules.appendRedacted(dst, v.Subject.Path.Sent)
}

// appendRedacted adds a path without its secrets. The parameters of its segments,
// where servers put sessions, are left out. A credential shows as its digest.
func (r *Rules) appendRedacted(dst []byte, path string) []byte {
	for {
		segment, rest, more := strings.Cut(path, "/")
		dst = r.appendSegment(dst, segment)
		if !more {
			return dst
		}
		dst = append(dst, '/')
		path = rest
	}
}

func (r *Rules) appendSegment(dst []byte, segment string) []byte {
	decoded := segment
	if unescaped, err := url.PathUnescape(segment); err == nil {
		decoded = unescaped
	}
	if r.IsCredential(decoded) || isCookielessSession(decoded) {
		return key.AppendDigest(dst, decoded)
	}
	if name, found := cutParameters(segment); found {
		dst = r.appendSegment(dst, name)
		return append(dst, omitted...)
	}
	if r.hasCredentialWord(decoded) {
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
func (r *Rules) hasCredentialWord(segment string) bool {
	first := strings.IndexAny(segment, wordSeparators)
	if first < 0 {
		return false
	}
	last := strings.LastIndexAny(segment, wordSeparators)
	if r.IsCredential(segment[first+1:]) || r.IsCredential(segment[:last]) {
		return true
	}
	isSeparator := func(c rune) bool { return strings.ContainsRune(wordSeparators, c) }
	for word := range strings.FieldsFuncSeq(segment, isSeparator) {
		if r.IsCredential(word) {
			return true
		}
	}
	return false
}

// minTokenBytes tells a JWT from a name such as "eye.min.js".
const minTokenBytes = 40

// IsCredential reports whether text is a JWT, or an API key that is configured or
// has been looked up.
func (r *Rules) IsCredential(text string) bool {
	if len(text) >= minTokenBytes && identity.LooksLikeJWT(text) {
		return true
	}
	return r.Identity.KnowsKey(text)
}

// shownSource is [Verdict.keySource] with the secrets taken out of the path.
func (v *Verdict) shownSource(limit *Limit) key.Source {
	source := v.keySource(limit)
	if !limit.Key.Has(key.Path) && !limit.Key.Has(key.Param) {
		return source
	}
	v.shownPart = v.AppendPath(v.shownPart[:0])
	if string(v.shownPart) == v.Subject.Path.Sent {
		return source
	}
	redacted := v.Subject
	redacted.Path.Readings = nil                // or Read would overwrite the request's own
	_ = redacted.Path.Read(string(v.shownPart)) // it is no less valid than the original
	source.Subject = &redacted
	return source
}
