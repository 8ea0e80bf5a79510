package meter

import "golang.org/x/net/http/httpguts"

// ReadableEncoding narrows what the caller accepts to what a meter can read.
// Otherwise asking for Brotli would hide a response's cost.
func ReadableEncoding(accepted []string) string {
	if httpguts.HeaderValuesContainsToken(accepted, "gzip") {
		return "gzip"
	}
	return "identity"
}
