package httplimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/httplimit"
)

func get(h http.Handler, target string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequestWithContext(context.Background(), http.MethodGet, target, nil))
	return response
}

func ExamplePerAddress() {
	api := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	limited := httplimit.PerAddress(2, time.Minute)(api)

	for range 3 {
		response := get(limited, "/")
		fmt.Println(response.Code, response.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

func ExampleReportCost() {
	limit, err := httplimit.New(httplimit.Options{}, httplimit.Rule{
		Limit: noren.Limit{Name: "rows", Rate: 1000, Per: time.Hour},
		Cost:  100, Reported: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	api := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { httplimit.ReportCost(r.Context(), 7) })

	fmt.Println(get(limit(api), "/").Header().Get("X-RateLimit-Remaining"))
	// Output: 993
}
