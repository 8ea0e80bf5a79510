package paceproxy

import (
	"time"

	"github.com/noren/noren"
)

// EvenLimit returns the limit that spaces amount requests evenly over per, which
// keeps within that rate whatever the API's algorithm.
func EvenLimit(amount int64, per time.Duration) noren.Limit {
	// Timers are too coarse to space requests by less than this.
	const timerResolution = 2 * time.Millisecond
	perTick := float64(amount) * float64(timerResolution) / float64(per)
	burst := max(1, int64(perTick))

	// While Redis is down each proxy takes its share of the amount, rounded up.
	// With a large amount over a longer time, the rounding adds next to nothing.
	const largeAmount = 1_000_000
	maxScale := int64(noren.MaxWindow / per)
	scale := max(1, min(largeAmount/amount, maxScale))

	return noren.Limit{
		Name:      "pace",
		Algorithm: noren.LeakyBucket,
		Rate:      amount * scale,
		Per:       per * time.Duration(scale),
		Burst:     min(burst, noren.MaxAmount),
		Queue:     MaxConnections,
	}
}
