package door_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/noren/noren/internal/request"

	"github.com/noren/noren/internal/engine"
	"github.com/noren/noren/sqlitestore"
)

// BenchmarkThreeLayers is a request's whole life cycle: identity, route, three
// limits, headers and, for a refusal, the body.
func BenchmarkThreeLayers(b *testing.B) {
	for name, rate := range map[string]string{"pass": "1000M/s", "refuse": "1/h"} {
		b.Run(name, func(b *testing.B) {
			f := newFront(b, layered(rate), newStore())
			b.ReportAllocs()
			for b.Loop() {
				f.serve()
			}
		})
	}
}

func engineOnAStateFile(b *testing.B) *engine.Engine {
	store, err := sqlitestore.Open(filepath.Join(b.TempDir(), "noren.db"), sqlitestore.Options{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = store.Close() })
	return newFront(b, layered("1000M/s"), store).settings.Engine
}

// BenchmarkDecision is the engine's decision under three limits. x-now is its time over that
// of time.Now, which is measured in turns with it.
func BenchmarkDecision(b *testing.B) {
	const turn = 100
	e := engineOnAStateFile(b)
	var ev engine.Evaluation
	var deciding, readingClock time.Duration
	for b.Loop() {
		began := time.Now()
		for range turn {
			e.Decide(b.Context(), &order, &ev)
		}
		decided := time.Now()
		for range turn {
			_ = time.Now()
		}
		deciding += decided.Sub(began)
		readingClock += time.Since(decided)
	}
	if ev.Verdict.Result != engine.Passed {
		b.Fatal(ev.Verdict)
	}
	b.ReportMetric(float64(deciding)/float64(b.N*turn), "ns/op")
	b.ReportMetric(float64(deciding)/float64(readingClock), "x-now")
}

// BenchmarkScaling decides on all cores at once; compare -cpu 1,2. Each request has one of
// 1,000 addresses and orders, and all have one client, whose counter they contend for.
func BenchmarkScaling(b *testing.B) {
	e := engineOnAStateFile(b)
	b.RunParallel(func(pb *testing.PB) {
		var requests []*request.Request
		for i := range 1000 {
			r := order
			r.Target = "/orders/" + strconv.Itoa(i)
			r.Header = http.Header{"X-Api-Key": {"key-a"}, "X-Forwarded-For": {fmt.Sprintf("198.18.%d.%d", i/256, i%256)}}
			requests = append(requests, &r)
		}
		var ev engine.Evaluation
		for i := rand.IntN(len(requests)); pb.Next(); i++ {
			e.Decide(b.Context(), requests[i%len(requests)], &ev)
		}
	})
}
