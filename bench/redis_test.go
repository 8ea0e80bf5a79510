package bench

import (
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/redistest"
	"github.com/noren/noren/redisstore"
)

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// perSecond returns how often 64 goroutines can call decide, over one second.
func perSecond(b *testing.B, keys []string, decide func(key string) bool) float64 {
	const goroutines = 64
	var decisions atomic.Int64
	var stop atomic.Bool
	var running sync.WaitGroup
	began := time.Now()
	time.AfterFunc(time.Second, func() { stop.Store(true) })
	for g := range goroutines {
		running.Go(func() {
			n := 0
			for ; !stop.Load(); n++ {
				if !decide(keys[(g*157+n)%len(keys)]) {
					b.Error("a decision failed, or was a refusal")
					return
				}
			}
			decisions.Add(int64(n))
		})
	}
	running.Wait()
	return float64(decisions.Load()) / time.Since(began).Seconds()
}

// BenchmarkRedis runs token buckets that never refuse, so that every decision
// reaches Redis. It reports the medians of seven interleaved rounds.
func BenchmarkRedis(b *testing.B) {
	const rate, burst = 1000, 1_000_000_000
	for _, program := range []redistest.Program{redistest.Redis, redistest.Valkey} {
		for _, count := range []int{10_000, 1} {
			b.Run(string(program)+"/keys="+strconv.Itoa(count), func(b *testing.B) {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // one core for the callers, one for the server
				client := redis.NewClient(&redis.Options{Addr: program.Start(b).Addr})
				defer client.Close()
				store, err := redisstore.New(client, redisstore.Options{})
				if err != nil {
					b.Fatal(err)
				}
				defer store.Close()
				ours, peer, ctx := noren.New(store), redis_rate.NewLimiter(client), b.Context()
				keys := make([]string, count)
				for i := range keys {
					keys[i] = "key-" + strconv.Itoa(i)
				}

				var ourRates, peerRates, ratios []float64
				for b.Loop() {
					for range 7 {
						our := perSecond(b, keys, func(key string) bool {
							d, err := ours.Allow(ctx, noren.Limit{Name: "api", Rate: rate, Per: time.Second, Burst: burst}, key)
							return err == nil && d.Allowed && !d.Unchecked && d.Ticket.Issuer == 0
						})
						their := perSecond(b, keys, func(key string) bool {
							result, err := peer.Allow(ctx, key, redis_rate.Limit{Rate: rate, Period: time.Second, Burst: burst})
							return err == nil && result.Allowed > 0
						})
						ourRates, peerRates, ratios = append(ourRates, our), append(peerRates, their), append(ratios, our/their)
					}
				}
				b.ReportMetric(median(ourRates), "noren/s")
				b.ReportMetric(median(peerRates), "redis_rate/s")
				b.ReportMetric(median(ratios), "x")
			})
		}
	}
}
