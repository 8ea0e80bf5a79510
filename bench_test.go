package noren_test

import (
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/noren/noren"
)

var benchLimits = []noren.Limit{
	{Name: "api", Rate: 1e9, Per: time.Second, Algorithm: noren.TokenBucket},
	{Name: "api", Rate: 1e9, Per: time.Second, Algorithm: noren.SlidingWindow},
	{Name: "api", Rate: 1e9, Per: time.Second, Algorithm: noren.FixedWindow},
}

// BenchmarkHotKey alternates blocks of decisions with blocks of time.Now calls,
// and reports the median of the paired ratios.
func BenchmarkHotKey(b *testing.B) {
	const block = 10_000
	for _, limit := range benchLimits {
		b.Run(limit.Algorithm.String(), func(b *testing.B) {
			limiter, ctx := newLimiter(), b.Context()
			var ratios, costs []float64
			for b.Loop() {
				began := time.Now()
				for range block {
					if d, err := limiter.Allow(ctx, limit, "203.0.113.7"); err != nil || !d.Allowed {
						b.Fatal(d, err)
					}
				}
				between := time.Now()
				for range block {
					_ = time.Now()
				}
				ratios = append(ratios, float64(between.Sub(began))/float64(time.Since(between)))
				costs = append(costs, float64(between.Sub(began))/block)
			}
			b.ReportMetric(median(costs), "ns/op")
			b.ReportMetric(median(ratios), "x-time.Now")
			allocs := testing.AllocsPerRun(block, func() { _, _ = limiter.Allow(ctx, limit, "203.0.113.7") })
			b.ReportMetric(allocs, "allocs/decision")
		})
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// heapAfter spends one unit from each of many keys, and returns the growth of
// the live heap at its largest.
func heapAfter(b *testing.B, algorithm noren.Algorithm, maxBytes int64, keys int) float64 {
	b.Helper()
	before, peak := liveHeap(), 0.0
	limiter := noren.New(noren.NewMemoryStore(noren.MemoryOptions{MaxBytes: maxBytes}))
	limit := noren.Limit{Name: "api", Rate: 100, Per: noren.MaxWindow, Algorithm: algorithm}
	for i := 1; i <= keys; i++ {
		if _, err := limiter.Allow(b.Context(), limit, strconv.Itoa(i)); err != nil {
			b.Fatal(err)
		}
		if i%(keys/20) == 0 {
			peak = max(peak, liveHeap()-before)
		}
	}
	runtime.KeepAlive(limiter)
	return peak
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkMillionKeys(b *testing.B) {
	for _, limit := range benchLimits {
		b.Run(limit.Algorithm.String(), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(heapAfter(b, limit.Algorithm, 0, 1e6)/1e6, "B/key")
			}
		})
	}
}

func BenchmarkTenMillionOneOffKeys(b *testing.B) {
	for _, maxBytes := range []int64{16e6, noren.DefaultMaxBytes} {
		b.Run(strconv.FormatInt(maxBytes/1e6, 10)+"MB", func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(heapAfter(b, noren.SlidingWindow, maxBytes, 10e6)/float64(maxBytes), "heap/max")
			}
		})
	}
}
