package test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/logread"
	"github.com/noren/noren/internal/tool/replay"
)

// browseReport replays a log under the rig's config, and opens the report.
func (r *rig) browseReport(name, log string, size screen) *tab {
	c, err := config.Load(r.path("noren.yaml"))
	r.must(err)
	report, err := replay.Run(r.Context(), c, replay.Options{Inputs: []logread.Input{{Name: name, Reader: strings.NewReader(log)}}})
	r.must(err)
	var page strings.Builder
	r.must(report.WriteHTML(&page))
	r.write("report.html", page.String())
	return r.browse((&url.URL{Scheme: "file", Path: r.path("report.html")}).String(), size)
}

func TestTheReplayReportShowsWhoIsHitAndMarkupAsText(t *testing.T) {
	r := newRig(t)
	r.write("noren.yaml", "upstream: http://127.0.0.1\nlimits: [{name: pages, key: path, rate: 2/1h}]")
	path := "/" + markup + strings.Repeat("x", 40)
	var log strings.Builder
	for second, target := range []string{path, path, "/quiet", path, path, path} {
		fmt.Fprintf(&log, "192.0.2.1 - - [01/Jan/2030:00:00:%02d +0000] %q 200 5\n", second, http.MethodGet+" "+target+" HTTP/1.1")
	}
	log.WriteString("damaged\n")
	b := r.browseReport(markup, log.String(), phone)
	b.shows(".figures", "Passed 3 Delayed 0 Refused 3")
	b.shows(".figures", "Keys refused 1 of 2")
	b.shows("tbody", path+" 2030-01-01 00:00:03 to 00:00:05 "+strings.ReplaceAll(path, `"`, "%22")+" 100% 2 of 2 3")
	b.shows(".note", markup+":7")
	equal(r, "charts with refusals", evaluate[int](b, `[...document.querySelectorAll("path.refused")].filter(p => p.getBBox().height > 0).length`), 2)
	b.tookNoMarkup()
}

const weekConfig = `upstream: http://127.0.0.1
clients: {big: {keys: [k1], plan: pro}, small: {keys: [k2], plan: trial}}
limits:
  - {name: plans, key: client, rate: 10/1m, plans: {pro: 50/1m, trial: 2/1m}, match: {path: /api}}
  - {name: pages, rate: 100/1m, burst: 3, except: {path: /api}}`

// aWeek has a request every ten minutes, a burst on the third day, and one wrong date.
func aWeek() string {
	var log strings.Builder
	add := func(count int, at time.Time, ip, path, key string) {
		line := fmt.Sprintf(`{"time":%q,"ip":%q,"path":%q,"http_x_api_key":%q}`+"\n", at.Format(time.RFC3339), ip, path, key)
		log.WriteString(strings.Repeat(line, count))
	}
	for i := range 7 * 144 {
		add(1, midnight.Add(time.Duration(i)*10*time.Minute), "198.51.100.1", "/", "")
	}
	add(1, midnight.AddDate(1, 0, 0), "198.51.100.1", "/", "")
	burst := midnight.Add(57 * time.Hour)
	add(40, burst, "198.51.100.2", "/api", "k1")
	add(3, burst, "198.51.100.3", "/api", "k2")
	for i := range 25 {
		add(4, burst, fmt.Sprint("203.0.113.", i), "/"+url.PathEscape(strings.Repeat("商品", 120)), "")
	}
	return log.String()
}

// overlappingLabels counts the labels on the charts' axes that touch the next, or are cut off.
const overlappingLabels = `[...document.querySelectorAll(".times")].flatMap(axis => {
	const boxes = [...axis.children].filter(e => e.checkVisibility()).map(e => e.getBoundingClientRect());
	return boxes.filter((box, i) => box.right > (boxes[i+1]?.left ?? axis.getBoundingClientRect().right));
}).length`

const clippedText = `[...document.querySelectorAll("td, td *, .peaks div")].filter(e => e.scrollWidth > e.clientWidth + 1).length`

func TestTheReplayReportSaysWhoWhenAndHowClose(t *testing.T) {
	atBothWidths(t, func(t *testing.T, size screen) {
		r := newRig(t)
		r.write("noren.yaml", weekConfig)
		b := r.browseReport("week.log", aWeek(), size)

		b.shows(".sources", "noren.yaml sha256:", "week.log 1,152 requests (JSON)")
		b.shows("header", "2030-01-01 00:00 to 2030-01-07 23:50")
		b.shows(".note", "1 request dated far from the rest, such as 2031-01-01")
		b.shows("figure", "Highest bar: 149 in 1 hour", "Jan 2", "Jan 4", "Jan 6")
		hints := evaluate[[]string](b, `[...document.querySelector(".chart").querySelectorAll("title")].map(e => e.textContent)`)
		equal(r, "bars", len(hints), 7*24)
		equal(r, "the hint", hints[57], "2030-01-03 09:00:00 UTC: 123 passed, 0 delayed, 26 refused")
		equal(r, "labels that overlap", evaluate[int](b, overlappingLabels), 0)

		// The pro customer sent far more than the default allows, and the trial customer far less.
		b.shows(".closest", "big pro 80% 40 of 50")
		b.shows(".refusals", "small trial 2030-01-03 09:00:00 /api 100% 2 of 2")
		b.shows(".plans", "pro 50 requests in any minute", "trial 2 requests in any minute")
		b.shows(".peaks", "0 ≤75% 1 ≤90% 0 ≤100% 1 refused", "1 ≤50% 0 ≤75% 0 ≤90% 0 ≤100% 25 refused")

		b.lacks(".refusals", "203.0.113.9 ")
		b.click("main", "15 more refused")
		b.shows(".refusals", "203.0.113.9 ", "/商品商品", "品商… 100% 3 of 3")

		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Media: "print"})
		r.must(err)
		b.shows(".refusals", "品商…")
		equal(r, "text that print cuts off", evaluate[int](b, clippedText), 0)
	})
}
