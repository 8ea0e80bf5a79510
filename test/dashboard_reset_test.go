package test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// awkwardKeys are limits whose keys cannot be read back from how they are shown.
const awkwardKeys = adminOnLoopback + twoClients + `routes: [{name: orders, match: {path: /orders}}]
limits:
  - {name: edge, key: "header:CF-Connecting-IP", rate: 1/1h, match: {path: /edge}}
  - {name: seat, key: ["header:X-Org", "header:X-User"], rate: 1/1h, match: {path: /seat}}
  - {name: device, key: [client, "header:X-Device"], rate: 1/1h, match: {path: /device}}
  - {name: routed, key: [client, route], rate: 1/1h, match: {path: /unrouted}}`

const (
	atEdge  = "CF-Connecting-IP: 198.51.100.9"
	ofAcme  = "X-Org: Acme Corp"
	asJane  = "X-User: jane"
	onPhone = "X-Device: hush-phone"
)

func TestTheDashboardResetsWhatItSaysItHas(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		r := start(t, awkwardKeys)
		r.expect("200 429", "/edge", atEdge)
		r.expect("200 429", "/seat", ofAcme, asJane)
		r.expect("200 429", "/device", asA, onPhone)
		r.expect("200 429", "/device", asA, "X-Device: laptop")
		r.expect("200 429", "/unrouted", asB)
		b := r.openDashboard(size)
		resets := func(limit string) {
			t.Helper()
			b.shows(keyCard(limit), "Refusing", "Used 1 of 1 Left 0")
			b.confirm(keyCard(limit), "Reset")
			b.shows("#outcome", "Reset ", " under "+limit+".")
			b.shows(keyCard(limit), "Has room", "Used 0 of 1 Left 1")
		}

		b.search("198.51.100.9")
		b.shows("#caller", "Refused under edge.")
		resets("edge")
		b.confirm(keyCard("edge"), "Reset")
		b.shows("#outcome", "Nothing to reset")
		r.expect("200 429", "/edge", atEdge)

		b.shows("#unsearched", "seat, device and routed")
		b.lookUp("seat", "Acme Corp", "jane")
		resets("seat")
		r.expect("200 429", "/seat", ofAcme, asJane)

		b.lookUp("routed", "b", "")
		resets("routed")
		r.expect("200 429", "/unrouted", asB)

		r.expect("429", "/device", asA, onPhone) // which puts it first
		b.click("nav", "Traffic")
		b.shows(limitCard("device"), " 3 2 a sha256:")
		b.click(limitCard("device"), "a sha256:")
		b.shows("#caller", "a client")
		b.confirm(keyCard("device"), "Reset")
		b.shows("#outcome", "Reset a sha256:")
		b.shows("#caller", "Refused under device.") // the laptop
		r.expect("200", "/device", asA, onPhone)
		r.expect("429", "/device", asA, "X-Device: laptop")
	})
}

func TestTheDashboardActsOnceAndOnlyOnTheKeyThatItShows(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		const monthly = "  - {name: monthly, key: client, quota: 1/month, match: {path: /api}}\n"
		const transfer = "  - {name: transfer, key: client, bandwidth: 5MB/month, match: {path: /file}}\n"
		r := newRig(t)
		r.handler = func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(strings.Repeat("x", 1500))) }
		r.start(adminOnLoopback + twoClients + "limits:\n" + monthly + transfer)
		r.expect("200 429", "/api", asA)
		r.expect("200 429", "/api", asB)
		r.expect("200", "/file", asA)
		r.logged(5)
		proxy := r.proxyAdmin()
		b := r.browse(proxy.url, size)

		b.search("a")
		b.shows(keyCard("transfer"), "Used 1.5 KB of 5 MB")
		b.shows(keyCard("monthly"), "Renews 1 Feb 2030, 09:00 GMT+9")
		b.click(keyCard("monthly"), "Reset")
		b.shows("dialog", "Reset a under monthly?")
		b.press(kb.Enter) // on Cancel
		b.must(b.await(`!document.querySelector("dialog")`))
		r.expect("429", "/api", asA)

		// While a search is unanswered, the earlier caller cannot be acted on.
		proxy.on("/api/search", neverAnswer)
		b.search("b")
		b.shows("#caller", "Searching…")
		b.lacks("#caller-view", "Reset")
		proxy.passAll()
		b.search("b")
		b.shows(keyCard("monthly"), "Refusing b Used 1 of 1")

		r.reload(adminOnLoopback + twoClients + "limits:\n" + transfer + monthly)
		b.confirm(keyCard("monthly"), "Reset")
		b.shows("#outcome", "Reset b under monthly.")
		r.expect("200 429", "/api", asB)
		r.expect("429", "/api", asA)

		b.grant("lots")
		b.shows("dialog", "The amount:")
		b.fill("dialog input", "2")
		at := b.locate("dialog", "Grant")
		b.must(chromedp.Do(b.ctx, chromedp.MouseClickXY(at.X, at.Y), chromedp.MouseClickXY(at.X, at.Y, chromedp.ClickCount(2))))
		b.shows("#outcome", "Granted 2 to b under monthly. Its allowance is now 3.")
		r.expect("200 200 429", "/api", asB)

		// A grant whose answer is lost can be tried again.
		proxy.on("/api/grant", func(w http.ResponseWriter, req *http.Request, admin http.Handler) {
			admin.ServeHTTP(httptest.NewRecorder(), req)
			w.WriteHeader(http.StatusBadGateway)
		})
		b.search("b")
		b.grant("1")
		b.shows("dialog", "may or may not have been done")
		proxy.passAll()
		b.click("dialog", "Grant")
		b.shows("#outcome", "nothing more was added. Its allowance is now 4.")
		r.expect("200 429", "/api", asB)
	})
}
