package http1

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// UnknownLength stands for the length of a body that no header states.
const UnknownLength = -1

// A Framing is what a message's head says about where its body ends, and whether the
// connection ends with it.
type Framing struct {
	ContentLength    int64
	hasContentLength bool
	WantsClose       bool
}

// AddField updates the framing from one header field. It reports false for a field
// that makes the message one for net/http to read.
func (f *Framing) AddField(name, value string) (plain bool) {
	switch name {
	case "Content-Length":
		length, err := strconv.ParseInt(value, 10, 64)
		if err != nil || f.hasContentLength || !digits.containsAll(value) {
			return false
		}
		f.ContentLength = length
		f.hasContentLength = true
		return true
	case "Connection":
		if !IsToken(value) {
			return false // EqualFold would also match letters that are not ASCII
		}
		if strings.EqualFold(value, "close") {
			f.WantsClose = true
			return true
		}
		return strings.EqualFold(value, "keep-alive")
	case "Transfer-Encoding", "Trailer", "Upgrade":
		return false
	default:
		return true
	}
}

// IsHopByHop reports whether the field with this canonical name is hop-by-hop: it is
// about one connection, so a proxy never passes it on. That includes Content-Length,
// because the gateway writes each message's framing itself.
func IsHopByHop(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Upgrade",
		"Content-Length", "Te", "Trailer", "Transfer-Encoding",
		"Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection":
		return true
	default:
		return false
	}
}

// CleanTrailer removes the fields that must not follow a body, and returns trailer.
func CleanTrailer(trailer http.Header) http.Header {
	maps.DeleteFunc(trailer, func(name string, _ []string) bool {
		return !IsToken(name) || IsHopByHop(name) || !httpguts.ValidTrailerHeader(name)
	})
	return trailer
}

// TrailerNames returns those of a clean trailer, in order.
func TrailerNames(trailer http.Header) []string { return slices.Sorted(maps.Keys(trailer)) }

// StatusAllowsBody reports whether a response with this status may have a body.
func StatusAllowsBody(status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}

// ResponseHasBody reports whether a body follows the head of a response with this
// status to a request with this method.
func ResponseHasBody(method string, status int) bool {
	return method != http.MethodHead && StatusAllowsBody(status)
}
