package fastlane

import (
	"bytes"
	"strconv"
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

func isToken(text string) bool { return text != "" && tokenBytes.containsAll(text) }

// unsafeString returns b as a string without copying it. The string is valid only
// until b is overwritten.
func unsafeString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// cutCR returns line without its last byte, and reports whether that is a CR.
func cutCR(line []byte) ([]byte, bool) {
	last := len(line) - 1
	if last < 0 || line[last] != '\r' {
		return nil, false
	}
	return line[:last], true
}

// cutLine splits text after its first LF, which must exist. It reports whether the
// line ends in CRLF.
func cutLine(text []byte) (line, rest []byte, ok bool) {
	end := bytes.IndexByte(text, '\n')
	line, ok = cutCR(text[:end])
	return line, text[end+1:], ok
}

// parseField splits a header line into name and value. It rewrites the name in place
// to net/http's canonical form, such as "Content-Type".
func parseField(line []byte) (name, value string, ok bool) {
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
	name = unsafeString(line[:nameEnd])
	value = trimBlanks(unsafeString(line[nameEnd+1:]))
	return name, value, valueBytes.containsAll(value)
}

// trimBlanks removes the spaces and tabs around a field's value.
func trimBlanks(value string) string {
	for value != "" && isBlank(value[0]) {
		value = value[1:]
	}
	for value != "" && isBlank(value[len(value)-1]) {
		value = value[:len(value)-1]
	}
	return value
}

func appendField(dst []byte, name, value string) []byte {
	dst = append(dst, name...)
	dst = append(dst, ": "...)
	dst = append(dst, value...)
	return append(dst, "\r\n"...)
}

func appendContentLength(dst []byte, length int64) []byte {
	dst = append(dst, "Content-Length: "...)
	dst = strconv.AppendInt(dst, length, 10)
	return append(dst, "\r\n"...)
}
