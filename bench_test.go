package noren_test

import (
	"runtime"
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

// BenchmarkAllow shows that a decision allocates nothing. bench/ compares its speed.
func BenchmarkAllow(b *testing.B) {
	for _, limit := range benchLimits {
		b.Run(limit.Algorithm.String(), func(b *testing.B) {
			limiter, ctx := newLimiter(), b.Context()
			b.ReportAllocs()
			for b.Loop() {
				if d, err := limiter.Allow(ctx, limit, "203.0.113.7"); err != nil || !d.Allowed {
					b.Fatal(d, err)
				}
			}
		})
	}
}

// BenchmarkApply is the way that every front door takes. x-allow is its time over Allow's,
// which is measured in turns with it.
func BenchmarkApply(b *testing.B) {
	const turn = 1000
	store := noren.NewMemoryStore(noren.MemoryOptions{})
	limiter, ctx := noren.New(store), b.Context()
	ops, out := []noren.Op{{Limit: benchLimits[0], Key: "203.0.113.7", Cost: 1}}, make([]noren.Decision, 1)
	var applying, allowing time.Duration
	for b.Loop() {
		began := time.Now()
		for range turn {
			if err := store.Apply(ctx, time.Time{}, ops, out); err != nil || !out[0].Allowed {
				b.Fatal(out, err)
			}
		}
		applied := time.Now()
		for range turn {
			_, _ = limiter.Allow(ctx, ops[0].Limit, ops[0].Key)
		}
		applying += applied.Sub(began)
		allowing += time.Since(applied)
	}
	b.ReportMetric(float64(applying)/float64(b.N*turn), "ns/op")
	b.ReportMetric(float64(applying)/float64(allowing), "x-allow")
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
