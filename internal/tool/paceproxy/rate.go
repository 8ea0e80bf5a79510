package paceproxy

import (
	"time"

	"github.com/noren/noren"
)

// EvenLimit returns the limit that spaces so many requests evenly over per, which
// keeps within that rate whatever the API's algorithm.
func EvenLimit(amount int64, per time.Duration) noren.Limit {
	// Timers are too coarse to space requests by less than this.
	const tick = 2 * time.Millisecond
	burst := max(1, int64(float64(amount)*float64(tick)/float64(per)))

	// While Redis is down each proxy takes its share of the amount, rounded up.
	// With a large amount over a longer time, the rounding adds next to nothing.
	stretch := max(1, min(int64(noren.MaxWindow/per), 1_000_000/amount))

	return noren.Limit{
		Name:      "pace",
		Algorithm: noren.LeakyBucket,
		Rate:      amount * stretch,
		Per:       per * time.Duration(stretch),
		Burst:     min(burst, noren.MaxAmount),
		Queue:     MaxConnections,
	}
}
