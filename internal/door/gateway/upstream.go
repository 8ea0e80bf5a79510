package gateway

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/door"
	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/match"
	"github.com/noren/noren/internal/upstream"
)

// An Upstream is where, and how, a route's requests are sent.
type Upstream struct {
	URLs        []*url.URL // they all have one path, and all or none have TLS
	Timeout     time.Duration
	StripPrefix string
	SetHeaders  map[string]string // by canonical name
}

// URLAt returns the first of the URLs that leads to an open port of this machine, or nil.
func (u Upstream) URLAt(open *net.TCPAddr) *url.URL {
	i := slices.IndexFunc(u.URLs, func(candidate *url.URL) bool {
		ip := net.ParseIP(strings.Replace(candidate.Hostname(), "localhost", "127.0.0.1", 1))
		isLoopbackOfAny := ip.IsLoopback() && open.IP.IsUnspecified()
		return request.Port(candidate) == strconv.Itoa(open.Port) && (ip.Equal(open.IP) || isLoopbackOfAny)
	})
	if i < 0 {
		return nil
	}
	return u.URLs[i]
}

// PathFor returns a request's path as the upstream is to see it, or else why the
// request cannot be forwarded. The zero Upstream takes no request.
func (u Upstream) PathFor(s *rule.Subject) (path string, refusal door.Answer) {
	if s.MayBeTrace() {
		// The response might show the caller headers of ours, which may be secrets.
		return "", door.MethodNotAllowed("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS", "TRACE is not forwarded.")
	}
	if len(u.URLs) == 0 {
		return "", door.Problem(http.StatusNotFound, "No route takes this request.")
	}
	path, staysInside := request.Rebase(s.Path.Sent, u.StripPrefix, u.URLs[0].EscapedPath())
	if !staysInside {
		return "", door.Problem(http.StatusBadRequest, request.PathEscapesMessage)
	}
	return path, door.Answer{}
}

func (u Upstream) hasTLS() bool { return u.URLs[0].Scheme == "https" }

// hostFor returns the Host that the upstream is sent, given the caller's. An empty one
// stands for the replica's own name.
func (u Upstream) hostFor(callers string) string {
	if host, isSet := u.SetHeaders["Host"]; isSet {
		return host
	}
	if u.hasTLS() {
		return ""
	}
	return callers
}

// A route is an upstream that is ready for use.
type route struct {
	Upstream
	name  string // may be empty
	group *upstream.Group
}

func prepareRoutes(upstreams map[*match.Route]Upstream, pools *upstream.Pools) map[*match.Route]*route {
	routes := map[*match.Route]*route{}
	var inOrder []*route
	var urls [][]*url.URL
	for matched, u := range upstreams {
		prepared := &route{Upstream: u}
		if matched != nil {
			prepared.name = matched.Name
		}
		routes[matched] = prepared
		inOrder = append(inOrder, prepared)
		urls = append(urls, u.URLs)
	}
	for i, group := range pools.Replace(urls) {
		inOrder[i].group = group
	}
	return routes
}
