package test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	browserlog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/logread"
	"github.com/noren/noren/internal/tool/replay"
)

const (
	withDashboard = "admin: {listen: \"127.0.0.1:0\"}\n"

	// markup would leave an attribute, add an element and run a script.
	markup = `"><script>window.injected=1</script><img/src/onerror=window.injected=1>`
)

// A tab is a page in headless Chromium. Its test fails if the page writes to the
// console, or asks for anything from another origin.
type tab struct {
	*rig
	ctx context.Context

	mu                 sync.Mutex
	requested, console []string
}

func (r *rig) browse(address string) *tab {
	r.Helper()
	if testing.Short() {
		r.Skip("-short: it needs Chromium")
	}
	b := &tab{rig: r}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), 3*patience)
	r.Cleanup(cancel)
	// chromedp turns the sandbox off only for root, who cannot run with it.
	b.ctx, cancel = chromedp.NewContext(ctx, chromedp.WithListener(b.record), chromedp.WithAllocatorOptions(
		chromedp.DisableGPU,
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	))
	r.Cleanup(cancel)
	if err := chromedp.Do(b.ctx, chromedp.Navigate(address)); err != nil {
		r.Fatalf("Chromium, which scripts/test-tools installs, did not open the page: %v", err)
	}
	r.Cleanup(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(b.requested) == 0 {
			r.Error("the browser reported no request, not even the page's own")
		}
		for _, requested := range b.requested {
			if requested != address && !strings.HasPrefix(requested, address+"/") {
				r.Errorf("the page asked for %s", requested)
			}
		}
		equal(r, "the console", b.console, nil)
	})
	return b
}

