package replay

import (
	"bytes"
	_ "embed"
	"html/template"
	"io"
	"strings"
	"time"

	"github.com/noren/noren/internal/observe/page"
)

//go:embed report.html
var reportHTML string

//go:embed report.css
var reportCSS string

// maxKeysOnPage bounds the refused keys that the page lists for one limit.
const maxKeysOnPage = 1000

var reportTemplate = template.Must(template.New("report").Funcs(template.FuncMap{
	"number":   func(n any) string { return english.Sprint(n) },
	"share":    percent,
	"minute":   func(t time.Time) string { return t.Format(minuteLayout) },
	"style":    func() template.CSS { return template.CSS(page.CSS + reportCSS) },
	"join":     strings.Join,
	"requests": requestCount,
}).Parse(reportHTML))

// MostRefused returns the keys that the page shows at once.
func (r RuleReport) MostRefused() []KeyReport { return r.Top[:min(len(r.Top), maxListedKeys)] }

// MoreRefused returns the keys that the page shows when asked.
func (r RuleReport) MoreRefused() []KeyReport {
	return r.Top[len(r.MostRefused()):min(len(r.Top), maxKeysOnPage)]
}

// UnlistedKeys returns how many refused keys the page has no room for.
func (r RuleReport) UnlistedKeys() int { return max(0, len(r.Top)-maxKeysOnPage) }

// WriteHTML writes the report as one page that needs nothing else.
func (r *Report) WriteHTML(w io.Writer) error { return reportTemplate.Execute(w, r) }

// IsHTMLReport reports whether r begins as the page of [Report.WriteHTML] does.
func IsHTMLReport(r io.Reader) bool {
	head, _ := io.ReadAll(io.LimitReader(r, 512)) // what cannot be read is no report
	return bytes.HasPrefix(head, []byte("<!doctype html>")) && bytes.Contains(head, []byte("<title>noren replay</title>"))
}
