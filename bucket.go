package noren

import "math/bits"

// A bucket's level is used - part/window. Keeping the fraction as a remainder,
// rather than rounding to an interval per unit, makes every rate exact.

// longestRefill caps a wait at 100 years, so that it fits a [time.Duration].
const longestRefill = 100 * 365 * 24 * 3600 * 1_000_000

func (c *counter) refill(now int64) {
	if c.part >= c.window {
		c.part = 0 // left by a longer window
	}
	if now <= c.at {
		return
	}
	freed, part := mulAddDiv(now-c.at, c.rate, c.part, c.window, maxUsed)
	c.at = now
	c.lower(freed, part)
}

// lower takes whole units off the level and sets its fraction.
func (c *counter) lower(units, part int64) {
	if units >= c.used {
		c.used, c.part = 0, 0
		return
	}
	c.used, c.part = c.used-units, part
}

func (c *counter) refilledAt(units int64) int64 {
	if c.rate == 0 {
		return c.at + c.window
	}
	// (units*window - part) / rate, rounded up, with no negative term.
	wait, _ := mulAddDiv(units-1, c.window, c.window-c.part+c.rate-1, c.rate, longestRefill)
	return c.at + wait
}

// pourBack refunds a charge after which the bucket was to be whole at until.
// It returns no more than is left of that level: the rest has been refilled
// already, and may have been spent again.
func (c *counter) pourBack(until, refund int64) {
	units, part := mulAddDiv(max(0, until-c.at), c.rate, c.part, c.window, maxUsed)
	if units > refund || units == refund && part > c.part {
		units, part = refund, c.part
	}
	c.lower(units, part)
}

// mulAddDiv returns (a*b + add) / divisor and the remainder, without overflow.
// A quotient above ceiling is returned as ceiling.
func mulAddDiv(a, b, add, divisor, ceiling int64) (quotient, remainder int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(add), 0)
	if hi += carry; hi >= uint64(divisor) {
		return ceiling, 0
	}
	q, r := bits.Div64(hi, lo, uint64(divisor))
	if q > uint64(ceiling) {
		return ceiling, 0
	}
	return int64(q), int64(r)
}
