package body

import (
	"bytes"
	"mime"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A format is what a Content-Type says of a body.
type format struct {
	isJSON      bool
	isForm      bool // URL-encoded, or multipart/form-data
	isMultipart bool
	boundary    string // of a multipart body

	isMultibyte bool // its charset is one in which a backslash may be half a character
	isUnclear   bool // the API may take the header otherwise than we do
}

// maxContentTypeBytes bounds the work of reading the header.
const maxContentTypeBytes = 1 << 10

func formatOf(contentType []string) format {
	if len(contentType) == 0 {
		return format{}
	}
	line := contentType[0]
	if len(line) > maxContentTypeBytes {
		return format{isUnclear: true}
	}
	lower := strings.ToLower(line)
	media, parameters, _ := mime.ParseMediaType(line)
	f := format{
		isJSON:      strings.HasSuffix(media, "json") && !strings.Contains(lower, "urlencoded"),
		isForm:      media == "application/x-www-form-urlencoded" || media == "multipart/form-data",
		isMultipart: strings.Contains(lower, "multipart/"),
		boundary:    parameters["boundary"],
		isUnclear:   slices.ContainsFunc(contentType, func(other string) bool { return other != line }),
	}
	if f.isMultipart {
		hasOneBoundary := f.boundary != "" && len(boundaryParameter.FindAllStringIndex(lower, 2)) == 1
		isOnlyMultipart := strings.HasPrefix(media, "multipart/") && !strings.Contains(lower, "urlencoded")
		f.isUnclear = f.isUnclear || !hasOneBoundary || !isOnlyMultipart || strings.Contains(lower, "boundary*")
	}
	f.readCharsets(lower)
	return f
}

var boundaryParameter = regexp.MustCompile(`boundary\s*=`)

// The charsets that spell ASCII as it is, by the beginnings of their names.
var (
	plainCharsets = []string{
		"utf-8", "utf8", "us-ascii", "ascii", "binary", "iso-8859-", "iso8859", "iso_8859-", "latin",
		"windows-125", "cp125", "windows-874", "tis-620", "koi8-", "euc-",
	}
	multibyteCharsets = []string{"shift_jis", "shift-jis", "sjis", "x-sjis", "windows-31j", "cp932", "ms932", "gb", "big5", "ks_c_5601"}
)

// readCharsets looks at every charset that a server might find, even in a malformed header.
func (f *format) readCharsets(contentType string) {
	for {
		_, rest, found := strings.Cut(contentType, "charset")
		if !found {
			return
		}
		contentType = rest
		charset := strings.TrimLeft(rest, "= \t\"'")
		begins := func(prefix string) bool { return strings.HasPrefix(charset, prefix) }
		switch {
		case charset == "", slices.ContainsFunc(plainCharsets, begins):
		case slices.ContainsFunc(multibyteCharsets, begins):
			f.isMultibyte = true
		default:
			f.isUnclear = true
		}
	}
}

// hasUnclearBackslash reports whether, in a charset such as Shift_JIS, one of the
// backslashes may be the second byte of a character.
func hasUnclearBackslash(text []byte) bool {
	for i := 1; i < len(text); i++ {
		if text[i] == '\\' && text[i-1] >= utf8.RuneSelf {
			return true
		}
	}
	return false
}

// isWideText reports whether a body may be JSON in UTF-16 or UTF-32, which some
// parsers detect by themselves.
func isWideText(text []byte) bool {
	head := text[:min(len(text), 4)]
	hasByteOrderMark := bytes.HasPrefix(head, []byte{0xfe, 0xff}) || bytes.HasPrefix(head, []byte{0xff, 0xfe})
	visible := bytes.TrimLeft(head, "\x00 \t\r\n")
	mayBeJSON := len(visible) == 0 || visible[0] == '{' || visible[0] == '[' || visible[0] == 0xfe
	return hasByteOrderMark || (mayBeJSON && bytes.IndexByte(head, 0) >= 0)
}
