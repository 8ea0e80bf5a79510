package replay

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/noren/noren/internal/observe/page"
)

//go:embed report.html
var reportHTML string

var reportTemplate = template.Must(template.New("report").Funcs(template.FuncMap{
	"number": func(n any) string { return english.Sprint(n) },
	"share":  share,
	"minute": func(t time.Time) string { return t.Format(minute) },
	"style":  func() template.CSS { return template.CSS(page.CSS) },
}).Parse(reportHTML))

// WriteHTML writes the report as one page that needs nothing else.
func (r *Report) WriteHTML(w io.Writer) error { return reportTemplate.Execute(w, r) }

// IsHTMLReport reports whether r begins as the page of [Report.WriteHTML] does.
func IsHTMLReport(r io.Reader) bool {
	head, _ := io.ReadAll(io.LimitReader(r, 512)) // what cannot be read is no report
	return bytes.HasPrefix(head, []byte("<!doctype html>")) && bytes.Contains(head, []byte("<title>noren replay</title>"))
}

// A Chart is bars in a box that is Width wide and 1 high.
type Chart struct {
	Width                    int
	Passed, Delayed, Refused string // SVG paths
	Labels, Counts           []string
	Line                     int // where the limit is drawn
	Peak                     int64
	Span                     string
}

// bar adds to a path the part of column x between two heights.
func bar(path *strings.Builder, x int, from, to float64) {
	if to > from {
		fmt.Fprintf(path, "M%d.1 %.4fV%.4fh.8V%.4fz", x, 1-from, 1-to, 1-from)
	}
}

// Traffic charts the requests over time.
func (r *Report) Traffic() Chart {
	c := Chart{Width: len(r.timeline.spans), Span: (time.Duration(r.timeline.width) * time.Second).String()}
	for _, s := range r.timeline.spans {
		c.Peak = max(c.Peak, s.Passed+s.Delayed+s.Rejected)
	}
	var paths [3]strings.Builder
	for x, s := range r.timeline.spans {
		var below int64
		for i, n := range [...]int64{s.Passed, s.Delayed, s.Rejected} {
			bar(&paths[i], x, float64(below)/float64(c.Peak), float64(below+n)/float64(c.Peak))
			below += n
		}
	}
	c.Passed, c.Delayed, c.Refused = paths[0].String(), paths[1].String(), paths[2].String()
	return c
}

// Spread charts how many keys peak at how much, or is nil if that is not known.
// The bounds of its columns double, and one of them is the limit's amount. Heights
// are logarithmic, or the few busy keys would not show beside the many quiet ones.
func (l LimitReport) Spread() *Chart {
	if len(l.peaks) == 0 {
		return nil
	}
	const below, above = 6, 5
	var bounds []int64
	for shift := below; shift >= 0; shift-- {
		if bound := l.amount >> shift; bound > 0 || shift == 0 {
			bounds = append(bounds, bound)
		}
	}
	c := &Chart{Line: len(bounds)}
	for highest := slices.Max(l.peaks); len(bounds) == c.Line || bounds[len(bounds)-1] < highest && len(bounds) < c.Line+above; {
		bounds = append(bounds, max(2*bounds[len(bounds)-1], 1))
	}
	keys := make([]int64, len(bounds))
	for _, peak := range l.peaks {
		i, _ := slices.BinarySearch(bounds, peak)
		keys[min(i, len(keys)-1)]++
	}

	c.Width, c.Peak = len(bounds), slices.Max(keys)
	var within, beyond strings.Builder
	for x, n := range keys {
		path, label := &within, "≤"+compact(bounds[x])
		if x >= c.Line {
			path = &beyond
		}
		if x == len(keys)-1 {
			label = ">" + compact(bounds[x-1])
		}
		bar(path, x, 0, math.Log1p(float64(n))/math.Log1p(float64(c.Peak)))
		c.Labels, c.Counts = append(c.Labels, label), append(c.Counts, compact(n))
	}
	c.Passed, c.Refused = within.String(), beyond.String()
	return c
}

func compact(n int64) string {
	switch {
	case n >= 1e6:
		return fmt.Sprintf("%.3gM", float64(n)/1e6)
	case n >= 1e4:
		return fmt.Sprintf("%dk", n/1e3)
	default:
		return english.Sprint(n)
	}
}
