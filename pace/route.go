package pace

import (
	"net/http"
	"regexp"
	"strings"
)

// A route is a kind of request. Requests with the same route are expected to spend
// the same budgets. The examples are for GET /api/v10/channels/42/messages.
type route struct {
	endpoint string // the method and the path without its IDs: "GET /api/v10/channels/*/messages"
	section  string // the path's first segment after any version: "/channels"
	firstID  string // "42"
}

// The bounds on the size of a route.
const (
	maxSegments     = 8
	maxSegmentBytes = 32
)

var versionPattern = regexp.MustCompile(`^(api|v?\d{1,2}(\.\d+)?|v\d\w*)$`)

func routeOf(r *http.Request) route {
	rt := route{endpoint: truncate(r.Method) + " "}
	depth := 0
	for segment := range strings.SplitSeq(r.URL.Path, "/") {
		if segment == "" {
			continue
		}
		depth++
		if depth > maxSegments {
			break
		}
		rt.addSegment(segment)
	}
	return rt
}

func (rt *route) addSegment(segment string) {
	if rt.section == "" && isVersion(segment) {
		rt.endpoint += "/" + segment
		return
	}
	if isID(segment) {
		if rt.firstID == "" {
			rt.firstID = strings.Clone(truncate(segment)) // a substring would keep the whole path in memory
		}
		segment = "*"
	}
	rt.endpoint += "/" + segment
	if rt.section == "" {
		rt.section = "/" + segment
	}
}

func isVersion(segment string) bool {
	return len(segment) <= maxSegmentBytes && versionPattern.MatchString(segment)
}

func isID(segment string) bool {
	return len(segment) > maxSegmentBytes || strings.ContainsAny(segment, "0123456789")
}

func truncate(text string) string { return text[:min(len(text), maxSegmentBytes)] }
