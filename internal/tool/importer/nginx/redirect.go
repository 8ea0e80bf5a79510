package nginx

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// A site is a server with its locations in the order of matching.
type site struct {
	*block
	candidates matchOrder
}

func newSite(server *block) *site {
	// The server itself takes the requests that match none of its locations.
	catchAll := &location{block: server, path: "/", start: "/"}
	s := &site{block: server}
	if server.returnsEarly() {
		s.candidates = matchOrder{{location: catchAll}}
	} else {
		s.candidates.addTree(catchAll, nil)
	}
	return s
}

// find returns the location that an internal redirect leads to, or nil if that is not
// known. The target is a path, or a name with its @.
func (s *site) find(target string) *location {
	if strings.HasPrefix(target, "@") {
		for _, l := range s.locations {
			if l.kind == namedLocation && l.path == target {
				return l
			}
		}
		return nil
	}
	path, _, _ := strings.Cut(target, "?")
	path, _, _ = strings.Cut(path, "$is_args")
	path = strings.TrimSuffix(strings.TrimSuffix(path, "$uri"), "$request_uri")
	if strings.Contains(path, "$") {
		return nil
	}
	for _, c := range s.candidates {
		if c.takes(path) {
			return c.location
		}
	}
	return nil
}

// errorPage returns the error_page for a status, or nil.
func (b *block) errorPage(status int) *directive {
	for _, d := range b.inherited("error_page") {
		if d.hasArg(strconv.Itoa(status)) {
			return d
		}
	}
	return nil
}

// fallback returns the location that l hands a request to if it does not answer that
// from a file, or nil.
func (s *site) fallback(l *location) *location {
	var page *directive
	switch {
	case l.returnsEarly():
		page = l.errorPage(parseCount(l.own("return").arg(0)))
	case l.pass() != nil:
		return nil
	case l.own("try_files") != nil && !strings.HasPrefix(l.own("try_files").lastArg(), "="):
		return s.find(l.own("try_files").lastArg())
	default:
		page = l.errorPage(http.StatusNotFound)
	}
	if target := page.lastArg(); strings.HasPrefix(target, "@") {
		return s.find(target)
	}
	return nil
}

// chain returns l, and then each location that its requests are handed to.
func (s *site) chain(l *location) []*location {
	const maxRedirects = 10 // as in nginx
	chain := []*location{l}
	for len(chain) <= maxRedirects {
		l = s.fallback(l)
		if l == nil || slices.Contains(chain, l) {
			break
		}
		chain = append(chain, l)
	}
	return chain
}

// isOnlyErrorPage reports whether l is there only to serve the page of an error_page.
func (s *site) isOnlyErrorPage(l *location) bool {
	isTarget := func(d *directive) bool { return d.lastArg() == l.path }
	hasPage := func(b *block) bool { return slices.ContainsFunc(b.inherited("error_page"), isTarget) }
	if l.kind != exactLocation || l.pass() != nil {
		return false
	}
	return hasPage(s.block) || slices.ContainsFunc(s.candidates, func(c candidate) bool { return hasPage(c.block) })
}
