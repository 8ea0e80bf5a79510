package pace

import (
	"math/rand/v2"
	"sync"
	"time"
)

// Seed makes the random parts of t's waits the same in every run.
func Seed(t *Transport, seed uint64) {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	t.random = func(limit time.Duration) time.Duration {
		mu.Lock()
		defer mu.Unlock()
		return time.Duration(random.Int64N(int64(limit)))
	}
}
