package policy_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/noren/noren/policy"
)

func Example() {
	limits, err := policy.Load("testdata/noren.yaml", policy.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer limits.Close()
	api := limits.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("serving", r.Header.Get("X-Noren-Client"))
	}))

	for range 2 {
		r, response := httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/search", nil), httptest.NewRecorder()
		r.Header.Set("X-API-Key", "acme-key")
		api.ServeHTTP(response, r)
		fmt.Println(response.Code)
	}
	// Output:
	// serving acme
	// 200
	// 429
}
