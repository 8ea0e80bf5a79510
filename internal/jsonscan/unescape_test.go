package jsonscan_test

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/noren/noren/internal/jsonscan"
)

func TestEscapesThatOnlyLenientParsersRead(t *testing.T) {
	for spelling, want := range map[string]string{
		`\u0065\m\x61il`: "email",
		`it\'s`:          "it's",
		`\u00zz\x4`:      "u00zzx4",
		`end\`:           `end\`,
	} {
		if got := jsonscan.Unescape([]byte(spelling)); string(got) != want {
			t.Errorf("%s: got %q, want %q", spelling, got, want)
		}
	}
}

func FuzzUnescapeAgreesWithEncodingJSON(f *testing.F) {
	f.Add(`a\"\\\/\b\f\n\r\t\u00e9é`)
	f.Add(`\ud83d\ude00\ud83d\u0041\ude00\ud83d`)
	f.Fuzz(func(t *testing.T, spelling string) {
		got := string(jsonscan.Unescape([]byte(spelling)))
		var want string
		if json.Unmarshal([]byte(`"`+spelling+`"`), &want) == nil && utf8.ValidString(spelling) && got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
