package request

import "strings"

// TraceID returns the trace that a request's W3C traceparent header names, or "" unless
// it has exactly one that is valid.
func TraceID(header Header) string {
	lines := header.Values("Traceparent")
	if len(lines) != 1 {
		return ""
	}
	version, rest, _ := strings.Cut(lines[0], "-")
	trace, rest, _ := strings.Cut(rest, "-")
	parent, rest, _ := strings.Cut(rest, "-")
	flags, _, hasMoreFields := strings.Cut(rest, "-")
	switch {
	case !isLowerHex(version, 2) || !isLowerHex(trace, 32) || !isLowerHex(parent, 16) || !isLowerHex(flags, 2):
		return ""
	case version == "ff" || isAllZeros(trace) || isAllZeros(parent):
		return ""
	case version == "00" && hasMoreFields: // only a later version may have more
		return ""
	default:
		return trace
	}
}

func isLowerHex(text string, digits int) bool {
	return len(text) == digits && strings.TrimLeft(text, "0123456789abcdef") == ""
}

func isAllZeros(text string) bool { return strings.TrimLeft(text, "0") == "" }
