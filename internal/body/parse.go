package body

import (
	"bytes"
	"errors"
	"slices"

	"github.com/noren/noren/internal/jsonscan"
)

// A Document is a request's plain body, with what bears on how it is read.
type Document struct {
	Bytes       []byte
	ContentType []string
	Query       string

	// Sent is the body before its Content-Encoding was undone, which is what an API reads
	// that ignores the header. It may be left out if there was none.
	Sent []byte
}

var byteOrderMark = []byte("\ufeff")

// Content is what has been found in a body.
type Content struct {
	Fields Fields
	IsJSON bool // and well-formed
}

// Parse finds the fields at paths, whatever the Content-Type claims. If the body is
// JSON, the visitor also is shown its values. An error says why the body is malformed.
func (d *Document) Parse(paths []Path, also jsonscan.Visitor) (Content, error) {
	fields := newFields(paths)
	fields.readForm([]byte(d.Query), false)
	if len(d.Bytes) == 0 && len(d.Sent) == 0 {
		return Content{Fields: fields}, nil
	}

	declared := formatOf(d.ContentType)
	isJSON, err := d.readJSON(fields, declared, also)
	if err != nil {
		return Content{}, err
	}
	d.readForms(fields, declared)
	if declared.isUnclear || (isJSON && declared.isMultibyte && hasUnclearBackslash(d.Bytes)) {
		fields.doubtAll("cannot be found in a body of this Content-Type or charset")
	}
	return Content{Fields: fields, IsJSON: isJSON}, nil
}

// readJSON reports whether the body is well-formed JSON.
func (d *Document) readJSON(fields Fields, declared format, also jsonscan.Visitor) (bool, error) {
	const malformed = "cannot be found in malformed JSON"
	text := bytes.TrimLeft(bytes.TrimPrefix(d.Bytes, byteOrderMark), " \t\r\n")
	switch {
	case len(text) == 0:
	case isWideText(d.Bytes):
		fields.doubtIfMentioned(d.Bytes, "cannot be found in UTF-16 or UTF-32")
	case text[0] == '{' || text[0] == '[':
		reader := newJSONReader(d.Bytes, fields, declared.isJSON)
		err := scan(d.Bytes, len(d.Bytes)-len(text), jsonscan.Visitors{reader, also})
		if err == nil || declared.isJSON || errors.Is(err, jsonscan.ErrTooDeep) {
			return err == nil, err
		}
		fields.doubtIfMentioned(text, malformed)
	case declared.isJSON, mayBeLenientJSON(text):
		fields.doubtIfMentioned(text, malformed)
	}
	return false, nil
}

// mayBeLenientJSON reports whether text begins with what some parsers skip: a comment,
// a control character, or the prefix )]}'.
func mayBeLenientJSON(text []byte) bool {
	isSkipped := text[0] == '/' || text[0] == '#' || text[0] == ')' || text[0] < ' '
	return isSkipped && bytes.IndexByte(text, '{') >= 0
}

// scan stops soon after the first fault.
func scan(document []byte, start int, visitor jsonscan.Visitor) error {
	const pieceBytes = 64 << 10
	scanner := jsonscan.NewScanner(visitor)
	scanner.Skip(start)
	for piece := range slices.Chunk(document[start:], pieceBytes) {
		_, _ = scanner.Write(piece)
		if scanner.HasFailed() {
			break
		}
	}
	return scanner.Err()
}

func (d *Document) readForms(fields Fields, declared format) {
	wasCompressed := len(d.Sent) > 0 && !bytes.Equal(d.Sent, d.Bytes)
	switch {
	case declared.isUnclear:
	case declared.isMultipart:
		fields.readMultipart(d.Bytes, declared)
		if wasCompressed && bytes.Contains(d.Sent, []byte("--"+declared.boundary)) {
			fields.doubtAll("cannot be found in a multipart form that can be read both compressed and plain")
		}
	case !declared.isJSON:
		form, hasMark := bytes.CutPrefix(d.Bytes, byteOrderMark)
		fields.readForm(form, declared.isForm && !hasMark)
		if wasCompressed {
			fields.readForm(d.Sent, false)
		}
	}
}
