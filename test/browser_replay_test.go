package test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/tool/logread"
	"github.com/noren/noren/internal/tool/replay"
)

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

	b := r.browse((&url.URL{Scheme: "file", Path: r.path("report.html")}).String(), phone)
	b.shows(".figures", "Passed 3 Delayed 0 Refused 3")
	b.shows(".figures", "Keys refused 1 of 2")
	b.shows("tbody", path+" "+strings.ReplaceAll(path, `"`, "%22")+" 5 5 3")
	b.shows(".note", markup+":7")
	equal(r, "charts with refusals", evaluate[int](b, `[...document.querySelectorAll("path.refused")].filter(p => p.getBBox().height > 0).length`), 2)
	equal(r, "lines for the limit", evaluate[int](b, `document.querySelectorAll(".chart line").length`), 1)
	b.tookNoMarkup()
}
