package test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	browserlog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// markup would leave an attribute, add an element and run a script.
const markup = `"><script>window.injected=1</script><img/src/onerror=window.injected=1>`

// A screen is the size of a browser's window.
type screen struct{ width, height int64 }

var (
	desk  = screen{width: 1280, height: 900}
	phone = screen{width: 320, height: 640}
)

// atBothWidths runs a test on a desk's screen and on a phone's.
func atBothWidths(t *testing.T, test func(*testing.T, screen)) {
	t.Parallel()
	skipWithoutBrowser(t)
	t.Run("desk", func(t *testing.T) { test(t, desk) })
	t.Run("phone", func(t *testing.T) { test(t, phone) })
}

func skipWithoutBrowser(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short: it needs Chromium")
	}
	if *withoutFastLane {
		t.Skip("a page is the same on both lanes")
	}
}

// A tab is a page in headless Chromium, on Tokyo's time. Its test fails if the page writes
// to the console, asks for anything from another origin, or is wider than its screen.
type tab struct {
	*rig
	ctx context.Context

	mu                          sync.Mutex
	origins, requested, console []string
}

func (r *rig) browse(address string, size screen) *tab {
	r.Helper()
	skipWithoutBrowser(r.T)
	b := &tab{rig: r}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), 4*patience)
	r.Cleanup(cancel)
	// chromedp turns the sandbox off only for root, who cannot run with it.
	b.ctx, cancel = chromedp.NewContext(ctx, chromedp.WithListener(b.record), chromedp.WithAllocatorOptions(
		chromedp.DisableGPU,
		chromedp.Env("TZ=Asia/Tokyo"),
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	))
	r.Cleanup(cancel)
	if err := chromedp.Do(b.ctx, chromedp.EmulateViewport(size.width, size.height)); err != nil {
		r.Fatalf("Chromium, which scripts/test-tools installs, did not start: %v", err)
	}
	r.Cleanup(b.checkRecord)
	b.open(address)
	return b
}

func (b *tab) open(address string) {
	b.Helper()
	b.mu.Lock()
	b.origins = append(b.origins, address)
	b.mu.Unlock()
	b.must(chromedp.Do(b.ctx, chromedp.Navigate(address)))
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
		// The API's failures are for the page to show.
		isFailedCall := e.Entry.Source == "network" && strings.Contains(e.Entry.URL, "/api/")
		if e.Entry.Level != "verbose" && !isFailedCall {
			b.console = append(b.console, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

func (b *tab) checkRecord() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.requested) == 0 {
		b.Error("the browser reported no request, not even the page's own")
	}
	for _, requested := range b.requested {
		isOwn := func(origin string) bool { return strings.HasPrefix(requested+"/", origin+"/") }
		if !slices.ContainsFunc(b.origins, isOwn) {
			b.Errorf("the page asked for %s", requested)
		}
	}
	equal(b.rig, "the console", b.console, nil)
}

// requestsFor counts the page's requests whose addresses hold a text.
func (b *tab) requestsFor(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(strings.Join(b.requested, " "), text)
}

func evaluate[T any](b *tab, expression string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	b.must(err)
	return value
}

// await waits until an expression is true.
func (b *tab) await(expression string) error {
	_, err := chromedp.Run(b.ctx, chromedp.Poll[bool]("Boolean("+expression+")",
		chromedp.WithPollingInterval(20*time.Millisecond), chromedp.WithPollingTimeout(patience)))
	return err
}

func visible(selector string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility())`, selector)
}

// visibleText counts any run of white space as one space.
func visibleText(selector string) string {
	return visible(selector) + `.map(e => e.innerText).join(" ").replace(/\s+/g, " ")`
}

// shows waits until the visible elements that selector finds have each text among them.
func (b *tab) shows(selector string, texts ...string) {
	b.Helper()
	for _, text := range texts {
		if err := b.await(fmt.Sprintf("%s.includes(%q)", visibleText(selector), text)); err != nil {
			b.Fatalf("%s shows %q, want %q: %v", selector, evaluate[string](b, visibleText(selector)), text, err)
		}
	}
	equal(b.rig, "pixels to scroll sideways", evaluate[int](b, "Math.max(0, document.documentElement.scrollWidth - document.documentElement.clientWidth)"), 0)
}

// lacks does not wait, so it must follow a sign that the page is up to date.
func (b *tab) lacks(selector, text string) {
	b.Helper()
	if shown := evaluate[string](b, visibleText(selector)); strings.Contains(shown, text) {
		b.Errorf("%s shows %q, want no %q", selector, shown, text)
	}
}

type point struct{ X, Y float64 }

// locate waits for a button, link or summary within selector whose text starts with label,
// and scrolls to it.
func (b *tab) locate(selector, label string) point {
	b.Helper()
	found := fmt.Sprintf("%s.find(e => e.innerText.startsWith(%q))", visible(selector+" :is(button, a, summary)"), label)
	if err := b.await(found); err != nil {
		b.Fatalf("%s shows %q, want a button %q: %v", selector, evaluate[string](b, visibleText(selector)), label, err)
	}
	return evaluate[point](b, `(e => {
		e.scrollIntoView({block: "center"});
		const box = e.getBoundingClientRect();
		return {X: box.x + box.width/2, Y: box.y + box.height/2};
	})(`+found+")")
}

// click uses the mouse, so it fails on a button that is covered or off the screen.
func (b *tab) click(selector, label string) {
	b.Helper()
	at := b.locate(selector, label)
	b.must(chromedp.Do(b.ctx, chromedp.MouseClickXY(at.X, at.Y)))
}

func (b *tab) press(keys ...string) {
	b.Helper()
	b.must(chromedp.Do(b.ctx, chromedp.KeyEvent(strings.Join(keys, ""))))
}

// fill replaces a field's text, and leaves the focus in it.
func (b *tab) fill(selector, text string) {
	b.Helper()
	b.must(b.await(visible(selector) + ".length"))
	evaluate[bool](b, fmt.Sprintf(`(e => { e.focus(); e.value = ""; return true })(%s[0])`, visible(selector)))
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	b.must(err)
}

func (b *tab) choose(selector, value string) {
	b.Helper()
	b.must(b.await(visible(selector) + ".length"))
	evaluate[bool](b, fmt.Sprintf(`(e => { e.value = %q; return e.dispatchEvent(new Event("change")) })(%s[0])`, value, visible(selector)))
}

func (b *tab) focusedText() string { return evaluate[string](b, "document.activeElement.innerText") }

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

// reloadedBy waits for the page that an action loads.
func (b *tab) reloadedBy(action func()) {
	b.Helper()
	_, err := chromedp.RunResponse(b.ctx, chromedp.Func(func(context.Context, *chromedp.Target) error {
		action()
		return nil
	}))
	b.must(err)
}

// download returns the content of the file that an action saves.
func (b *tab) download(name string, action func()) string {
	b.Helper()
	_, err := chromedp.CallBrowser(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: b.dir})
	b.must(err)
	action()
	var content []byte
	b.eventually(name, func() bool {
		content, _ = os.ReadFile(b.path(name))
		return len(content) > 0
	})
	return string(content)
}
