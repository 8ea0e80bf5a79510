package bench

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/redistest"
	"github.com/noren/noren/redisstore"
)

// steadyCallers each have a key, and ask at a pace that keeps a limit of 2000/5m
// 94% full. They hand the time in, so five minutes pass in a moment.
type steadyCallers struct {
	store noren.Store
	limit noren.Limit
	count int
	now   time.Time
}

const (
	steadyPace        = 160 * time.Millisecond
	requestsPerWindow = int(5 * time.Minute / steadyPace)
)

// ask has every caller make so many requests.
func (s *steadyCallers) ask(b *testing.B, requests int) {
	var running sync.WaitGroup
	for caller := range s.count {
		running.Go(func() {
			ops := []noren.Op{{Limit: s.limit, Key: strconv.Itoa(caller), Cost: 1}}
			out := make([]noren.Decision, 1)
			for i := range requests {
				err := s.store.Apply(b.Context(), s.now.Add(time.Duration(i)*steadyPace), ops, out)
				if err != nil || !out[0].Allowed || out[0].Ticket.Issuer != 0 {
					b.Errorf("Redis did not admit a request: %+v, %v", out[0], err)
					return
				}
			}
		})
	}
	running.Wait()
	s.now = s.now.Add(time.Duration(requests) * steadyPace)
}

// BenchmarkFilledWindow reports Redis's own CPU time for a decision under a well-filled
// sliding window, and its ratio to a token bucket's. One caller has a script call for
// each decision, and 64 share their calls.
func BenchmarkFilledWindow(b *testing.B) {
	for _, program := range []redistest.Program{redistest.Redis, redistest.Valkey} {
		for _, callers := range []int{1, 64} {
			b.Run(string(program)+"/callers="+strconv.Itoa(callers), func(b *testing.B) {
				report(b, compareWindowWithBucket(b, program.Start(b), callers))
			})
		}
	}
}

func compareWindowWithBucket(b *testing.B, server *redistest.Server, callers int) []result {
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	store, err := redisstore.New(client, redisstore.Options{})
	if err != nil {
		b.Fatal(err)
	}
	defer store.Close()

	requests := max(2000/callers, 150) // of each caller in a round
	names := []string{"bucket", "window"}
	var rounds []func() sample
	for i, algorithm := range []noren.Algorithm{noren.TokenBucket, noren.SlidingWindow} {
		limit := noren.Limit{Name: names[i], Algorithm: algorithm, Rate: 2000, Per: 5 * time.Minute}
		steady := &steadyCallers{store: store, limit: limit, count: callers, now: time.Now()}
		steady.ask(b, requestsPerWindow)
		rounds = append(rounds, func() sample {
			before := cpuSeconds(server)
			steady.ask(b, requests)
			return sample{cpuMicros: (cpuSeconds(server) - before) * 1e6 / float64(requests*callers)}
		})
	}
	return summarize(alternate(names, rounds))
}
