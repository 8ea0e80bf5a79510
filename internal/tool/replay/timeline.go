package replay

import (
	"slices"
	"time"
)

const (
	maxBuckets = 4096
	day        = 24 * 3600 // in seconds
)

// bucketWidths are in seconds. Each is a multiple of the one before.
var bucketWidths = []int64{1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, day}

// A timeline is a histogram of requests over time. It has no empty buckets, so a date far
// from the others costs it nothing. Its buckets widen when there are too many.
type timeline struct {
	width   int64 // of a bucket, in seconds
	rules   int
	buckets []bucket
}

type bucket struct {
	Counts
	first, last time.Time // of its requests
	rejectedBy  []int64   // by rule
}

// bucketAt returns the bucket for a request. It must be called in order of time.
func (t *timeline) bucketAt(at time.Time) *bucket {
	if len(t.buckets) > maxBuckets {
		*t = t.widenedTo(nextBucketWidth(t.width))
	}
	n := len(t.buckets)
	if n == 0 || t.slotOf(t.buckets[n-1].first) != t.slotOf(at) {
		t.buckets = append(t.buckets, bucket{first: at, rejectedBy: make([]int64, t.rules)})
	}
	b := &t.buckets[len(t.buckets)-1]
	b.last = at
	return b
}

// slotOf numbers the spans of one width since 1970.
func (t *timeline) slotOf(at time.Time) int64 { return at.Unix() / t.width }

// slots returns how many slots there are from the first bucket to the last.
func (t *timeline) slots() int64 {
	return t.slotOf(t.buckets[len(t.buckets)-1].first) - t.slotOf(t.buckets[0].first) + 1
}

func (t *timeline) widenedTo(width int64) timeline {
	wider := timeline{width: width, rules: t.rules}
	for _, b := range t.buckets {
		n := len(wider.buckets)
		if n > 0 && wider.slotOf(wider.buckets[n-1].first) == wider.slotOf(b.first) {
			wider.buckets[n-1].absorb(b)
			continue
		}
		b.rejectedBy = slices.Clone(b.rejectedBy)
		wider.buckets = append(wider.buckets, b)
	}
	return wider
}

func (b *bucket) absorb(later bucket) {
	b.Passed += later.Passed
	b.Delayed += later.Delayed
	b.Rejected += later.Rejected
	b.last = later.last
	for i, n := range later.rejectedBy {
		b.rejectedBy[i] += n
	}
}

func nextBucketWidth(width int64) int64 {
	for _, next := range bucketWidths {
		if next > width {
			return next
		}
	}
	return 2 * width
}

// withoutStrays leaves out requests at either end whose dates are likely wrong. They are at
// most a tenth of all, and are further from the rest than a day, and than the rest is long.
func (t *timeline) withoutStrays(requests int64) (rest timeline, strays []bucket) {
	buckets := t.buckets
	from, to := t.indexOfRequest(requests/10), t.indexOfRequest(requests-1-requests/10)
	for {
		reach := max(24*time.Hour, buckets[to].last.Sub(buckets[from].first))
		switch {
		case from > 0 && buckets[from].first.Sub(buckets[from-1].last) <= reach:
			from--
		case to+1 < len(buckets) && buckets[to+1].first.Sub(buckets[to].last) <= reach:
			to++
		default:
			rest = timeline{width: t.width, rules: t.rules, buckets: buckets[from : to+1]}
			return rest, slices.Concat(buckets[:from], buckets[to+1:])
		}
	}
}

// indexOfRequest returns the bucket of the nth request, counted from zero.
func (t *timeline) indexOfRequest(n int64) int {
	return slices.IndexFunc(t.buckets, func(b bucket) bool {
		n -= b.total()
		return n < 0
	})
}
