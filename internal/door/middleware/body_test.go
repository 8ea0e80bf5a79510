package middleware_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/noren/noren/internal/door/middleware"
	"github.com/noren/noren/policy"
)

func TestBodiesStayWithinTheBudgetAndGiveItBack(t *testing.T) {
	file := filepath.Join(t.TempDir(), "noren.yaml")
	if err := os.WriteFile(file, []byte(`limits: [{name: account, key: "body:email", rate: 9/h}]`), 0o600); err != nil {
		t.Fatal(err)
	}
	p, err := policy.Load(file, policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()

	memory := middleware.Memory()
	others := memory.Size() - 100_000
	if !memory.TryTake(others) {
		t.Fatal("the budget is in use")
	}
	defer memory.Release(others)

	ignore := func(http.ResponseWriter, *http.Request) {}
	read := func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if memory.Used() != others {
			t.Error("a body that the handler has read is still held")
		}
	}
	for _, c := range []struct {
		handler http.HandlerFunc
		form    string
		want    int
	}{
		{ignore, "email=a&x=" + strings.Repeat("x", 90_000), http.StatusOK},
		{read, "email=a&x=" + strings.Repeat("x", 90_000), http.StatusOK},
		{ignore, "email=a&x=" + strings.Repeat("x", 100_000), http.StatusServiceUnavailable},
		{ignore, "email=a&email=b", http.StatusBadRequest},
	} {
		response := httptest.NewRecorder()
		p.Middleware(c.handler).ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(c.form)))
		if held := memory.Used() - others; response.Code != c.want || held != 0 {
			t.Errorf("%d bytes got %d, want %d; %d are still held", len(c.form), response.Code, c.want, held)
		}
	}
}
