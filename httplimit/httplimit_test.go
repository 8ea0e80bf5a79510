package httplimit_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/noren/noren"
	"github.com/noren/noren/httplimit"
)

func hourly(name string, rate int64) noren.Limit {
	return noren.Limit{Name: name, Rate: rate, Per: time.Hour}
}

func nothing(http.ResponseWriter, *http.Request) {}

func guarded(t *testing.T, options httplimit.Options, api http.HandlerFunc, rules ...httplimit.Rule) http.Handler {
	t.Helper()
	limit, err := httplimit.New(options, rules...)
	if err != nil {
		t.Fatal(err)
	}
	return limit(api)
}

func expect(t *testing.T, h http.Handler, want string, targets ...string) {
	t.Helper()
	var got []string
	for _, target := range targets {
		got = append(got, fmt.Sprint(get(h, target).Code))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("%q: got %v, want %s", targets, got, want)
	}
}

func TestRulesChooseTheirKeysAndRequestsAndARefusalSpendsNothing(t *testing.T) {
	var log strings.Builder
	h := guarded(t, httplimit.Options{AccessLog: &log}, nothing,
		httplimit.Rule{Limit: hourly("address", 5)},
		httplimit.Rule{Limit: hourly("trial", 1), DryRun: true},
		httplimit.Rule{
			Limit: hourly("search", 1),
			Key:   func(r *http.Request) string { return r.FormValue("token") },
			Only:  func(r *http.Request) bool { return r.URL.Path == "/search" },
		})
	expect(t, h, "200 429 200", "/search?token=hush-a", "/search?token=hush-a", "/search?token=hush-b")
	expect(t, h, "200 429", "/search", "/search")
	expect(t, h, "200 200 429", "/?token=hush-a", "/?token=hush-a", "/")
	if strings.Contains(log.String(), "hush") || !strings.Contains(log.String(), "REJECTED_DRY_RUN") {
		t.Errorf("a key shows, or the dry run does not:\n%s", &log)
	}
}

func TestOnlyATrustedProxyNamesTheCaller(t *testing.T) {
	for want, trusted := range map[int][]netip.Prefix{429: nil, 200: {netip.MustParsePrefix("192.0.2.0/24")}} {
		h := guarded(t, httplimit.Options{TrustedProxies: trusted}, nothing, httplimit.Rule{Limit: hourly("l", 1)})
		get(h, "/")
		r, response := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), httptest.NewRecorder()
		r.Header.Set("X-Forwarded-For", "203.0.113.7")
		if h.ServeHTTP(response, r); response.Code != want {
			t.Errorf("trusting %v: got %d", trusted, response.Code)
		}
	}
}

func TestACostReportedAfterTheResponseStillCounts(t *testing.T) {
	reported := httplimit.Rule{Limit: hourly("l", 10), Reported: true}
	inner := guarded(t, httplimit.Options{}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "streamed")
		httplimit.ReportCost(r.Context(), 6)
	}, httplimit.Rule{Limit: hourly("inner", 99)})
	expect(t, guarded(t, httplimit.Options{}, inner.ServeHTTP, reported), "200 200 429", "/", "/", "/")
}

func TestAPanicFreesItsSlot(t *testing.T) {
	h := guarded(t, httplimit.Options{}, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/panic" {
			panic("as intended")
		}
	}, httplimit.Rule{Limit: noren.Limit{Name: "l", Algorithm: noren.Concurrency, Rate: 1}})
	func() {
		defer func() {
			if recover() != "as intended" {
				t.Error("the panic did not come through")
			}
		}()
		get(h, "/panic")
	}()
	expect(t, h, "200", "/")
}

