package body

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/textproto"
	"regexp"
	"strings"
)

// These bound the work of reading a multipart form.
const (
	maxParts          = 10_000
	maxAllHeaderBytes = 1 << 20
)

var errUnclearForm = errors.New("servers may differ on the form's parts")

func (fs Fields) readMultipart(form []byte, declared format) {
	if fs.readParts(form, declared) != nil {
		fs.doubtAll("cannot be found in a multipart form that is malformed or has too many parts")
	}
}

func (fs Fields) readParts(form []byte, declared format) error {
	expected, err := countParts(form, declared.boundary)
	if err != nil {
		return err
	}
	parts := multipart.NewReader(bytes.NewReader(form), declared.boundary)
	var text bytes.Buffer
	for count := 0; ; count++ {
		part, err := parts.NextRawPart()
		if err == io.EOF && count == expected { // a wrapped one means that the form is cut off
			return nil
		}
		if err != nil {
			return err
		}
		text.Reset()
		if err := fs.readPart(part, &text, declared.isForm && count < maxSurePairs); err != nil {
			return err
		}
	}
}

// countParts counts as the servers do that find a boundary anywhere: within a line, or
// after the last one. It also keeps the form within the bounds.
func countParts(form []byte, boundary string) (int, error) {
	sections := 0
	headerBytes := 0
	for section := range bytes.SplitSeq(form, []byte("--"+boundary)) {
		sections++
		if sections > 1 {
			headerBytes += lengthOfHeader(section)
		}
		if sections > maxParts || headerBytes > maxAllHeaderBytes {
			return 0, errUnclearForm
		}
	}
	const preambleAndEpilogue = 2
	return sections - preambleAndEpilogue, nil
}

func lengthOfHeader(part []byte) int {
	length := 0
	for line := range bytes.Lines(part) {
		isEmpty := string(line) == "\r\n" || string(line) == "\n"
		if isEmpty && length > 0 { // the first is the end of the boundary's line
			break
		}
		length += len(line)
	}
	return length
}

// readPart reads the part's content into text, if a field needs it.
func (fs Fields) readPart(part *multipart.Part, text *bytes.Buffer, isDeclared bool) error {
	name, err := nameOf(part.Header)
	if err != nil {
		return err
	}
	isRegular := isDeclared && part.FormName() == name && part.FileName() == ""
	sent := []byte(name)
	decoded := decodeName(name)

	for i := range fs {
		field := &fs[i]
		relation := max(field.relationTo(sent), min(field.relationTo(decoded), looseName))
		if relation == parentName {
			field.irregular = true
		}
		if relation < looseName || field.doubt != "" {
			continue
		}
		if _, err := text.ReadFrom(io.LimitReader(part, int64(maxValueBytes+1-text.Len()))); err != nil {
			return err
		}
		if isReencoded(part) {
			field.doubt = "is sent in an encoding of its own"
		}
		if field.accepts(text.Bytes()) {
			field.add(text.Bytes(), Fold, relation == exactName && isRegular)
		}
	}
	return nil
}

var (
	nameParameter = regexp.MustCompile(`(?i);\s*name\s*[=*]`)

	// Only some servers prefer name*= to name=.
	extendedName = regexp.MustCompile(`(?i);\s*name\*`)
)

// nameOf returns a part's name. Like Rack, it falls back on the Content-ID.
func nameOf(header textproto.MIMEHeader) (string, error) {
	dispositions := header["Content-Disposition"]
	if len(dispositions) == 0 {
		for name := range header {
			if strings.Contains(strings.ToLower(name), "disposition") { // misspelt, as with a space before its colon
				return "", errUnclearForm
			}
		}
		return header.Get("Content-Id"), nil
	}
	line := dispositions[0]
	if len(dispositions) > 1 || len(line) > maxNameBytes {
		return "", errUnclearForm
	}
	parameters, err := parseDisposition(line)
	name, isNamed := parameters["name"]
	mentions := len(nameParameter.FindAllStringIndex(line, 2))
	switch {
	case err != nil, mentions > 1, isNamed != (mentions == 1), extendedName.MatchString(line):
		return "", errUnclearForm
	case isNamed:
		return name, nil
	default:
		return header.Get("Content-Id"), nil
	}
}

var browsersDisposition = regexp.MustCompile(`^form-data; name="([^"]*)"(?:; filename="[^"]*")?$`)

// parseDisposition allows for browsers, which do not escape a backslash. One may end a
// file's name, or a character in Shift_JIS.
func parseDisposition(line string) (parameters map[string]string, err error) {
	_, parameters, err = mime.ParseMediaType(line)
	if err == nil {
		return parameters, nil
	}
	if found := browsersDisposition.FindStringSubmatch(line); found != nil {
		return map[string]string{"name": found[1]}, nil
	}
	return nil, err
}

// decodeName undoes what some servers do, and others do not: encoded words, single
// quotes, backslashes and percent escapes.
func decodeName(name string) []byte {
	if decoded, err := new(mime.WordDecoder).DecodeHeader(name); err == nil {
		name = decoded
	}
	name = strings.ReplaceAll(strings.Trim(name, "' \t"), `\`, "")
	return appendUnescaped(nil, []byte(name))
}

func isReencoded(part *multipart.Part) bool {
	for _, encoding := range part.Header["Content-Transfer-Encoding"] {
		switch strings.ToLower(encoding) {
		case "", "7bit", "8bit", "binary":
		default:
			return true
		}
	}
	own := formatOf(part.Header["Content-Type"])
	return own.isUnclear || own.isMultipart
}
