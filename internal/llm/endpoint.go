package llm

import (
	"net/http"
	"slices"
	"strings"

	"github.com/noren/noren/internal/request"
)

// An Endpoint is what a request's method and path say of its spending. One that
// is neither free nor metered may spend where noren cannot see it.
type Endpoint struct {
	API    *API // nil unless the request is metered
	IsFree bool
}

// EndpointOf recognises a request by the end of its path.
func EndpointOf(r *request.View) Endpoint {
	if len(r.Methods) > 1 || isUpgrade(r) {
		return Endpoint{}
	}
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodDelete, http.MethodOptions:
		return Endpoint{IsFree: true}
	case http.MethodPost:
		return endpointAt(&r.Path)
	default:
		return Endpoint{}
	}
}

func isUpgrade(r *request.View) bool {
	return slices.ContainsFunc(r.Header.Values("Upgrade"), func(line string) bool {
		return strings.Contains(strings.ToLower(line), "websocket") // the gateway passes on no other
	})
}

func endpointAt(path *request.Path) Endpoint {
	if path.Unusual {
		return Endpoint{}
	}
	reading := path.Readings[0]

	// Only a path with one meaning can be trusted to be free.
	if len(path.Readings) == 1 && slices.ContainsFunc(freePathEnds, func(end string) bool { return endsWith(reading, end) }) {
		return Endpoint{IsFree: true}
	}

	lower := strings.ToLower(reading)
	for _, api := range apis {
		if slices.ContainsFunc(api.pathEnds, func(end string) bool { return strings.HasSuffix(lower, strings.ToLower(end)) }) {
			return Endpoint{API: api}
		}
	}
	return Endpoint{}
}

// endsWith lets a * in end stand for the name of a stored object, such as chatcmpl-1.
func endsWith(path, end string) bool {
	before, after, hasName := strings.Cut(end, "*")
	if !hasName {
		return strings.HasSuffix(path, end)
	}
	rest, found := strings.CutSuffix(path, after)
	name := rest[strings.LastIndexByte(rest, '/')+1:]
	return found && strings.ContainsAny(name, "-_") && strings.HasSuffix(rest, before+name)
}

// WhyUnmetered says why a request's spending cannot be seen, if it is neither free nor metered.
func WhyUnmetered(r *request.View) string {
	switch {
	case isUpgrade(r):
		return "a WebSocket"
	case len(r.Methods) > 1:
		return "a request whose method is overridden"
	default:
		return "this endpoint"
	}
}

// VendorOf tells whose SDK has probably sent a request.
func VendorOf(r *request.View) Vendor {
	if api := EndpointOf(r).API; api != nil {
		return api.Vendor
	}
	has := func(name string) bool { return len(r.Header.Values(name)) > 0 }
	switch {
	case has("Anthropic-Version"):
		return Anthropic
	case has("X-Goog-Api-Client"), has("X-Goog-Api-Key"):
		return Google
	case has("Amz-Sdk-Request"):
		return Bedrock
	default:
		return OpenAI
	}
}
