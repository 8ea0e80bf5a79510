package body_test

import (
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/noren/noren/internal/body"
)

// expectAgreement takes the values that another parser has found. Each must be among
// ours, unless we are in doubt. If we are certain, there must be no other.
func expectAgreement(t *testing.T, d body.Document, path body.Path, theirs []string) {
	t.Helper()
	field, err := fieldOf(d, path)
	if err != nil {
		return // the request is refused
	}
	certain, isCertain := field.Certain()
	for _, value := range theirs {
		if !field.MayBe(func(folded string) bool { return folded == body.Fold(value) }) {
			t.Errorf("%q was missed as %q", value, d.ContentType)
		}
		if isCertain && certain != value {
			t.Errorf("%q is certain, but %q was found", certain, value)
		}
	}
}

func FuzzFindsWhatEncodingJSONFinds(f *testing.F) {
	f.Add(`{"user":{"email":"a"}}`)
	f.Add(`{"USER":{"\u0065mail":"\ud83d\ude00","email":" b"},"uſer":{"Email":"c\\"}} x`)
	f.Add(`[{"user":{"email":"a"}},{"user":null,"x":[1.5e3,{"y":"&user.email=b"}]}]`)
	f.Fuzz(func(t *testing.T, text string) {
		type login struct{ User struct{ Email *string } }
		var batch []login
		if json.NewDecoder(strings.NewReader(text)).Decode(&batch) != nil {
			batch = make([]login, 1)
			_ = json.NewDecoder(strings.NewReader(text)).Decode(&batch[0])
		}
		var theirs []string
		for _, l := range batch {
			if l.User.Email != nil && *l.User.Email != "" && utf8.ValidString(text) {
				theirs = append(theirs, *l.User.Email)
			}
		}
		for _, contentType := range []string{asJSON, asForm, asMultipart, ""} {
			expectAgreement(t, document(contentType, text), "user.email", theirs)
		}
	})
}

func FuzzFindsWhatNetURLFinds(f *testing.F) {
	f.Add("email=a%40b&x=1")
	f.Add("%65mail=+a&email&email[]=b;email=%zz&email=%u0041")
	f.Add(`{"email":"a","x":"&email=b&"}`)
	f.Fuzz(func(t *testing.T, text string) {
		form, _ := url.ParseQuery(text)
		var theirs []string
		for _, value := range form["email"] {
			if value != "" {
				theirs = append(theirs, value)
			}
		}
		for _, d := range []body.Document{document(asForm, text), document("", text), {Query: text}} {
			expectAgreement(t, d, "email", theirs)
		}
	})
}

func FuzzFindsWhatMultipartFinds(f *testing.F) {
	f.Add(asMultipart, part(`name="email"`, "a")+part(`name="f"; filename="f"`, "b")+end)
	f.Add(asMultipart+"; charset=utf-8", part("name=email", "Content-Transfer-Encoding: quoted-printable\r\n\r\n=61")+end)
	f.Add(`Multipart/Form-Data; BOUNDARY="XX"`, "preamble\r\n"+part("name*=utf-8''%65mail", "a")+part("name=email", "b"))
	f.Fuzz(func(t *testing.T, contentType, text string) {
		d := body.Document{Bytes: []byte(text), ContentType: []string{contentType}}
		var theirs []string
		media, parameters, err := mime.ParseMediaType(contentType)
		if err == nil && media == "multipart/form-data" {
			theirs = partsNamed("email", multipart.NewReader(strings.NewReader(text), parameters["boundary"]))
		}
		expectAgreement(t, d, "email", theirs)
	})
}

func partsNamed(name string, parts *multipart.Reader) (values []string) {
	for {
		p, err := parts.NextPart()
		if err != nil {
			return values
		}
		if value, _ := io.ReadAll(p); p.FormName() == name {
			values = append(values, string(value))
		}
	}
}
