package replay

import (
	"slices"
	"time"
)

const maxBuckets = 180

// bucketWidths are in seconds. Each is a multiple of the one before.
var bucketWidths = []int64{1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 24 * 3600}

// A timeline is a histogram of requests over time. Its buckets widen as it grows.
type timeline struct {
	start   int64 // Unix time
	width   int64 // of a bucket, in seconds
	buckets []Counts
}

func (t *timeline) bucketAt(at time.Time) *Counts {
	if t.width == 0 {
		t.start = at.Unix()
		t.width = 1
	}
	elapsed := at.Unix() - t.start
	for elapsed/t.width >= maxBuckets {
		t.widen()
	}
	i := int(elapsed / t.width)
	for len(t.buckets) <= i {
		t.buckets = append(t.buckets, Counts{})
	}
	return &t.buckets[i]
}

// widen merges the buckets into those of the next width.
func (t *timeline) widen() {
	width := nextBucketWidth(t.width)
	var merged []Counts
	for group := range slices.Chunk(t.buckets, int(width/t.width)) {
		var sum Counts
		for _, bucket := range group {
			sum.Passed += bucket.Passed
			sum.Delayed += bucket.Delayed
			sum.Rejected += bucket.Rejected
		}
		merged = append(merged, sum)
	}
	t.buckets = merged
	t.width = width
}

func nextBucketWidth(width int64) int64 {
	for _, next := range bucketWidths {
		if next > width {
			return next
		}
	}
	return 2 * width
}
