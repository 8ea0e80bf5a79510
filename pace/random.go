package pace

import (
	"math/rand/v2"
	"time"
)

// A randomSource returns a random duration from zero up to, but not including,
// limit. Tests supply a seeded one. Nil means the source of [math/rand/v2].
type randomSource func(limit time.Duration) time.Duration

func (random randomSource) below(limit time.Duration) time.Duration {
	if random == nil {
		return rand.N(limit)
	}
	return random(limit)
}

// margin returns a few milliseconds to add to a wait. They keep a request from
// arriving at the very moment of a reset, or together with those of other processes.
func (random randomSource) margin() time.Duration {
	return 2*time.Millisecond + random.below(8*time.Millisecond)
}

// jitter returns what to add to the delay before a retry, so that refused callers
// do not all return together. A delay that the server named gets less than a guess.
func (random randomSource) jitter(delay time.Duration, fromServer bool) time.Duration {
	spread := delay/4 + time.Millisecond
	if fromServer {
		spread = min(delay/10, time.Second) + 20*time.Millisecond
	}
	return time.Millisecond + random.below(spread)
}