func (b *tab) record(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requested = append(b.requested, e.Request.URL)
	case *runtime.EventExceptionThrown:
		b.console = append(b.console, (&chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}).Error())
	case *runtime.EventConsoleAPICalled:
		b.console = append(b.console, fmt.Sprint("console.", e.Type))
	case *browserlog.EventEntryAdded:
		// A 401 is how the dashboard learns that it needs a token.
		if e.Entry.Level != "verbose" && !strings.Contains(e.Entry.Text, "status of 401") {
			b.console = append(b.console, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

func evaluate[T any](b *tab, expression string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	b.must(err)
	return value
}

// shows waits until the visible elements that selector finds have text among
// them. Any run of white space counts as one space.
func (b *tab) shows(selector, text string) {
	b.Helper()
	visible := fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(" ").replace(/\s+/g, " ")`, selector)
	_, err := chromedp.Run(b.ctx, chromedp.Poll[bool](fmt.Sprintf("%s.includes(%q)", visible, text),
		chromedp.WithPollingInterval(20*time.Millisecond), chromedp.WithPollingTimeout(patience)))
	if err != nil {
		b.Fatalf("%s shows %q, want %q: %v", selector, evaluate[string](b, visible), text, err)
	}
}

func (b *tab) press(keys ...string) {
	b.Helper()
	b.must(chromedp.Do(b.ctx, chromedp.KeyEvent(strings.Join(keys, ""))))
}

func (b *tab) fitsAPhone() {
	b.Helper()
	b.must(chromedp.Do(b.ctx, chromedp.EmulateViewport(320, 640)))
	equal(b.rig, "pixels to scroll sideways", evaluate[int](b, "document.documentElement.scrollWidth - document.documentElement.clientWidth"), 0)
}

func (b *tab) tookNoMarkup() {
	b.Helper()
	equal(b.rig, "injected elements", evaluate[int](b, `document.querySelectorAll("body script, img").length`), 0)
	equal(b.rig, "a script ran", evaluate[bool](b, `"injected" in window`), false)
}

func (b *tab) background(colorScheme string) string {
	b.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: colorScheme}},
	})
	b.must(err)
	return evaluate[string](b, "getComputedStyle(document.body).backgroundColor")
}

func limitCard(position int) string { return fmt.Sprintf("#limits > :nth-child(%d)", position) }

func TestTheDashboardShowsEachLimitLive(t *testing.T) {
	r := start(t, withDashboard+twoClients+`limits:
  - {name: strict, key: client, rate: 2/1h, match: {path: /strict}}
  - {name: queued, rate: 100/s, queue: 5, match: {path: /queued}}
  - {name: trial, key: client, rate: 1/1h, dry_run: true, match: {path: /trial}}`)
	b := r.browse(r.server.AdminURL())
	b.shows("#health", "State file is healthy")
	b.shows("#all", "Passed 0 Delayed 0 Refused 0")

	r.expect("200 200 429 429 429", "/strict", asA)
	r.expect("200", "/strict", asB)
	r.expect("200 200 200", "/queued")
	r.expect(times(5, "200"), "/trial", asB)
	b.shows("#all", "Passed 9 Delayed 2 Refused 3")
	b.shows(limitCard(1), "Passed 3 Delayed 0 Refused 3 Top keys Requests Refused a 5 3 b 1 0")
	b.shows(limitCard(2), "Passed 1 Delayed 2 Refused 0")
	b.shows(limitCard(3), "Passed 1 Would delay 0 Would refuse 4 Top keys Requests Would refuse b 5 4")
	b.shows("#limits .heading", "strict queued trial dry run")
	equal(r, "refusals are drawn", evaluate[bool](b, `document.querySelector("#all path.refused").getBBox().height > 0`), true)

	if light := b.background("light"); light == b.background("dark") {
		t.Errorf("the background is %s in both light and dark", light)
	}
	b.fitsAPhone()
}

func TestTheDashboardSignsInLooksUpAndResetsByKeyboard(t *testing.T) {
	r := start(t, twoClients+`admin: {listen: "127.0.0.1:0", token: open-sesame}
limits: [{name: api, key: client, rate: 2/1h}]`)
	r.expect("200 200 429", "/", asA)
	b := r.browse(r.server.AdminURL())
	b.shows("#login", "Admin token")
	b.fitsAPhone()
	b.press("wrong€", kb.Enter)
	b.shows("#health", "That token is wrong")
	equal(r, "the figures are visible", evaluate[bool](b, `document.querySelector("main").checkVisibility()`), false)
	b.press(strings.Repeat(kb.Backspace, 6), "open-sesame", kb.Enter)
	b.shows("#limits", "a 3 1")

	b.press(kb.Tab, kb.Tab, "a", kb.Enter) // past the choice of limit
	b.shows("#standing", "a has used 2 of 2 under api, and has 0 left.")
	r.expect("429", "/", asA)
	b.press(kb.Tab, kb.Tab, kb.Enter) // past "Look up"
	b.shows("#standing", "Reset. a has used 0 of 2 under api, and has 2 left.")
	r.expect("200", "/", asA)

	b.press(kb.Tab, kb.Enter) // the first of the top keys
	b.shows("#standing", "a has used 1 of 2")
}

func TestTheDashboardShowsMarkupAsText(t *testing.T) {
	r := start(t, withDashboard+`limits: [{name: pages, key: path, rate: 1/1h}]`)
	path := "/" + markup + strings.Repeat("x", 40)
	r.expect("200 429", path)
	b := r.browse(r.server.AdminURL())
	b.shows("button.key", path)
	b.press(kb.Tab, kb.Tab, kb.Tab, kb.Tab, kb.Enter) // past the form, to the key
	b.shows("#standing", path+" has used 1 of 1")
	b.tookNoMarkup()
	b.fitsAPhone()
}

func TestTheReplayReportShowsWhoIsHitAndMarkupAsText(t *testing.T) {
	r := start(t, `limits: [{name: pages, key: path, rate: 2/1h}]`)
	c, err := config.Load(r.path("noren.yaml"))
	r.must(err)
	path := "/" + markup + strings.Repeat("x", 40)
	var log strings.Builder
	for second, target := range []string{path, path, "/quiet", path, path, path} {
		fmt.Fprintf(&log, "192.0.2.1 - - [01/Jan/2030:00:00:%02d +0000] %q 200 5\n", second, http.MethodGet+" "+target+" HTTP/1.1")
	}
	log.WriteString("damaged\n")
	report, err := replay.Run(t.Context(), c, replay.Options{
		Inputs: []logread.Input{{Name: markup, Reader: strings.NewReader(log.String())}}, Peaks: true,
	})
	r.must(err)
	var page strings.Builder
	r.must(report.WriteHTML(&page))
	r.write("report.html", page.String())

	b := r.browse((&url.URL{Scheme: "file", Path: r.path("report.html")}).String())
	b.shows(".figures", "Passed 3 Delayed 0 Refused 3")
	b.shows(".figures", "Keys refused 1 of 2")
	b.shows("tbody", path+" "+strings.ReplaceAll(path, `"`, "%22")+" 5 5 3")
	b.shows(".note", markup+":7")
	equal(r, "charts with refusals", evaluate[int](b, `[...document.querySelectorAll("path.refused")].filter(p => p.getBBox().height > 0).length`), 2)
	equal(r, "lines for the limit", evaluate[int](b, `document.querySelectorAll(".chart line").length`), 1)
	b.tookNoMarkup()
	b.fitsAPhone()
}
