package request

import (
	"net/http"
	"strings"
	"testing"
)

func TestOnlyAWellFormedIDIsKept(t *testing.T) {
	for id, isKept := range map[string]bool{
		"1": true, "0HN4:00000001": true, "|a1.b2.": true, "host/Ab3+x=-000001": true, strings.Repeat("a", 128): true,
		strings.Repeat("a", 129): false, "a b": false, "a,b": false, `a"`: false, "<b>": false, "a\\": false, "é": false, "\xff": false,
	} {
		if got := GivenID(http.Header{IDHeader: {id}}); (got == id) != isKept || !isKept && got != "" {
			t.Errorf("%q gave %q", id, got)
		}
	}
}

func TestOnlyAValidTraceparentNamesATrace(t *testing.T) {
	const trace, parent = "5ce0e9a56015fec5aadfa328ae398115", "ab54a98ceb1f0ad2"
	for shape, want := range map[string]string{
		"00-T-P-01":      trace,
		"00-T-P-00":      trace,
		"01-T-P-01-more": trace,
		"00-T-P-01-more": "",
		"01-T-P-01more":  "",
		"ff-T-P-01":      "",
		"00-T-P":         "",
		"00-T0-P-01":     "",
		"00-T-P-0g":      "",
		"":               "",

		"00-T-P-01\n00-T-P-01":                     "",
		"00-T-0000000000000000-01":                 "",
		"00-00000000000000000000000000000000-P-01": "",
		"00-" + strings.ToUpper(trace) + "-P-01":   "",
	} {
		lines := strings.Split(strings.NewReplacer("T", trace, "P", parent).Replace(shape), "\n")
		if got := TraceID(http.Header{"Traceparent": lines}); got != want {
			t.Errorf("%q gave %q, want %q", lines, got, want)
		}
	}
}

func TestIDsAllocateNothing(t *testing.T) {
	header := http.Header{IDHeader: {"a-1"}, "Traceparent": {"00-5ce0e9a56015fec5aadfa328ae398115-ab54a98ceb1f0ad2-01"}}
	var ids []byte
	allocations := testing.AllocsPerRun(10, func() {
		ids = AppendNewID(ids[:0])
		ids = append(ids, GivenID(header)...)
		ids = append(ids, TraceID(header)...)
	})
	if allocations > 0 || len(ids) != 36+3+32 {
		t.Errorf("%v allocations for %s", allocations, ids)
	}
}

func BenchmarkNewID(b *testing.B) {
	var id []byte
	for b.Loop() {
		id = AppendNewID(id[:0])
	}
}
