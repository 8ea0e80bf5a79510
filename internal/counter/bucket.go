package counter

import "math/bits"

// A bucket's level is used - fraction/window. Keeping that fraction, rather than
// rounding the time that one unit takes, makes every rate exact.

// longestRefill caps a wait at 100 years, so that it fits a [time.Duration].
const longestRefill = 100 * 365 * 24 * 3600 * 1_000_000

func (c *counter) refill(now int64) {
	if c.fraction >= c.window {
		c.fraction = 0 // left by a longer window
	}
	if now <= c.at {
		return
	}
	freed, fraction := mulAddDiv(now-c.at, c.rate, c.fraction, c.window, maxUsed)
	c.at = now
	c.lower(freed, fraction)
}

// lower takes whole units off the level and sets its fraction.
func (c *counter) lower(units, fraction int64) {
	if units >= c.used {
		c.used = 0
		c.fraction = 0
		return
	}
	c.used -= units
	c.fraction = fraction
}

// refilledAt returns when so many units will have refilled.
func (c *counter) refilledAt(units int64) int64 {
	if c.rate == 0 {
		return c.at + c.window
	}
	return c.at + RefillTime(units, c.fraction, c.rate, c.window)
}

// RefillTime returns how long a bucket takes to refill so many units, of which the
// fraction has refilled already. The rate must be above zero.
func RefillTime(units, fraction, rate, window int64) int64 {
	// (units*window - fraction) / rate, rounded up, with no negative term.
	wait, _ := mulAddDiv(units-1, window, window-fraction+rate-1, rate, longestRefill)
	return wait
}

// refundBucket refunds a charge that counts until the given time. It gives back only
// what has not refilled yet, since the rest may have been spent again.
func (c *counter) refundBucket(countsUntil, refund int64) {
	timeLeft := max(0, countsUntil-c.at)
	units, fraction := mulAddDiv(timeLeft, c.rate, c.fraction, c.window, maxUsed)
	exceedsRefund := units > refund || (units == refund && fraction > c.fraction)
	if exceedsRefund {
		c.lower(refund, c.fraction)
		return
	}
	c.lower(units, fraction)
}

// mulAddDiv returns (a*b + add) / divisor and the remainder, without overflow.
// A quotient above ceiling is returned as ceiling.
func mulAddDiv(a, b, add, divisor, ceiling int64) (quotient, remainder int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(add), 0)
	hi += carry
	if hi == 0 && lo < uint64(divisor) {
		return 0, int64(lo) // spares a busy key a slow division
	}
	if hi >= uint64(divisor) {
		return ceiling, 0
	}
	q, r := bits.Div64(hi, lo, uint64(divisor))
	if q > uint64(ceiling) {
		return ceiling, 0
	}
	return int64(q), int64(r)
}
