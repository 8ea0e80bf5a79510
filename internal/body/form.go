package body

import (
	"bytes"
	"errors"
	"io"
	"mime/multipart"
	"net/url"
	"regexp"
	"strings"
)

// maxNameBytes is more than the name of any field that a config can give.
const maxNameBytes = 8 << 10

// readForm finds fields in URL-encoded text. isDeclared says whether the API is sure to read it so.
func (fs Fields) readForm(form []byte, isDeclared bool) {
	for pair := range bytes.SplitSeq(form, []byte{'&'}) {
		fs.readPair(pair, isDeclared)
		if bytes.IndexByte(pair, ';') < 0 {
			continue
		}
		for part := range bytes.SplitSeq(pair, []byte{';'}) { // older servers split there too
			fs.readPair(part, false)
		}
	}
}

func (fs Fields) readPair(pair []byte, isDeclared bool) {
	name, text, found := bytes.Cut(pair, []byte{'='})
	if !found || len(name) > maxNameBytes {
		return
	}
	decoded := unescapeForm(name)
	for i := range fs {
		if names, isExact := fs[i].isNamed(decoded); names {
			fs[i].addBytes(text, unescapeForm, isExact && isDeclared)
		}
	}
}

// unescapeForm leaves a stray '%' as it is and decodes the rest, as most servers do.
func unescapeForm(spelling []byte) string {
	if text, err := url.QueryUnescape(string(spelling)); err == nil {
		return text
	}
	var text strings.Builder
	for rest := strings.ReplaceAll(string(spelling), "+", " "); rest != ""; {
		escape := rest[:min(len(rest), len("%00"))]
		if decoded, err := url.PathUnescape(escape); rest[0] == '%' && err == nil {
			text.WriteString(decoded)
			rest = rest[len(escape):]
		} else {
			text.WriteByte(rest[0])
			rest = rest[1:]
		}
	}
	return text.String()
}

// isNamed reports whether a server might take a form's name for the field: as
// user.email or user[email], in any letter case, or as a list of it.
func (f *Field) isNamed(name string) (names, isExact bool) {
	if name == string(f.path) {
		return true, true
	}
	name = strings.TrimLeft(name, " ")
	name, _, _ = strings.Cut(name, "\x00") // where PHP ends it
	if len(f.names) == 1 && strings.EqualFold(phpName.Replace(name), f.names[0]) {
		return true, false
	}

	wanted := f.names
	for part := range strings.FieldsFuncSeq(name, isNameSeparator) {
		switch {
		case len(wanted) > 0 && strings.EqualFold(part, wanted[0]):
			wanted = wanted[1:]
		case !isIndex(part):
			return false, false
		}
	}
	if len(wanted) > 0 {
		return false, false
	}
	return true, name == f.names[0]+"["+strings.Join(f.names[1:], "][")+"]"
}

func isNameSeparator(c rune) bool { return c == '.' || c == '[' || c == ']' }

// phpName respells a name as PHP does.
var phpName = strings.NewReplacer(".", "_", " ", "_", "[", "_")

// maxParts bounds the work of reading a multipart form.
const maxParts = 10_000

func (fs Fields) readMultipart(form []byte, boundary string) {
	parts := multipart.NewReader(bytes.NewReader(form), boundary)
	for range maxParts {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped one means that the form is cut off
			return
		}
		if err != nil || fs.readPart(part) != nil {
			break
		}
	}
	fs.doubtAll("cannot be found in a malformed multipart form")
}

var errUnclearPart = errors.New("servers may differ on a part's name")

// extendedName finds name*=, which only some servers prefer to name=.
var extendedName = regexp.MustCompile(`(?i)\bname\*`)

func (fs Fields) readPart(part *multipart.Part) error {
	dispositions := part.Header["Content-Disposition"]
	name := part.FormName()
	if name == "" || len(dispositions) != 1 || extendedName.MatchString(dispositions[0]) {
		return errUnclearPart
	}

	var text []byte
	for i := range fs {
		names, isExact := fs[i].isNamed(name)
		if !names {
			continue
		}
		if text == nil {
			var err error
			if text, err = io.ReadAll(io.LimitReader(part, maxValueBytes+1)); err != nil {
				return err
			}
		}
		if isReencoded(part) {
			fs[i].doubt = "is sent in an encoding of its own"
		}
		fs[i].addBytes(text, func(text []byte) string { return string(text) }, isExact)
	}
	return nil
}

func isReencoded(part *multipart.Part) bool {
	switch strings.ToLower(part.Header.Get("Content-Transfer-Encoding")) {
	case "", "7bit", "8bit", "binary":
		return formatOf(part.Header["Content-Type"]).isUnclear
	default:
		return true
	}
}
