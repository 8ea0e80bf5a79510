package meter

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const none = -1

func measure(t *testing.T, paths, contentType, encoding string, body []byte, chunk int) int64 {
	t.Helper()
	var parsed []Path
	for text := range strings.FieldsSeq(paths) {
		path, err := ParsePath(text)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, path)
	}
	numbers := NewNumbers(parsed)
	m := New(numbers, contentType, encoding)
	for piece := range slices.Chunk(body, chunk) {
		_, _ = m.Write(piece)
	}
	m.Close()
	if sum, found := numbers.Sum(parsed, 1); found {
		return sum
	}
	return none
}

func TestTheCostIsFoundHoweverTheBodyIsCutOrCompressed(t *testing.T) {
	const document, stream = "application/json", "text/event-stream; charset=utf-8"
	for _, test := range []struct {
		paths, contentType, body string
		want                     int64
	}{
		{"usage.total", document, `{"id":1,"usage":{"in":3,"total":42}}`, 42},
		{"usage.in usage.out usage.absent", document, "\ufeff{\r\n \"usage\" : { \"in\" : 3 , \"out\" : \"4.2\" }\r\n}", 8},
		{"usage.total", document, `{"text":"\\\" \"usage\":{\"total\":1}\\","other":{"usage":{"total":2}}}`, none},
		{"usage.total", document, `{"usage":{"total":null}} {"usage":{"total":-5}} {"usage":{"total":[1]}}`, none},
		{"usage.total", document, `{"\u0075sage":{"total":1e3}}`, 1000},
		{"usage.total", document, `{"usage":{"total":1e30}}`, 1e15},
		{"usage.total", document, `{"usage":{"total":12`, none},
		{"$.a[1].n", document, `{"a":[{"n":1},{"n":2},{"n":3}]}`, 2},
		{"n", document, `[{"n":1},{"n":7},{}]`, 7},
		{"n", document, "{\"n\":1}\n{\"cut\":\"sho\n{\"n\":9}\n", 9},
		{"n", document, `{"deep":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + `,"n":5}`, 5},
		{"n", stream, "data: {\"n\":1}\n\ndata: {\"n\":6}\n\ndata: {\"n\":null}\n\ndata: [DONE]\n\n", 6},
		{"n", stream, "\ufeffdata:{\"a\":1,\r\nid: 7\r\ndata: \"n\":4}\r\n\r\n: {\"n\":1}\r\nevent: {\"n\":2}\r\n\r\n", 4},
		{"n", stream, "data: it's {\"plain\n\ndata: {\"n\":3}\n\n", 3},
		{"message.usage.in usage.out", stream, "data: {\"message\":{\"usage\":{\"in\":10}}}\n\ndata: {\"usage\":{\"out\":1}}\n\ndata: {\"usage\":{\"out\":20}}\n\n", 30},
	} {
		var compressed bytes.Buffer
		zipper := gzip.NewWriter(&compressed)
		_, _ = zipper.Write([]byte(test.body))
		_ = zipper.Close()
		for encoding, body := range map[string][]byte{"": []byte(test.body), "gzip": compressed.Bytes()} {
			for _, chunk := range []int{1, 7, 1 << 20} {
				if got := measure(t, test.paths, test.contentType, encoding, body, chunk); got != test.want {
					t.Errorf("%q %s in pieces of %d: got %d, want %d", test.body, encoding, chunk, got, test.want)
				}
			}
		}
	}
}

func TestABodyThatIsNotGzipShowsNoCost(t *testing.T) {
	if got := measure(t, "n", "application/json", "gzip", []byte(strings.Repeat(`{"n":1}`, 10_000)), 100); got != none {
		t.Errorf("got %d", got)
	}
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	f.Add(`{"usage":{"total":3},"a":[1,{"usage":"\"}"}]}`)
	f.Add(`{"usage":[{"total":3}],"total":1}`)
	f.Fuzz(func(t *testing.T, text string) {
		measure(t, "usage.total", "text/event-stream", "", []byte(text), 5)
		var document map[string]any
		if json.Unmarshal([]byte(text), &document) != nil {
			return
		}
		canonical, _ := json.Marshal(document) // without repeated names
		got := measure(t, "usage.total", "application/json", "", canonical, 5)
		if strings.Contains(string(canonical), `"total":"`) {
			return
		}
		usage, _ := document["usage"].(map[string]any)
		want, ok := ParseCost(fmt.Sprint(usage["total"]), 1)
		if !ok {
			want = none
		}
		if got != want {
			t.Errorf("%s: got %d, want %d", canonical, got, want)
		}
	})
}
