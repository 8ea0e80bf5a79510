package request

import (
	"cmp"
	"net/url"
	"strings"
)

// PathEscapesMessage is what a caller is told when [Rebase] refuses its path.
const PathEscapesMessage = "Bad request: the path climbs out of its route."

// Rebase takes a path as it was sent, and replaces its prefix with base, which is the
// upstream's own path. It refuses a path whose ".." would climb out of base.
func Rebase(sent, prefix, base string) (path string, ok bool) {
	base = strings.TrimSuffix(base, "/")
	if base == "" && prefix == "" {
		return sent, true
	}
	rest := stripPrefix(sent, prefix)
	if rest != "" {
		var below Path
		err := below.Read(rest)
		if err != nil || below.AboveRoot {
			return "", false
		}
	}
	return cmp.Or(base+rest, "/"), true
}

// stripPrefix removes whole segments from a path as it was sent, however they are escaped.
func stripPrefix(sent, prefix string) string {
	rest := sent
	for prefixSegment := range strings.SplitSeq(strings.TrimPrefix(prefix, "/"), "/") {
		if prefixSegment == "" || rest == "" {
			return sent
		}
		segment, _, _ := strings.Cut(rest[1:], "/")
		got, _ := url.PathUnescape(segment)
		want, _ := url.PathUnescape(prefixSegment)
		if got != want {
			return sent
		}
		rest = rest[1+len(segment):]
	}
	return rest
}
