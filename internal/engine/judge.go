package engine

import "time"

// judge draws the verdict from the store's decisions.
func (d *decider) judge() {
	d.hideKeysFromGuessers()
	v := d.verdict
	if refusal := longestRefusal(d.batch, enforced); refusal != nil {
		v.set(Rejected, refusal.reason(), refusal.rule)
		v.RetryAfter = longestRetryAfter(d.batch)
		return
	}

	delay := longestDelay(d.batch, enforced)
	if delay != nil {
		v.Delay = delay.decision.Delay
	}
	obstacle := d.selector.obstacle
	dryRefusal := longestRefusal(d.batch, dryRuns)
	dryObstacle := d.selector.dryRunObstacle
	dryDelay := longestDelay(d.batch, dryRuns)
	switch {
	case d.identityFailed:
		v.set(Rejected, IdentityUnavailable, nil)
	case obstacle.rule != nil:
		v.set(Rejected, obstacle.reason, obstacle.rule)
		v.MissingPart = obstacle.missingPart
		v.Cause = obstacle.cause
		if obstacle.reason == Malformed {
			v.By = nil // as for any malformed request
		}
	case dryRefusal != nil:
		v.set(RejectedDryRun, dryRefusal.reason(), dryRefusal.rule)
	case dryObstacle.rule != nil:
		v.set(RejectedDryRun, dryObstacle.reason, dryObstacle.rule)
	case delay != nil:
		v.set(Delayed, NotRejected, delay.rule)
	case dryDelay != nil:
		v.set(DelayedDryRun, NotRejected, dryDelay.rule)
	}
}

// A mode tells enforced rules from dry runs.
type mode bool

const (
	enforced mode = false
	dryRuns  mode = true
)

func (m mode) includes(c *charge) bool { return c.rule.DryRun == bool(m) }

// longestRefusal returns the refused charge with the longest wait, or nil.
func longestRefusal(b *batch, among mode) (longest *charge) {
	for i := range b.charges {
		c := &b.charges[i]
		if !among.includes(c) || !b.refuses(c) {
			continue
		}
		if longest == nil || c.decision.RetryAfter > longest.decision.RetryAfter {
			longest = c
		}
	}
	return longest
}

// longestDelay returns the charge that is queued the longest, or nil.
func longestDelay(b *batch, among mode) (longest *charge) {
	var delay time.Duration
	for i := range b.charges {
		c := &b.charges[i]
		if among.includes(c) && c.decision.Delay > delay {
			longest = c
			delay = c.decision.Delay
		}
	}
	return longest
}

// longestRetryAfter returns how long until every enforced limit has room.
func longestRetryAfter(b *batch) (longest time.Duration) {
	for i := range b.charges {
		if c := &b.charges[i]; enforced.includes(c) {
			longest = max(longest, c.decision.RetryAfter)
		}
	}
	return longest
}
