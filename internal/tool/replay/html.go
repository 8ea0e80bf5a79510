package replay

import (
	"bytes"
	_ "embed"
	"html/template"
	"io"
	"time"

	"github.com/noren/noren/internal/observe/page"
)

//go:embed report.html
var reportHTML string

var reportTemplate = template.Must(template.New("report").Funcs(template.FuncMap{
	"number": func(n any) string { return english.Sprint(n) },
	"share":  percent,
	"minute": func(t time.Time) string { return t.Format(minuteLayout) },
	"style":  func() template.CSS { return template.CSS(page.CSS) },
}).Parse(reportHTML))

// WriteHTML writes the report as one page that needs nothing else.
func (r *Report) WriteHTML(w io.Writer) error { return reportTemplate.Execute(w, r) }

// IsHTMLReport reports whether r begins as the page of [Report.WriteHTML] does.
func IsHTMLReport(r io.Reader) bool {
	head, _ := io.ReadAll(io.LimitReader(r, 512)) // what cannot be read is no report
	return bytes.HasPrefix(head, []byte("<!doctype html>")) && bytes.Contains(head, []byte("<title>noren replay</title>"))
}
