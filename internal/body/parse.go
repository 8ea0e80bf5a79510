package body

import (
	"bytes"
	"encoding/json"
	"errors"
	"mime"
	"strings"

	"github.com/noren/noren/internal/jsonscan"
)

// A Document is a request's plain body, with what bears on how it is read.
type Document struct {
	Bytes       []byte
	ContentType []string
	Query       string
}

// A format is what a Content-Type says of a body.
type format struct {
	isJSON, isForm bool
	boundary       string // of a multipart form
	isMultipart    bool
	isUnclear      bool // the API may take the header otherwise than we do
}

func formatOf(contentType []string) format {
	if len(contentType) == 0 {
		return format{}
	}
	media, parameters, err := mime.ParseMediaType(contentType[0])
	f := format{
		isJSON:      strings.HasSuffix(media, "json"),
		isForm:      media == "application/x-www-form-urlencoded",
		isMultipart: strings.Contains(strings.ToLower(contentType[0]), "multipart/"),
		boundary:    parameters["boundary"],
	}
	hasOneBoundary := err == nil && f.boundary != "" && strings.Count(strings.ToLower(contentType[0]), "boundary=") == 1 &&
		!strings.Contains(strings.ToLower(contentType[0]), "boundary*")
	f.isUnclear = len(contentType) > 1 || !spellsASCIIAsIs(parameters["charset"]) || (f.isMultipart && !hasOneBoundary)
	return f
}

func spellsASCIIAsIs(charset string) bool {
	charset = strings.ToLower(charset)
	for _, prefix := range [...]string{"utf-8", "utf8", "us-ascii", "iso-8859-", "windows-125"} {
		if strings.HasPrefix(charset, prefix) {
			return true
		}
	}
	return charset == ""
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
	isJSON := false
	fields := make(Fields, len(paths))
	for i, path := range paths {
		fields[i] = Field{path: path, names: strings.Split(string(path), ".")}
	}
	declared := formatOf(d.ContentType)
	text := bytes.TrimLeft(bytes.TrimPrefix(d.Bytes, byteOrderMark), " \t\r\n")

	if len(text) > 0 && (text[0] == '{' || text[0] == '[') {
		err := d.scanJSON(len(d.Bytes)-len(text), &jsonReader{document: d.Bytes, fields: fields, isDeclared: declared.isJSON}, also)
		if errors.Is(err, jsonscan.ErrTooDeep) || (err != nil && declared.isJSON) {
			return Content{}, err
		}
		isJSON = err == nil
		if !isJSON {
			fields.doubtAll("cannot be found in malformed JSON")
		}
	} else if declared.isJSON && len(text) > 0 && !json.Valid(text) {
		// A lenient parser might read it, or the type might be wrong.
		fields.doubtAll("cannot be found in malformed JSON")
	}

	switch {
	case declared.isMultipart && !declared.isUnclear:
		fields.readMultipart(d.Bytes, declared.boundary)
	case !declared.isJSON:
		fields.readForm(d.Bytes, declared.isForm)
	}
	fields.readForm([]byte(d.Query), false)
	if declared.isUnclear || isWideText(d.Bytes) {
		fields.doubtAll("cannot be found in a body of this Content-Type or charset")
	}
	return Content{Fields: fields, IsJSON: isJSON}, nil
}

func (d *Document) scanJSON(start int, reader *jsonReader, also jsonscan.Visitor) error {
	scanner := jsonscan.NewScanner(jsonscan.Visitors{reader, also})
	scanner.Skip(start)
	_, _ = scanner.Write(d.Bytes[start:])
	return scanner.Err()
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
