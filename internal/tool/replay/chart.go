package replay

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	maxBars  = 180
	maxTicks = 8

	// minHeight keeps a few refusals in sight beside many requests.
	minHeight = 0.03
)

// A Chart is bars over time, in a box that is Width wide and 1 high.
type Chart struct {
	Label                    string
	Width                    int
	Passed, Delayed, Refused string // SVG paths
	Peak                     int64  // the count of the highest bar
	Span                     string // the time that a bar stands for
	Hints                    []Hint
	Ticks                    []Tick
}

// A Hint is shown when the pointer is over a bar.
type Hint struct {
	X    int
	Text string
}

// A Tick labels the time at the left edge of a bar.
type Tick struct {
	Percent float64 // of the chart's width
	Label   string

	// A narrow chart hides the ticks that have either of these set.
	IsMinor bool // every other one
	IsLast  bool // near the right edge
}

// Traffic charts the requests over time.
func (r *Report) Traffic() Chart {
	return r.chart("Requests over time", func(b bucket) Counts { return b.Counts }, func(c Counts) string {
		return english.Sprintf("%d passed, %d delayed, %d refused", c.Passed, c.Delayed, c.Rejected)
	})
}

// Refusals charts the refusals of one limit over time.
func (r *Report) Refusals(limit int) Chart {
	return r.chart("Refusals over time", func(b bucket) Counts { return Counts{Rejected: b.rejectedBy[limit]} }, func(c Counts) string {
		return english.Sprintf("%d refused", c.Rejected)
	})
}

func (r *Report) chart(label string, countsOf func(bucket) Counts, describe func(Counts) string) Chart {
	t := r.timeline
	for t.slots() > maxBars {
		t = t.widenedTo(nextBucketWidth(t.width))
	}
	firstSlot := t.slotOf(t.buckets[0].first)
	c := Chart{Label: label, Width: int(t.slots()), Span: describeSpan(t.width), Ticks: ticks(firstSlot*t.width, t.slots()*t.width, t.width)}
	for _, b := range t.buckets {
		counts := countsOf(b)
		c.Peak = max(c.Peak, counts.total())
	}

	var passed, delayed, refused strings.Builder
	for _, b := range t.buckets {
		counts := countsOf(b)
		if counts.total() == 0 {
			continue
		}
		slot := t.slotOf(b.first)
		x := int(slot - firstSlot)
		// Refusals are at the bottom, where their heights can be compared.
		refusedTop := drawBar(&refused, x, 0, counts.Rejected, c.Peak)
		delayedTop := drawBar(&delayed, x, refusedTop, counts.Delayed, c.Peak)
		drawBar(&passed, x, delayedTop, counts.Passed, c.Peak)
		start := time.Unix(slot*t.width, 0).UTC().Format(time.DateTime)
		c.Hints = append(c.Hints, Hint{X: x, Text: start + " UTC: " + describe(counts)})
	}
	c.Passed = passed.String()
	c.Delayed = delayed.String()
	c.Refused = refused.String()
	return c
}

// drawBar adds a part of column x to a path, and returns the height that it reaches.
func drawBar(path *strings.Builder, x int, bottom float64, count, peak int64) (top float64) {
	if count == 0 {
		return bottom
	}
	top = min(1, bottom+max(minHeight, float64(count)/float64(peak)))
	fmt.Fprintf(path, "M%d.1 %.4fV%.4fh.8V%.4fz", x, 1-bottom, 1-top, 1-bottom)
	return top
}

// ticks labels round times. Its arguments are in seconds.
func ticks(start, length, barWidth int64) (found []Tick) {
	step := barWidth
	for length/step >= maxTicks {
		step = nextBucketWidth(step)
	}
	first := (start + step - 1) / step * step
	lastWithRoom := start + length*92/100
	for at := first; at <= lastWithRoom; at += step {
		layout := "15:04"
		switch {
		case length > 365*day:
			layout = "Jan 2006"
		case at%day == 0:
			layout = "Jan 2"
		case step < 60:
			layout = time.TimeOnly
		}
		percent := math.Round(1e4*float64(at-start)/float64(length)) / 100
		found = append(found, Tick{
			Percent: percent,
			Label:   time.Unix(at, 0).UTC().Format(layout),
			IsMinor: at/step%2 == 1 && length/step > 3,
			IsLast:  percent > 80,
		})
	}
	return found
}

// shareBounds are the upper ends of the columns in the chart of peaks.
var shareBounds = [...]float64{0.1, 0.25, 0.5, 0.75, 0.9, 1}

// A Column is one column of the chart of peaks.
type Column struct {
	Label, Count string
	Series       string // its colour, as a class of the style sheet
	Percent      int    // of the chart's height
}

// Peaks charts the keys by the largest share of their own allowance that they used. Heights
// are logarithmic, or the few busy keys would not show beside the many quiet ones.
func (r RuleReport) Peaks() (columns []Column) {
	highest := max(slices.Max(r.keysByShare[:]), int64(r.KeysRejected), 1)
	add := func(label, series string, keys int64) {
		height := math.Log1p(float64(keys)) / math.Log1p(float64(highest))
		columns = append(columns, Column{Label: label, Count: abbreviate(keys), Series: series, Percent: int(100 * height)})
	}
	for i, bound := range shareBounds {
		add(fmt.Sprintf("≤%.0f%%", 100*bound), "passed", r.keysByShare[i])
	}
	// Overage goes past the allowance, and so may a cost that is known only afterwards.
	if beyond := r.keysByShare[len(shareBounds)]; beyond > 0 {
		add(">100%", "delayed", beyond)
	}
	add("refused", "refused", int64(r.KeysRejected))
	return columns
}
