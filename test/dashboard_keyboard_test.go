package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestTheDashboardSignsInAndOutAndResetsByKeyboard(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		config := func(token string) string {
			return twoClients + `admin: {listen: "127.0.0.1:0", token: ` + token + "}\nlimits: [{name: api, key: client, rate: 2/1h}]"
		}
		r := start(t, config("open-sesame"))
		r.expect("200 200 429", "/", asA)
		b := r.openDashboard(size)
		b.shows("#login", "Admin token")
		b.press("wrong€", kb.Enter)
		b.shows("#health", "That token is wrong")
		b.lacks("body", "api")
		b.press("open-sesame", kb.Enter)
		b.shows("#limits", "a 3 1")

		b.press("a", kb.Enter) // the search box has the focus
		b.shows(keyCard("api"), "Used 2 of 2")
		b.press(strings.Repeat(kb.Tab, 4)) // past Search, Refresh and Block client
		equal(r, "the focus", b.focusedText(), "Reset")
		b.press(kb.Enter, kb.Tab, kb.Enter) // past Cancel
		b.shows("#outcome", "Reset a under api.")
		r.expect("200", "/", asA)

		r.reload(config("new-password"))
		b.shows("#health", "The token has changed")
		b.lacks("body", "Reset")
		b.press("new-password", kb.Enter) // which works only if the field was empty
		b.shows("#health", "State file is healthy")

		b.reloadedBy(func() { b.click("header", "Sign out") })
		b.shows("#health", "Signed out")
		equal(r, "what the browser keeps", evaluate[int](b, "sessionStorage.length + localStorage.length"), 0)
	})
}

func TestTheDashboardFindsThingsAmongFortyLimits(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		config := adminOnLoopback + proxied + "limits:\n"
		for i := 1; i <= 40; i++ {
			config += fmt.Sprintf("  - {name: limit-%02d, rate: 1/1h, match: {path: /path-%02[1]d}}\n", i)
		}
		r := start(t, config)
		address := func(n int) string { return from(fmt.Sprint("203.0.113.", n)) }
		for n := 101; n <= 112; n++ {
			r.expect("200", "/path-37", address(n))
		}
		r.expect("200 429", "/path-40", address(105))
		b := r.openDashboard(size)
		b.shows("#limits h2", "limit-40 limit-01 limit-02")
		equal(r, "top keys", evaluate[int](b, visible(limitCard("limit-37")+" tbody tr")+".length"), 10)

		b.press("/", kb.Tab, kb.Tab, "path-37") // past Search, to the filter
		b.shows("#limit-count", "1 of 40")
		b.press(kb.Tab, kb.ArrowDown)
		equal(r, "the focus", b.focusedText(), "203.0.113.102")

		// The table goes on updating, and the focus stays with its key.
		r.expect("429 429", "/path-37", address(105))
		r.expect("429", "/path-37", address(102))
		b.shows(limitCard("limit-37"), "Refused 203.0.113.105 3 2 203.0.113.102 2 1 203.0.113.101 1 0")
		b.press(kb.ArrowUp)
		equal(r, "the focus", b.focusedText(), "203.0.113.105")
		equal(r, "stops for Tab", evaluate[int](b, visible("#limits button")+".filter(e => e.tabIndex === 0).length"), 1)

		b.press(kb.Enter)
		b.shows("#caller", "203.0.113.105 address", "Refused under limit-37 and limit-40.")
		b.shows("#keys h2", "limit-37 limit-40 limit-01")
		r.expect("429", "/path-40", address(105))
		r.expect("200", "/path-01", address(105))
	})
}
