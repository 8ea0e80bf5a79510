package http1

import (
	"bytes"
	"strings"
	"unsafe"
)

// A byteSet is the bytes that are allowed in some part of a message.
type byteSet [256]bool

func bytesWhere(allowed func(c byte) bool) *byteSet {
	var set byteSet
	for c := range set {
		set[c] = allowed(byte(c))
	}
	return &set
}

func bytesIn(members string) *byteSet {
	return bytesWhere(func(c byte) bool { return strings.IndexByte(members, c) >= 0 })
}

func (s *byteSet) containsAll(text string) bool {
	for i := range len(text) {
		if !s[text[i]] {
			return false
		}
	}
	return true
}

const (
	alphanumerics = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	asciiDelete   = 0x7f
)

var (
	digits      = bytesIn("0123456789")
	hexDigits   = bytesIn("0123456789ABCDEFabcdef")
	tokenBytes  = bytesIn(alphanumerics + "!#$%&'*+-.^_`|~")
	hostBytes   = bytesIn(alphanumerics + "-._:[]")
	targetBytes = bytesWhere(func(c byte) bool { return isVisibleASCII(c) && c != '#' })
	valueBytes  = bytesWhere(func(c byte) bool { return !isControl(c) || c == '\t' })
)

func isVisibleASCII(c byte) bool { return ' ' < c && c < asciiDelete }
func isControl(c byte) bool      { return c < ' ' || c == asciiDelete }
func isBlank(c byte) bool        { return c == ' ' || c == '\t' }
func isLower(c byte) bool        { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool        { return 'A' <= c && c <= 'Z' }

// IsToken reports whether text can be a method, or a field's name.
func IsToken(text string) bool { return text != "" && tokenBytes.containsAll(text) }

// IsHost reports whether text is a plain host, perhaps with a port.
func IsHost(text string) bool { return text != "" && hostBytes.containsAll(text) }

// IsOriginForm reports whether target is a path with valid percent escapes, and
// perhaps a query.
func IsOriginForm(target string) bool {
	if !strings.HasPrefix(target, "/") || !targetBytes.containsAll(target) {
		return false
	}
	path, _, _ := strings.Cut(target, "?")
	for {
		_, afterPercent, found := strings.Cut(path, "%")
		if !found {
			return true
		}
		if len(afterPercent) < 2 || !hexDigits.containsAll(afterPercent[:2]) {
			return false
		}
		path = afterPercent
	}
}

// ParseStatusLine reads that of HTTP/1.1 only.
func ParseStatusLine(line string) (status int, ok bool) {
	rest, isHTTP11 := strings.CutPrefix(line, "HTTP/1.1 ")
	code, _, _ := strings.Cut(rest, " ")
	if !isHTTP11 || len(code) != 3 || !digits.containsAll(code) {
		return 0, false
	}
	for i := range len(code) {
		status = 10*status + int(code[i]-'0')
	}
	return status, true
}

// UnsafeString returns b as a string without copying it. The string is valid only
// until b is overwritten.
func UnsafeString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// CutCR returns line without its last byte, and reports whether that is a CR.
func CutCR(line []byte) ([]byte, bool) {
	last := len(line) - 1
	if last < 0 || line[last] != '\r' {
		return nil, false
	}
	return line[:last], true
}

// CutLine splits text after its first LF, which must exist. It reports whether the
// line ends in CRLF.
func CutLine(text []byte) (line, rest []byte, ok bool) {
	end := bytes.IndexByte(text, '\n')
	line, ok = CutCR(text[:end])
	return line, text[end+1:], ok
}

// ParseField splits a header line into name and value. It rewrites the name in place
// to net/http's canonical form, such as "Content-Type".
func ParseField(line []byte) (name, value string, ok bool) {
	const caseOffset = 'a' - 'A'
	nameEnd := 0
	startsWord := true
	for nameEnd < len(line) && tokenBytes[line[nameEnd]] {
		c := line[nameEnd]
		if startsWord && isLower(c) {
			line[nameEnd] = c - caseOffset
		} else if !startsWord && isUpper(c) {
			line[nameEnd] = c + caseOffset
		}
		startsWord = c == '-'
		nameEnd++
	}
	if nameEnd == 0 || nameEnd == len(line) || line[nameEnd] != ':' {
		return "", "", false
	}
	name = UnsafeString(line[:nameEnd])
	value = TrimBlanks(UnsafeString(line[nameEnd+1:]))
	return name, value, valueBytes.containsAll(value)
}

// TrimBlanks removes the spaces and tabs around a field's value.
func TrimBlanks(value string) string {
	for value != "" && isBlank(value[0]) {
		value = value[1:]
	}
	for value != "" && isBlank(value[len(value)-1]) {
		value = value[:len(value)-1]
	}
	return value
}
