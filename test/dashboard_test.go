package test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func (r *rig) openDashboard(size screen) *tab {
	r.Helper()
	return r.browse(r.server.AdminURL(), size)
}

func limitCard(name string) string { return fmt.Sprintf("#limits > [aria-label=%q]", name) }

func keyCard(limit string) string { return fmt.Sprintf("#keys > [aria-label=%q]", limit) }

func (b *tab) search(text string) {
	b.Helper()
	b.fill("#search-text", text)
	b.press(kb.Enter)
}

// lookUp fills the form that has a field for each part of a limit's key.
func (b *tab) lookUp(limit string, parts ...string) {
	b.Helper()
	b.choose("#lookup-limit", limit)
	for i, part := range parts {
		b.fill(fmt.Sprintf("#lookup-parts > :nth-child(%d) input", i+1), part)
	}
	b.click("#lookup", "Look up")
}

// confirm presses a button, and then the one in its dialog that starts with the same verb.
func (b *tab) confirm(selector, label string) {
	b.Helper()
	b.click(selector, label)
	verb, _, _ := strings.Cut(label, " ")
	b.click("dialog", verb)
}

// grant adds to the limit named monthly.
func (b *tab) grant(amount string) {
	b.Helper()
	b.click(keyCard("monthly"), "Grant")
	b.press(amount, kb.Enter)
}

// An adminProxy stands between a browser and the admin listener, so that a test can delay
// or lose answers.
type adminProxy struct {
	url       string
	intercept atomic.Pointer[interceptor]
}

// An interceptor handles a request, and may pass it on to the admin listener.
type interceptor func(w http.ResponseWriter, req *http.Request, admin http.Handler)

func (r *rig) proxyAdmin() *adminProxy {
	target, err := url.Parse(r.server.AdminURL())
	r.must(err)
	admin := httputil.NewSingleHostReverseProxy(target)
	admin.Transport = &http.Transport{DisableKeepAlives: true}
	admin.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	p := &adminProxy{}
	p.passAll()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		(*p.intercept.Load())(w, req, admin)
	}))
	r.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *adminProxy) passAll() { p.on("", nil) }

// on intercepts the requests for one path, and passes on all others.
func (p *adminProxy) on(path string, handle interceptor) {
	p.intercept.Store(new(interceptor(func(w http.ResponseWriter, req *http.Request, admin http.Handler) {
		if req.URL.Path == path {
			handle(w, req, admin)
		} else {
			admin.ServeHTTP(w, req)
		}
	})))
}

// neverAnswer is what a frozen gateway does.
func neverAnswer(_ http.ResponseWriter, req *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, req.Body) // only then does net/http notice a hang-up
	<-req.Context().Done()
}

func TestTheDashboardShowsEachLimitLiveAndMarkupAsText(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		r := start(t, adminOnLoopback+twoClients+`limits:
  - {name: strict, key: client, rate: 2/1h, match: {path: /strict}}
  - {name: queued, rate: 100/s, queue: 5, match: {path: /queued}}
  - {name: trial, key: client, rate: 1/1h, dry_run: true, match: {path: /trial}}
  - {name: pages, key: path, rate: 1/1h, match: {path: /pages/}}`)
		b := r.openDashboard(size)
		b.shows("#health", "State file is healthy")
		b.shows("#all", "Passed 0 Delayed 0 Refused 0")

		path := "/pages/" + markup + strings.Repeat("x", 40)
		r.expect("200 200 429 429 429", "/strict", asA)
		r.expect("200", "/strict", asB)
		r.expect("200 200 200", "/queued")
		r.expect(times(5, "200"), "/trial", asB)
		r.expect("200 429", path)
		b.shows("#all", "Passed 10 Delayed 2 Refused 4")
		b.shows(limitCard("strict"), "Passed 3 Delayed 0 Refused 3 Top keys Requests Refused a 5 3 b 1 0")
		b.shows(limitCard("queued"), "Passed 1 Delayed 2 Refused 0")
		b.shows(limitCard("trial"), "trial dry run", "Passed 1 Would delay 0 Would refuse 4 Top keys Requests Would refuse b 5 4")
		equal(r, "refusals are drawn", evaluate[bool](b, `document.querySelector("#all path.refused").getBBox().height > 0`), true)
		if light := b.background("light"); light == b.background("dark") {
			t.Errorf("the background is %s in both light and dark", light)
		}

		b.click(limitCard("pages"), path)
		b.shows(keyCard("pages"), path+" Used 1 of 1")
		b.click(keyCard("pages"), "Reset")
		b.shows("dialog", "Reset /pages/"+markup)
		b.tookNoMarkup()
	})
}

func TestTheDashboardKeepsHistoryTrueThroughAReload(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		config := func(settings string) string {
			return adminOnLoopback + twoClients + "limits: [{name: api, rate: 1/1h, ban: 2h, " + settings + "}]"
		}
		r := start(t, config("key: client, dry_run: true"))
		r.expect("200 200 200", "/", asA)
		b := r.openDashboard(size)
		b.click(limitCard("api"), "a")
		b.shows(keyCard("api"), "Would be banned", "The limit is a dry run, and refuses nothing.")
		b.shows("#caller", "None of the limits below is refusing.")
		r.expect("200", "/", asA)

		// The key on the page is the dry run's, which is not the one that is now enforced.
		r.reload(config("key: client"))
		r.expect("200 429", "/", asB)
		b.confirm(keyCard("api"), "Reset")
		b.shows("dialog", "the limit has changed")
		b.click("dialog", "Cancel")
		b.click("nav", "Traffic")
		b.shows(limitCard("api"), "Passed 2 Delayed 0 Refused 1 Would refuse 3 Top keys Requests Refused b 2 1")
		b.lacks(limitCard("api")+" tbody", "a")
		r.expect("200", "/", asA)

		r.reload(config("key: ip"))
		r.expect("200", "/", asB)
		b.shows(limitCard("api"), "Each address", "Passed 4 Delayed 0 Refused 1", "Refused 127.0.0.1 1 0")
		b.lacks(limitCard("api")+" tbody", "b")
	})
}
