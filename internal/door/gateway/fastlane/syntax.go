package fastlane

import (
	"strconv"
	"strings"
	"unsafe"
)

// A byteSet is the bytes that some part of a message may hold.
type byteSet [256]bool

func setOf(holds func(c byte) bool) *byteSet {
	var set byteSet
	for c := range set {
		set[c] = holds(byte(c))
	}
	return &set
}

func listed(members string) *byteSet {
	return setOf(func(c byte) bool { return strings.IndexByte(members, c) >= 0 })
}

func (s *byteSet) holdsAll(text string) bool {
	for i := range len(text) {
		if !s[text[i]] {
			return false
		}
	}
	return true
}

const alphanumerics = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

var (
	digits      = listed("0123456789")
	hexDigits   = listed("0123456789ABCDEFabcdef")
	tokenBytes  = listed(alphanumerics + "!#$%&'*+-.^_`|~")
	hostBytes   = listed(alphanumerics + "-._:[]")
	targetBytes = setOf(func(c byte) bool { return c > ' ' && c < 0x7f && c != '#' })
	valueBytes  = setOf(func(c byte) bool { return c >= ' ' && c != 0x7f || c == '\t' })
)

func isToken(text string) bool { return text != "" && tokenBytes.holdsAll(text) }

// view returns bytes as a string, which is true for as long as they stay.
func view(bytes []byte) string { return unsafe.String(unsafe.SliceData(bytes), len(bytes)) }

func cutCR(line []byte) ([]byte, bool) {
	if end := len(line) - 1; end >= 0 && line[end] == '\r' {
		return line[:end], true
	}
	return nil, false
}

// parseField reads a header line, and respells its name in place as net/http does.
func parseField(line []byte) (name, value string, ok bool) {
	colon, startsWord := 0, true
	for ; colon < len(line) && tokenBytes[line[colon]]; colon++ {
		c := line[colon]
		if startsWord && 'a' <= c && c <= 'z' || !startsWord && 'A' <= c && c <= 'Z' {
			line[colon] ^= 'a' - 'A'
		}
		startsWord = c == '-'
	}
	if colon == 0 || colon == len(line) || line[colon] != ':' {
		return "", "", false
	}
	value = view(line[colon+1:])
	for value != "" && isBlank(value[0]) {
		value = value[1:]
	}
	for value != "" && isBlank(value[len(value)-1]) {
		value = value[:len(value)-1]
	}
	return view(line[:colon]), value, valueBytes.holdsAll(value)
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

// A framing is what a head says of where its message, and its connection, end.
type framing struct {
	length int64
	sized  bool
	close  bool
}

// note takes in a field. It reports whether the framing is still plain.
func (f *framing) note(name, value string) bool {
	switch name {
	case "Content-Length":
		length, err := strconv.ParseInt(value, 10, 64)
		plain := err == nil && !f.sized && digits.holdsAll(value)
		f.length, f.sized = length, true
		return plain
	case "Connection":
		closes := strings.EqualFold(value, "close")
		f.close = f.close || closes
		return (closes || strings.EqualFold(value, "keep-alive")) && isToken(value)
	case "Transfer-Encoding", "Trailer", "Upgrade":
		return false
	default:
		return true
	}
}

// EndsHere reports whether a field, by its canonical name, is about one connection,
// and so is never passed on. The lane writes each message's framing anew.
func EndsHere(name string) bool {
	switch name {
	case "Connection", "Content-Length", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	default:
		return false
	}
}

func appendField(dst []byte, name, value string) []byte {
	return append(append(append(append(dst, name...), ": "...), value...), "\r\n"...)
}

func appendLength(dst []byte, length int64) []byte {
	return append(strconv.AppendInt(append(dst, "Content-Length: "...), length, 10), "\r\n"...)
}
