package middleware

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestWaitingBodiesAreReadAheadOnlyWithinTheBudget(t *testing.T) {
	body, held := make([]byte, 1<<20), int64(0)
	for range 100 {
		source, x := bytes.NewReader(body), &readAhead{}
		x.read(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", source))
		defer x.release()
		held += source.Size() - int64(source.Len())
	}
	if held == 0 || held > 16<<20 || held != memory().Used() {
		t.Errorf("%d bytes were read ahead, and %d taken from the budget", held, memory().Used())
	}

	small := &readAhead{}
	small.read(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", bytes.NewReader(body[:100])))
	if small.body == nil {
		t.Fatal("a small body was not read ahead")
	}
	if got, _ := io.ReadAll(small.body); len(got) != 100 {
		t.Errorf("got %d bytes of the small body", len(got))
	}
}
