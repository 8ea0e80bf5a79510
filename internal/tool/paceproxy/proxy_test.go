package paceproxy_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/noren/noren/internal/tool/paceproxy"
)

type rig struct {
	*testing.T
	origin   string
	proxy    *paceproxy.Proxy
	progress strings.Builder
}

func start(t *testing.T, options paceproxy.Options, handler http.HandlerFunc) *rig {
	origin := httptest.NewTLSServer(handler)
	t.Cleanup(origin.Close)
	r := &rig{T: t, origin: origin.URL}
	options.Origin, _ = url.Parse(origin.URL + "/v1")
	options.Progress = &r.progress
	r.proxy = paceproxy.New(options, origin.Client().Transport)
	return r
}

func (r *rig) send(method, target, body string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(r.Context(), method, target, strings.NewReader(body))
	request.Host = "localhost:8090"
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
		if headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	response := httptest.NewRecorder()
	r.proxy.ServeHTTP(response, request)
	return response
}

func TestOnlyTheOneOriginIsReached(t *testing.T) {
	r := start(t, paceproxy.Options{}, func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, req.RequestURI, req.Header.Values("X-Forwarded-For"), "https://"+req.Host)
	})
	for target, want := range map[string]string{"/a%2Fb?x=%zz;y": "/v1/a%2Fb?x=%zz;y", "/": "/v1", "//other.test/x": "/v1//other.test/x"} {
		if got := r.send("GET", target, "").Body.String(); got != want+"[]"+r.origin {
			t.Errorf("%s arrived as %s", target, got)
		}
	}
	for name, response := range map[string]*httptest.ResponseRecorder{
		"a forward proxy's request": r.send("GET", "http://other.test/", ""),
		"a tunnel":                  r.send("CONNECT", "other.test:443", ""),
		"a rebound name":            r.send("GET", "/", "", "Host", "evil.test:8090"),
		"a climb":                   r.send("GET", "/%2e%2e/admin", ""),
	} {
		if response.Code/100 != 4 {
			t.Errorf("%s got %d", name, response.Code)
		}
	}
}

func TestPagingAndRedirectsStayInside(t *testing.T) {
	r := start(t, paceproxy.Options{}, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set(req.Header.Get("Name"), strings.ReplaceAll(req.Header.Get("Value"), "ORIGIN", "https://"+req.Host))
	})
	for _, test := range [][3]string{
		{"Location", "ORIGIN/v1/a%2Fb?page=2#top", "LOCAL/a%2Fb?page=2#top"},
		{"Location", "/v1/next", "LOCAL/next"},
		{"Content-Location", "?page=2", "LOCAL/items?page=2"},
		{"Location", "/v10/other", "ORIGIN/v10/other"},
		{"Location", "https://cdn.test/v1/file", "https://cdn.test/v1/file"},
		{"Link", `<ORIGIN/v1/items?page=2,3>; rel="next"; title="</v1/x>", <https://docs.test/>; rel=help`,
			`<LOCAL/items?page=2,3>; rel="next"; title="</v1/x>", <https://docs.test/>; rel=help`},
	} {
		want := strings.NewReplacer("LOCAL", "http://localhost:8090", "ORIGIN", r.origin).Replace(test[2])
		if got := r.send("GET", "/items", "", "Name", test[0], "Value", test[1]).Header().Get(test[0]); got != want {
			t.Errorf("%s: got %s, want %s", test[1], got, want)
		}
	}
}

func TestAPostIsResentOnlyIfThatIsAllowed(t *testing.T) {
	for name, test := range map[string]struct {
		method, header string
		unsafe         bool
		want           int
	}{
		"POST":                   {"POST", "A", false, 429},
		"PATCH":                  {"PATCH", "A", false, 429},
		"PUT":                    {"PUT", "A", false, 200},
		"POST with a key":        {"POST", "Idempotency-Key", false, 200},
		"POST with retry-unsafe": {"POST", "A", true, 200},
	} {
		attempts := 0
		r := start(t, paceproxy.Options{RetryUnsafe: test.unsafe}, func(w http.ResponseWriter, req *http.Request) {
			attempts++
			if attempts == 1 {
				w.Header().Set("Retry-After", "0")
				w.WriteHeader(http.StatusTooManyRequests)
			}
			_, _ = io.Copy(w, req.Body)
		})
		response := r.send(test.method, "/bot1:SECRET/jobs?key=SECRET", "payload", test.header, "1")
		if response.Code != test.want || response.Body.String() != "payload" {
			t.Errorf("%s: got %d %q", name, response.Code, response.Body)
		}
		if shown := r.progress.String(); strings.Contains(shown, "SECRET") || strings.Contains(shown, "(429, retry 1)") != (test.want == 200) {
			t.Errorf("%s: it showed %q", name, shown)
		}
	}
}

func TestAWaitBeyondTheCapIsHandedBack(t *testing.T) {
	r := start(t, paceproxy.Options{MaxWait: time.Second}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("RateLimit", "api;a=0;w=50")
	})
	r.send("GET", "/", "")
	if response := r.send("GET", "/", ""); response.Code != http.StatusTooManyRequests || response.Header().Get("Retry-After") == "" {
		t.Errorf("got %d %v", response.Code, response.Header())
	}
	if shown := r.progress.String(); !strings.Contains(shown, `GET "/" is not sent, as it would wait`) {
		t.Errorf("it showed %q", shown)
	}
}
