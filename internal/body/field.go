package body

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A Path names a field: names and array indexes, joined by dots.
type Path string

const maxPathBytes = 160

var pathSyntax = regexp.MustCompile(`^[^.\s,\[\]*]+(\.[^.\s,\[\]*]+){0,15}$`)

// ParsePath reads a path such as user.email, user[email] or items.0.id.
func ParsePath(text string) (Path, error) {
	text = strings.NewReplacer("[", ".", "]", "").Replace(strings.TrimPrefix(text, "$."))
	if !pathSyntax.MatchString(text) || len(text) > maxPathBytes {
		return "", errors.New("write a field's name, or names joined by dots, such as user.email")
	}
	return Path(text), nil
}

// These bound the memory that a field's values take, and the work of decoding them.
const (
	maxValues      = 16
	maxValueBytes  = 64 << 10
	maxOccurrences = 10_000
)

// A Field is all that a request gives for one path.
type Field struct {
	path      Path
	names     []string
	bracketed string // the path as a form spells it: user[email]

	values      []value // distinct
	occurrences int

	// doubt, if set, says why the API may see a value that is not among them.
	doubt string

	// irregular means that the API may not see the values at all: one is spelt
	// loosely, or stands in a batch, in the query, or in a body of another type.
	irregular bool
}

type value struct{ exact, folded string }

// add notes a value, which is compared in the form that fold gives it.
func (f *Field) add(text []byte, fold func(string) string, isRegular bool) {
	f.irregular = f.irregular || !isRegular
	switch {
	case slices.ContainsFunc(f.values, func(v value) bool { return v.exact == string(text) }):
	case len(f.values) == maxValues:
		f.doubt = "is given twice with different values"
	default:
		exact := string(text)
		f.values = append(f.values, value{exact: exact, folded: fold(exact)})
	}
}

// accepts counts an occurrence of the field, and reports whether it is worth decoding.
func (f *Field) accepts(spelling []byte) bool {
	f.occurrences++
	switch {
	case f.doubt != "": // no further value would change anything
	case len(spelling) > maxValueBytes:
		f.doubt = "is too long"
	case f.occurrences > maxOccurrences:
		f.doubt = "is given too many times"
	}
	return f.doubt == ""
}

// Fold returns text in the form in which values are compared: without letter case,
// outer spaces, or Unicode's variant forms of a character. Text that is not UTF-8 is
// taken for Latin-1, and it ends at a NUL, as it does for a library in C.
func Fold(text string) string {
	if !utf8.ValidString(text) {
		text = fromLatin1(text)
	}
	text = strings.TrimLeftFunc(norm.NFKC.String(text), isBlank)
	text, _, _ = strings.Cut(text, "\x00")
	return strings.ToLower(strings.ToUpper(strings.TrimRightFunc(text, isBlank)))
}

// isBlank includes the byte order mark, which JavaScript's trim removes.
func isBlank(c rune) bool { return unicode.IsSpace(c) || unicode.IsControl(c) || c == '\ufeff' }

func fromLatin1(text string) string {
	decoded := make([]byte, 0, 2*len(text))
	for i := range len(text) {
		decoded = utf8.AppendRune(decoded, rune(text[i]))
	}
	return string(decoded)
}

// An AmbiguousError means that the API might act on another value than the one
// that would be counted.
type AmbiguousError struct {
	path Path
	why  string
}

func (e *AmbiguousError) Error() string { return fmt.Sprintf("the body's field %s %s", e.path, e.why) }

// Single returns the field's one value, folded, or "" if it has none.
func (f *Field) Single() (string, error) {
	if f.doubt != "" {
		return "", &AmbiguousError{path: f.path, why: f.doubt}
	}
	if len(f.values) == 0 {
		return "", nil
	}
	for _, other := range f.values[1:] {
		if other.folded != f.values[0].folded {
			return "", &AmbiguousError{path: f.path, why: "is given twice with different values"}
		}
	}
	return f.values[0].folded, nil
}

// MayBe reports whether the API might see a value that passes test, which is given
// folded values.
func (f *Field) MayBe(test func(folded string) bool) bool {
	return f.doubt != "" || slices.ContainsFunc(f.values, func(v value) bool { return test(v.folded) })
}

// Certain returns the value that the API will see beyond doubt, as it is spelt.
func (f *Field) Certain() (text string, ok bool) {
	if f.doubt != "" || f.irregular || len(f.values) != 1 {
		return "", false
	}
	return f.values[0].exact, true
}

// FieldOf returns a field whose one value is certain, though it comes from no body.
func FieldOf(path Path, text string) *Field {
	return &Field{path: path, values: []value{{exact: text, folded: Fold(text)}}}
}

// Unknown returns a field that may have any value.
func Unknown(path Path) *Field { return &Field{path: path, doubt: "is not known"} }

// Fields are those that a set of rules reads.
type Fields []Field

func newFields(paths []Path) Fields {
	fields := make(Fields, len(paths))
	for i, path := range paths {
		names := strings.Split(string(path), ".")
		bracketed := names[0]
		if len(names) > 1 {
			bracketed += "[" + strings.Join(names[1:], "][") + "]"
		}
		fields[i] = Field{path: path, names: names, bracketed: bracketed}
	}
	return fields
}

// Get returns the field at path, which is empty if the body has not been read.
func (fs Fields) Get(path Path) *Field {
	for i := range fs {
		if fs[i].path == path {
			return &fs[i]
		}
	}
	return &absent
}

var absent Field

func (fs Fields) doubtAll(why string) {
	for i := range fs {
		fs[i].doubt = why
	}
}

func (fs Fields) markIrregular() {
	for i := range fs {
		fs[i].irregular = true
	}
}