func TestFlushingAndHijackingWork(t *testing.T) {
	server := httptest.NewServer(guarded(t, httplimit.Options{}, func(w http.ResponseWriter, r *http.Request) {
		flusher, flushes := w.(http.Flusher)
		hijacker, hijacks := w.(http.Hijacker)
		switch {
		case !flushes || !hijacks || http.NewResponseController(w).SetWriteDeadline(time.Time{}) != nil:
			_, _ = io.WriteString(w, "crippled\n")
		case r.URL.Path == "/flushed":
			_, _ = io.WriteString(w, "/flushed\n")
			flusher.Flush()
			<-r.Context().Done()
		default:
			conn, _, _ := hijacker.Hijack()
			_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\n/hijacked\n")
			_ = conn.Close()
		}
	}, httplimit.Rule{Limit: hourly("l", 9)}))
	defer server.Close()
	for _, path := range []string{"/flushed", "/hijacked"} {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil)
		response, err := (&http.Client{Timeout: 30 * time.Second}).Do(r)
		if err != nil {
			t.Fatal(err)
		}
		if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != path+"\n" {
			t.Errorf("%s: got %q, %v", path, line, err)
		}
		_ = response.Body.Close()
	}
}

func TestAKeyDoesNotEscapeItsRuleAsAPreflight(t *testing.T) {
	h := guarded(t, httplimit.Options{}, nothing, httplimit.Rule{Limit: hourly("l", 1), Key: func(r *http.Request) string { return r.FormValue("token") }})
	expect(t, h, "200", "/?token=a")
	for target, want := range map[string]int{"/?token=a": 429, "/": 200} {
		r, response := httptest.NewRequestWithContext(t.Context(), http.MethodOptions, target, nil), httptest.NewRecorder()
		r.Header = http.Header{"Origin": {"https://app.example"}, "Access-Control-Request-Method": {"GET"}}
		if h.ServeHTTP(response, r); response.Code != want {
			t.Errorf("%s: got %d", target, response.Code)
		}
	}
}

func TestUploadsAreRemovedAndThePatternIsHandedBack(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	uploads := func() int {
		files, _ := os.ReadDir(folder)
		return len(files)
	}
	mux, during := http.NewServeMux(), 0
	mux.HandleFunc("POST /upload", func(_ http.ResponseWriter, r *http.Request) {
		_ = r.ParseMultipartForm(1)
		during = uploads()
	})
	r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/upload",
		strings.NewReader("--b\r\nContent-Disposition: form-data; name=f; filename=f\r\n\r\ncontent\r\n--b--\r\n"))
	r.Header.Set("Content-Type", "multipart/form-data; boundary=b")
	httplimit.PerAddress(1, time.Hour)(mux).ServeHTTP(httptest.NewRecorder(), r)
	if during != 1 || uploads() != 0 || r.Pattern != "POST /upload" {
		t.Errorf("%d files during the request and %d after; pattern %q", during, uploads(), r.Pattern)
	}
}

func TestAQueuedRequestsBodyFailsInItsHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := http.MaxBytesHandler(guarded(t, httplimit.Options{}, func(w http.ResponseWriter, r *http.Request) {
			if _, err := io.ReadAll(r.Body); err != nil {
				w.WriteHeader(http.StatusRequestEntityTooLarge)
			}
		}, httplimit.Rule{Limit: noren.Limit{Name: "l", Rate: 1, Per: time.Second, Queue: 1}}), 3)
		for range 2 {
			response := httptest.NewRecorder()
			h.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader("too long")))
			if response.Code != http.StatusRequestEntityTooLarge {
				t.Errorf("got %d", response.Code)
			}
		}
	})
}

func TestBadRulesAreRefusedByName(t *testing.T) {
	for want, rules := range map[string][]httplimit.Rule{
		"at least one rule": nil,
		"same name":         {{Limit: hourly("l", 1)}, {Limit: hourly("l", 2)}},
		`rule "windowless"`: {{Limit: noren.Limit{Name: "windowless", Rate: 1}}},
		"Cost is negative":  {{Limit: hourly("l", 1), Cost: -1}},
	} {
		if _, err := httplimit.New(httplimit.Options{}, rules...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestItLinksNoYAMLJWTSQLiteOrRedis(t *testing.T) {
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if heavy := regexp.MustCompile(`.*(yaml|jose|jwt|sqlite|redis|prometheus).*`).FindAll(linked, -1); err != nil || heavy != nil {
		t.Errorf("%s, %v", heavy, err)
	}
}
