package body_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/noren/noren/internal/body"
	"github.com/noren/noren/internal/jsonscan"
)

const (
	asJSON      = "application/json"
	asForm      = "application/x-www-form-urlencoded"
	asMultipart = "multipart/form-data; boundary=XX"
	asText      = "text/plain"
)

// The readings of a field that are not a value.
const (
	absent    = "(absent)"
	inDoubt   = "(in doubt)"
	differing = "(differing)"
	malformed = "(malformed)"
)

func document(contentType, text string) body.Document {
	d := body.Document{Bytes: []byte(text)}
	if contentType != "" {
		d.ContentType = strings.Split(contentType, "\n")
	}
	return d
}

func fieldOf(d body.Document, path body.Path) (*body.Field, error) {
	content, err := d.Parse([]body.Path{"unrelated", path}, jsonscan.Visitors{})
	return content.Fields.Get(path), err
}

func isInDoubt(field *body.Field) bool { return field.MayBe(func(string) bool { return false }) }

// reading returns the field's folded value, with a question mark unless it is certain.
func reading(d body.Document, path body.Path) string {
	field, err := fieldOf(d, path)
	if err != nil {
		return malformed
	}
	value, err := field.Single()
	_, isCertain := field.Certain()
	switch {
	case isInDoubt(field):
		return inDoubt
	case err != nil:
		return differing
	case isCertain:
		return value
	case value == "":
		return absent
	default:
		return value + "?"
	}
}

// expectReadings takes the reading that is wanted of each body.
func expectReadings(t *testing.T, path body.Path, contentType string, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if got := reading(document(contentType, text), path); got != want {
			t.Errorf("%s in %.200q as %q: got %s, want %s", path, text, contentType, got, want)
		}
	}
}

func nested(depth int, text string) string {
	return strings.Repeat("[", depth) + text + strings.Repeat("]", depth)
}

