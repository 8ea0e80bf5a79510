package request

import (
	"errors"
	"net/http"
	"slices"
	"strings"
)

// OverrideHeaders ask a server to treat a request as if it had another method.
var OverrideHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// OverrideParameter does the same from the query.
const OverrideParameter = "_method"

const (
	// maxMethods bounds the work of matching a request once for each method.
	maxMethods = 8

	// maxMethodBytes is more than any registered method has.
	maxMethodBytes = 20
)

var errOverrides = errors.New("the request names too many methods in its overrides")

// readMethods fills v.Methods. v.Query must already be set.
func (v *View) readMethods() {
	v.Methods = append(v.Methods[:0], v.Method)
	v.hasOverrideHeader = false
	for _, name := range OverrideHeaders {
		for _, line := range v.Header.Values(name) {
			v.hasOverrideHeader = true
			v.addMethods(line)
		}
	}
	for pair := range strings.SplitSeq(v.Query, "&") {
		for part := range strings.SplitSeq(pair, ";") { // older servers split there too
			name, value, _ := strings.Cut(part, "=")
			if isOverrideParameter(name) {
				v.addMethods(unescapeQuery(value))
			}
		}
	}
}

// addMethods adds each method of a list, since servers differ on which they take.
// It stops at one more than maxMethods, so that the excess can be detected.
func (v *View) addMethods(list string) {
	for method := range strings.SplitSeq(list, ",") {
		method = strings.TrimSpace(method)
		if method == "" || len(method) > maxMethodBytes || len(v.Methods) > maxMethods {
			continue
		}
		if !v.mayHaveMethod(method) {
			v.Methods = append(v.Methods, method)
		}
	}
}

// isOverrideParameter reports whether a server might read a parameter's name, as it
// was sent, as [OverrideParameter]. PHP drops leading spaces and reads '.' as '_', and
// several servers read "name[]" as a list under that name.
func isOverrideParameter(name string) bool {
	if name == "" || !strings.ContainsAny(name[:1], "_.+%") {
		return false // most names need no decoding, which allocates
	}
	name = strings.TrimLeft(unescapeQuery(name), " ")
	name, _, _ = strings.Cut(name, "[")
	return strings.EqualFold(name, OverrideParameter) || strings.EqualFold(name, ".method")
}

// mayHaveMethod reports whether a server might treat the request as having method.
func (v *View) mayHaveMethod(method string) bool {
	return slices.ContainsFunc(v.Methods, func(other string) bool { return strings.EqualFold(other, method) })
}

// MayBeTrace reports whether a server might answer with the request's own
// headers. TRACK is what IIS calls TRACE.
func (v *View) MayBeTrace() bool {
	return v.mayHaveMethod(http.MethodTrace) || v.mayHaveMethod("TRACK")
}
