package jsonscan_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/noren/noren/internal/jsonscan"
)

// A listing spells each value as its path and its text.
type listing struct {
	document string
	lines    []string
}

func (l *listing) Visit(path []jsonscan.Step, value *jsonscan.Value) {
	var line strings.Builder
	for _, step := range path {
		if step.InArray {
			fmt.Fprintf(&line, "[%d]", step.Index)
		} else {
			fmt.Fprintf(&line, ".%s", step.Name)
		}
	}
	l.lines = append(l.lines, line.String()+"="+l.document[value.Start:value.End])
}

func scan(document string, pieceBytes int) ([]string, error) {
	l := &listing{document: document}
	scanner := jsonscan.NewScanner(l)
	for piece := range slices.Chunk([]byte(document), pieceBytes) {
		_, _ = scanner.Write(piece)
	}
	return l.lines, scanner.Err()
}

func TestEachValueIsVisitedWithItsPath(t *testing.T) {
	const document = ` {"a": [1, "x\\"], "\u0062": {"c\"": null}}`
	want := []string{`.a[0]=1`, `.a[1]="x\\"`, `.a=[1, "x\\"]`, `.b.c"=null`, `.b={"c\"": null}`, "=" + document[1:]}
	for _, pieceBytes := range []int{1, 2, 100} {
		if got, err := scan(document, pieceBytes); err != nil || !slices.Equal(got, want) {
			t.Errorf("in pieces of %d: got %q, %v", pieceBytes, got, err)
		}
	}
}

func TestFaultsOfStructure(t *testing.T) {
	for document, want := range map[string]error{
		`{"a":NaN} [] {}`:            nil,
		`{"a":1`:                     jsonscan.ErrSyntax,
		`{"a":1,}`:                   jsonscan.ErrSyntax,
		`{a:1}`:                      jsonscan.ErrSyntax,
		`{'a':1}`:                    jsonscan.ErrSyntax,
		`{"a":/**/1}`:                jsonscan.ErrSyntax,
		`{"a" 1}`:                    jsonscan.ErrSyntax,
		strings.Repeat("{", 1000):    jsonscan.ErrSyntax,
		`[1 2]`:                      jsonscan.ErrSyntax,
		`[1}`:                        jsonscan.ErrSyntax,
		`{} x`:                       jsonscan.ErrSyntax,
		"{\"a\":\"\n\"}":             jsonscan.ErrSyntax,
		strings.Repeat("[", 100_000): jsonscan.ErrTooDeep,
	} {
		if _, err := scan(document, 3); !errors.Is(err, want) {
			t.Errorf("%.20s: got %v, want %v", document, err, want)
		}
	}
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	f.Add(`{"a":[1,{"b":"\"}\\"}],"":{}}`, 1)
	f.Add(`[[],"\\\\\"",-1.5e+3]`, 3)
	f.Add(`{"a":"cut`, 2)
	f.Fuzz(func(t *testing.T, document string, pieceBytes int) {
		whole, err := scan(document, len(document)+1)
		pieces, errInPieces := scan(document, max(1, pieceBytes))
		if !slices.Equal(whole, pieces) || !errors.Is(errInPieces, err) {
			t.Fatalf("whole: %q, %v; in pieces: %q, %v", whole, err, pieces, errInPieces)
		}
		isContainer := strings.IndexAny(strings.TrimSpace(document), "[{") == 0
		if isContainer && json.Valid([]byte(document)) && errors.Is(err, jsonscan.ErrSyntax) {
			t.Fatal("valid JSON was taken for malformed")
		}
	})
}