func TestPaths(t *testing.T) {
	for text, want := range map[string]body.Path{
		"email": "email", "user[email]": "user.email", "$.items[0].id": "items.0.id",
		"": "", "a..b": "", "a b": "", "a.*": "", "a[]": "", strings.Repeat("a", 161): "", strings.Repeat("a.", 16) + "a": "",
	} {
		if got, err := body.ParsePath(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestFold(t *testing.T) {
	for _, text := range []string{"jörg", "JÖRG", " jörg\r\n", "\u00a0jörg\ufeff", "jo\u0308rg", "ｊörg", "j\xf6rg", "\x00jörg \x00junk"} {
		if got := body.Fold(text); got != "jörg" {
			t.Errorf("%q: got %q", text, got)
		}
	}
	if body.Fold("\x93\x63\x92\x86") == body.Fold("\x97\x63\x96\xd8") {
		t.Error("two names in Shift_JIS are taken for one")
	}
}

func TestFieldsOfJSON(t *testing.T) {
	expectReadings(t, "email", asJSON, map[string]string{
		``:                                  absent,
		`null`:                              absent,
		`{"email":null}`:                    absent,
		`{"other":{"email":"a"}}`:           absent,
		`{"url":"/?x&email=b","email":"a"}`: "a",
		`{"email":" A "}`:                   "a",
		`{"\u0065mail":"\u0061"}`:           "a",
		"\ufeff\n" + `{"email":"a"}`:        "a",
		`{"email":"a","email":"a"}`:         "a",
		`{"email":4.20e1}`:                  "42",
		`{"email":12345678901234567891}`:    "12345678901234567891",
		`{"email":true}`:                    "true",
		`{"EMAIL":"a"}`:                     "a?",
		`{"email\u0000x":"a"}`:              "a?",
		`{"email":"a","email":"A"}`:         "a?",
		`{"email":"a","email":null}`:        "a?",
		`{"email":["a"]}`:                   "a?",
		`[{"email":"a"},{}]`:                "a?",
		`{"email":"a"} {}`:                  "a?",
		`{"email":"a","Email":"b"}`:         differing,
		`{"email":"a","em\x61il":"b"}`:      differing,
		`[{"email":"a"},{"email":"b"}]`:     differing,
		`{"email":{"$ne":""}}`:              inDoubt,
		`/**/{"email":"a"}`:                 inDoubt,
		`"{\"email\":\"a\"}"`:               inDoubt,
		`email=a`:                           inDoubt,
		`{"email":"a"`:                      malformed,
		`{email:"a"}`:                       malformed,

		`{"email":` + nested(20, `"a"`) + `}`:                   inDoubt,
		`{"email":"a","b":` + nested(200, "1") + `}`:            "a",
		`{"email":"a","b":` + nested(300, "1") + `}`:            malformed,
		`{"email":"` + strings.Repeat(" ", 70_000) + `a"}`:      inDoubt,
		`{"email":[` + strings.Repeat("1,", 10_000) + `1]}`:     inDoubt,
		`{"b":"` + strings.Repeat("x", 70_000) + `","email":1}`: "1",
	})
	expectReadings(t, "user.email", asJSON, map[string]string{
		`{"user":{"email":"a"}}`:           "a",
		`{"user":[{"email":"a"}]}`:         "a?",
		`{"user":{"email":"a"},"user":{}}`: "a?",
		`{"user":"a","email":"b"}`:         absent,
	})
	expectReadings(t, "items.1.id", asJSON, map[string]string{
		`{"items":[{"id":"a"},{"id":"b"},{"id":"c"}]}`: "b",
		`{"items":{"1":{"id":"b"}}}`:                   "b",
		`{"items":[{"id":"a"}]}`:                       absent,
	})
}

func TestFieldsOfAForm(t *testing.T) {
	expectReadings(t, "email", asForm, map[string]string{
		"x=1&email=A%40b+&y":         "a@b",
		"%65mail=%u0061":             "a",
		"email=100%&x=%zz":           "100%",
		"email=a&note={%22email%22}": "a",
		"emails=a&my[email]=b&=c":    absent,
		"EMAIL=a":                    "a?",
		"email[]=a":                  "a?",
		"x&[email]=a":                "a?",
		"+email%00x=a":               "a?",
		"x=1;email=a":                "a?",
		"email&email=a":              "a?",
		"\ufeffemail=a":              "a?",
		`{"email":"a"}`:              "a?",
		"email=a&email[0]=b":         differing,
		"email=&email=a":             differing,

		`{"email":"a","x":"&email=b&"}`:                      differing,
		strings.Repeat("x&", 1000) + "email=a":               "a?",
		strings.Repeat("+%20", 3000) + "email=a":             "a?",
		"email%00" + strings.Repeat("x", 9000) + "=a":        "a?",
		"email=a&email" + strings.Repeat("[]", 9000) + "=b&": differing,
	})
	expectReadings(t, "user.email", asForm, map[string]string{
		"user.email=a":         "a",
		"user%5Bemail%5D=a":    "a",
		"user[0][email]=a":     "a?",
		"user[email]=a&user=":  "a?",
		"user[name]=a&email=b": absent,
	})
	expectReadings(t, "items.0.id", asForm, map[string]string{
		"items[0][id]=a&items[1][id]=b": "a",
		"items[0].id=a":                 "a?",
		"items[][id]=a":                 "a?",
	})
	expectReadings(t, "user_name", asForm, map[string]string{"user.name=a": "a?", "User+Name=a": "a?", "user-name=a": absent})
}

// part returns a part of a multipart form. Its text may begin with more headers.
func part(parameters, text string) string {
	if !strings.Contains(text, "\r\n\r\n") {
		text = "\r\n" + text
	}
	return "--XX\r\nContent-Disposition: form-data; " + parameters + "\r\n" + text + "\r\n"
}

const end = "--XX--\r\n"

func TestFieldsOfAMultipartForm(t *testing.T) {
	first := part(`name="email"`, "a")
	expectReadings(t, "email", asMultipart, map[string]string{
		"":          absent,
		end:         absent,
		first + end: "a",
		first:       inDoubt,

		strings.ReplaceAll(first+end, "\r", ""):                                      "a",
		first + part(`name="f"; filename="end\"`, "b") + end:                         "a",
		first + part("name=\"\x95\\\"", "b") + end:                                   "a",
		first + part(`name=""`, "b") + end:                                           "a",
		first + part(`name="f"; filename="my name*.txt"`, "&email=b&") + end:         "a",
		first + part(`name=f; filename*=utf-8''%C3%A9`, "\x00\xff") + end:            "a",
		first + "--XX\r\nContent-Type: image/png\r\n\r\nb\r\n" + end:                 "a",
		part(`name=email`, "Content-Type: text/plain; charset=UTF-8\r\n\r\na") + end: "a",
		part(`name="email"; filename="f"`, "a") + end:                                "a?",

		first + part(`name="Email"`, "b") + end:                       differing,
		first + part(`name='email'`, "b") + end:                       differing,
		first + part(`name="%65m\ail"`, "b") + end:                    differing,
		first + part(`name="=?utf-8?q?email?="`, "b") + end:           differing,
		first + "--XX\r\nContent-ID: email\r\n\r\nb\r\n" + end:        differing,
		first + part(`name=x; name*=utf-8''email`, "b") + end:         inDoubt,
		first + part(`name="x\"; filename="; name=email"`, "b") + end: inDoubt,
		first + part(`name=x; name=email`, "b") + end:                 inDoubt,
		first + part(`name=x; filename="; name=email"`, "") + end:     inDoubt,
		first + end + part(`name=email`, "b") + end:                   inDoubt,
		first + part(`name=x`, "x"+part(`name=email`, "b")) + end:     inDoubt,

		part(`name=email`, "Content-Transfer-Encoding: base64\r\n\r\nYQ==") + end:        inDoubt,
		part(`name=email`, "Content-Type: text/plain; charset=utf-7\r\n\r\na") + end:     inDoubt,
		part(`name=x`, "Content-Disposition: form-data; name=email\r\n\r\na") + end:      inDoubt,
		first + "--XX\r\nContent-Disposition : form-data; name=email\r\n\r\nb\r\n" + end: inDoubt,
		first + strings.Repeat(part("name=x", ""), 10_000) + end:                         inDoubt,
	})
}

func TestAContentTypeHidesNoField(t *testing.T) {
	for _, contentType := range []string{"", asText, "nonsense;;", "application/octet-stream"} {
		expectReadings(t, "email", contentType, map[string]string{
			`{"email":"a"}`:                 "a?",
			`email=a`:                       "a?",
			`{"email":"a"} junk`:            inDoubt,
			`{'\u0045MAIL':'a'}`:            inDoubt,
			"// note\n{\"email\":1}":        inDoubt,
			strings.Repeat("[", 1000):       malformed,
			wide(`{"email":"a"}`, "%c\x00"): inDoubt,
		})
	}
	twoFaced := "&email=b&\r\n" + part("name=email", "a") + end
	for _, contentType := range []string{
		asForm + `; boundary=XX; x="multipart/"`,
		asForm + "\n" + asMultipart,
		asMultipart + "; boundary =YY",
		asMultipart + "; boundary*=utf-8''YY",
		"multipart/form-data",
		asForm + "; charset=ibm037",
		asForm + "; charset=utf-8; charset=utf-16",
	} {
		expectReadings(t, "email", contentType, map[string]string{twoFaced: inDoubt, "": absent})
	}
	expectReadings(t, "email", asForm+"+json", map[string]string{`{"x":"&email=a&"}`: "a?"})
	expectReadings(t, "email", asJSON+"\n"+asJSON, map[string]string{`{"email":"a"}`: "a"})
}

// wide spells ASCII text in UTF-16 or UTF-32.
func wide(text, layout string) string {
	var spelt strings.Builder
	for _, c := range text {
		fmt.Fprintf(&spelt, layout, c)
	}
	return spelt.String()
}

func TestWideJSONIsInDoubt(t *testing.T) {
	for layout, mark := range map[string]string{"%c\x00": "\xff\xfe", "\x00%c": "\xfe\xff", "%c\x00\x00\x00": "\xff\xfe\x00\x00", "\x00\x00\x00%c": "\x00\x00\xfe\xff"} {
		text := wide(` {"\u0065mail":"a"}`, layout)
		expectReadings(t, "email", asJSON, map[string]string{text: inDoubt, mark + text: inDoubt, wide(`{"b":1}`, layout): absent})
	}
}

func TestANameIsFoundAcrossTheWindowsOfASearch(t *testing.T) {
	for _, before := range []int{65_520, 65_533, 69_370} {
		expectReadings(t, "email", asText, map[string]string{"{" + strings.Repeat(" ", before) + `\u0065\u006dail:1}`: inDoubt})
	}
}

func TestLegacyCharsets(t *testing.T) {
	for _, charset := range []string{"ISO-8859-1", "latin1", `"windows-1252"`, "Shift_JIS", "EUC-KR", "GBK", "Big5", "KOI8-R"} {
		expectReadings(t, "email", asForm+"; charset="+charset, map[string]string{"name=%95%5C\x95\\&email=a": "a"})
	}
	expectReadings(t, "email", asJSON+"; charset=Shift_JIS", map[string]string{
		"{\"name\":\"\x93\x63\",\"email\":\"a\"}": "a",
		"{\"name\":\"\x95\\\"\",\"email\":\"a\"}": inDoubt,
	})
}

func TestOtherTextAndBinaryDataHaveNoFields(t *testing.T) {
	expectReadings(t, "email", "application/octet-stream", map[string]string{
		"Send me an email.":          absent,
		"# Email\n\nA heading.":      absent,
		"[INFO] started\n":           absent,
		`{\rtf1\ansi text}`:          absent,
		"\x00\x00\x00 ftypisom":      absent,
		"\xff\xfeh\x00i\x00":         absent,
		"\x89PNG\r\n\x1a\n":          absent,
		strings.Repeat("\x00", 1000): absent,
		strings.Repeat("{", 1000):    absent,
		"<email>a</email>":           absent,
	})
}

func TestTheQueryAndTheCompressedBytesAreReadToo(t *testing.T) {
	for _, c := range []struct{ text, query, sent, want string }{
		{query: "email=a", want: "a?"},
		{text: "email=a", query: "EMAIL=A", want: "a?"},
		{text: "email=a", query: "email=b", want: differing},
		{text: "email=a", sent: "email=a", want: "a"},
		{text: "email=a", sent: "\x1f\x8b&email=b&", want: differing},
		{sent: "\x1f\x8b&email=b&", want: "b?"},
	} {
		d := document(asForm, c.text)
		d.Query = c.query
		d.Sent = []byte(c.sent)
		if got := reading(d, "email"); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestAnErrorNamesTheFieldButNoValue(t *testing.T) {
	field, _ := fieldOf(document(asForm, "email=SECRET1&email=SECRET2"), "email")
	_, err := field.Single()
	if _, ok := errors.AsType[*body.AmbiguousError](err); !ok || err.Error() != "the body's field email is given twice with different values" {
		t.Errorf("got %v", err)
	}
}

func TestAllocationsDoNotGrowWithTheBody(t *testing.T) {
	for _, c := range []struct{ contentType, start, repeated, end string }{
		{asJSON, `{"a":[`, "1,", "1]}"},
		{asJSON, `{`, `"\u0061":"\n",`, `"b":1}`},
		{asForm, "", "a=%31&b[c]=%;&", ""},
	} {
		allocations := func(n int) float64 {
			d := document(c.contentType, c.start+strings.Repeat(c.repeated, n)+c.end)
			return testing.AllocsPerRun(1, func() { _, _ = fieldOf(d, "a") })
		}
		if few, many := allocations(10), allocations(2000); many > few+100 {
			t.Errorf("%s: %v allocations for 10, and %v for 2000", c.repeated, few, many)
		}
	}
}
