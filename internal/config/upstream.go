package config

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/noren/noren/internal/request"
	"github.com/noren/noren/internal/upstream"
)

const (
	maxReplicas = 1000

	// maxSocketPathBytes is what every system allows.
	maxSocketPathBytes = 103
)

// readUpstream reads one URL or a list of them. It returns nil if there is none.
func readUpstream(v value) []*url.URL {
	urls := nonEmptyListOf(v.asSecret(), parseReplica)
	for i, u := range urls {
		switch {
		case i == maxReplicas:
			v.failf("upstream lists %d replicas; the most is %d", len(urls), maxReplicas)
			return urls
		case slices.ContainsFunc(urls[:i], func(earlier *url.URL) bool { return isSameServer(earlier, u) }):
			v.failf("upstream lists %s twice", upstream.Origin(u))
		case isHTTPS(u) != isHTTPS(urls[0]):
			v.failf("upstream mixes https with plain replicas, which would get what was meant to be encrypted; use one or the other")
		case strings.TrimSuffix(u.EscapedPath(), "/") != strings.TrimSuffix(urls[0].EscapedPath(), "/"):
			v.failf("the replicas of an upstream need the same path; for different ones, use routes")
		}
	}
	return urls
}

// parseReplica reads the URL of an API, or unix: and the path of a socket.
func parseReplica(text string) (*url.URL, error) {
	scheme, path, _ := strings.Cut(text, ":")
	if !strings.EqualFold(scheme, upstream.UnixScheme) {
		if strings.Count(text, "://") > 1 && strings.ContainsAny(text, ", ") {
			return nil, errors.New("write several replicas as a [list]")
		}
		return ParseUpstream(text)
	}
	if strings.HasPrefix(path, "///") {
		path = path[len("//"):]
	}
	switch {
	case !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//"):
		return nil, errors.New("write the whole path of the socket, as in unix:/run/api.sock")
	case len(path) > maxSocketPathBytes:
		return nil, errors.New("the path of a socket can have at most 103 bytes")
	default:
		return &url.URL{Scheme: upstream.UnixScheme, Opaque: path}, nil
	}
}

func isSameServer(a, b *url.URL) bool {
	return strings.EqualFold(a.Hostname(), b.Hostname()) && request.Port(a) == request.Port(b) && a.Opaque == b.Opaque
}

func isHTTPS(u *url.URL) bool { return u.Scheme == "https" }

// DescribeUpstream lists an upstream's URLs without their path, which may hold a token.
func DescribeUpstream(urls []*url.URL) string {
	origins := make([]string, len(urls))
	for i, u := range urls {
		origins[i] = upstream.Origin(u)
	}
	return strings.Join(origins, " or ")
}
