package replay

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// A Chart is bars in a box that is Width wide and 1 high.
type Chart struct {
	Width                    int
	Passed, Delayed, Refused string // SVG paths
	Peak                     int64  // the count of the highest bar

	// For the chart of requests over time.
	Span string // the time that a bar stands for

	// For the chart of keys by their peak.
	Labels, Counts []string // below and above each bar
	Line           int      // where the limit is drawn
}

// drawBar adds to a path the part of column x between two heights.
func drawBar(path *strings.Builder, x int, from, to float64) {
	if to > from {
		fmt.Fprintf(path, "M%d.1 %.4fV%.4fh.8V%.4fz", x, 1-from, 1-to, 1-from)
	}
}

// Traffic charts the requests over time.
func (r *Report) Traffic() Chart {
	buckets := r.timeline.buckets
	span := time.Duration(r.timeline.width) * time.Second
	c := Chart{Width: len(buckets), Span: span.String()}
	for _, bucket := range buckets {
		c.Peak = max(c.Peak, bucket.total())
	}
	var passed, delayed, refused strings.Builder
	for x, bucket := range buckets {
		passedTop := float64(bucket.Passed) / float64(c.Peak)
		delayedTop := float64(bucket.Passed+bucket.Delayed) / float64(c.Peak)
		refusedTop := float64(bucket.total()) / float64(c.Peak)
		drawBar(&passed, x, 0, passedTop)
		drawBar(&delayed, x, passedTop, delayedTop)
		drawBar(&refused, x, delayedTop, refusedTop)
	}
	c.Passed = passed.String()
	c.Delayed = delayed.String()
	c.Refused = refused.String()
	return c
}

// PeakHistogram charts how many keys peak at how much, or is nil if that is not known.
// Heights are logarithmic, or the few busy keys would not show beside the many quiet ones.
func (r RuleReport) PeakHistogram() *Chart {
	if len(r.peaks) == 0 {
		return nil
	}
	boundsWithin := boundsUpTo(r.amount)
	bounds := slices.Concat(boundsWithin, boundsAbove(r.amount, slices.Max(r.peaks)))
	last := len(bounds) - 1
	keys := make([]int64, len(bounds))
	for _, peak := range r.peaks {
		column, _ := slices.BinarySearch(bounds, peak)
		keys[min(column, last)]++
	}

	c := &Chart{Width: len(bounds), Peak: slices.Max(keys), Line: len(boundsWithin)}
	var within, beyond strings.Builder
	for x, n := range keys {
		height := math.Log1p(float64(n)) / math.Log1p(float64(c.Peak))
		if x < c.Line {
			drawBar(&within, x, 0, height)
		} else {
			drawBar(&beyond, x, 0, height)
		}
		label := "≤" + abbreviate(bounds[x])
		if x == last {
			label = ">" + abbreviate(bounds[x-1])
		}
		c.Labels = append(c.Labels, label)
		c.Counts = append(c.Counts, abbreviate(n))
	}
	c.Passed = within.String()
	c.Refused = beyond.String()
	return c
}

// boundsUpTo returns the upper bounds of a histogram's columns. They double, and
// end at amount.
func boundsUpTo(amount int64) (bounds []int64) {
	const maxHalvings = 6
	for halvings := maxHalvings; halvings > 0; halvings-- {
		if bound := amount >> halvings; bound > 0 {
			bounds = append(bounds, bound)
		}
	}
	return append(bounds, amount)
}

// boundsAbove goes on doubling from amount, at least once, until it reaches highest.
func boundsAbove(amount, highest int64) (bounds []int64) {
	const maxDoublings = 5
	bound := amount
	for range maxDoublings {
		bound = max(2*bound, 1)
		bounds = append(bounds, bound)
		if bound >= highest {
			break
		}
	}
	return bounds
}

func abbreviate(n int64) string {
	switch {
	case n >= 1e6:
		return fmt.Sprintf("%.3gM", float64(n)/1e6)
	case n >= 1e4:
		return fmt.Sprintf("%dk", n/1e3)
	default:
		return english.Sprint(n)
	}
}
