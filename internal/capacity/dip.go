package capacity

import "time"

const (
	// Dips come at multiples of this on the wall clock, so that all the gateways of a backend
	// dip together. Where a round takes long, it is doubled up to three times.
	dipInterval = 10 * time.Second

	maxDipRounds = 8
)

// A dip measures the baseline under load. It takes the limit below the knee for a round, and
// lowers it further for as long as that makes the backend faster.
type dip struct {
	began    time.Time
	rounds   int
	previous latencies
	busiest  measurement // the one that shows the knee best
}

func (e *estimator) beginDip(now time.Time) {
	m := &e.last
	e.dip = &dip{began: now, previous: m.latencies, busiest: *m}
	belowKnee := 0.7 * m.knee(&e.baseline)
	lowest := max(m.inFlight/8, e.afterDip/2) // in case the baseline is out of date
	e.setLimit(min(max(belowKnee, lowest), m.inFlight/2))
}

func (e *estimator) continueDip(now time.Time) {
	d := e.dip
	m := &e.last
	before := d.previous
	d.previous = m.latencies
	d.rounds++
	if m.knee(&m.latencies) > d.busiest.knee(&m.latencies) {
		d.busiest = *m
	}

	isUnchanged := m.isCloseTo(&before, 0.08)
	gotFaster := !isUnchanged && m.ratioTo(&before) < 1
	mayGoOn := e.limit > minLimit && d.rounds < maxDipRounds

	// The first baseline may be from an overload, which a dip would only seem to confirm.
	isAsExpected := m.isCloseTo(&e.baseline, 0.2) && (e.afterDip > 0 || !gotFaster)

	// One gateway of several changes the load little, and others may be changing it too. So
	// a new baseline is believed only once two rounds agree.
	hasSettled := d.rounds > 1 && isUnchanged

	switch {
	case m.lateShare > 0.5 && mayGoOn && !hasSettled:
		e.setLimit(e.limit / 2)
	case isAsExpected:
		m.blendInto(&e.baseline, min(0.5, wantedError/2/m.error))
		e.endDip(d.intervalAt(now), now)
	case hasSettled:
		e.baseline = before
		m.blendInto(&e.baseline, 0.5)
		e.endDip(dipInterval, now)
	case !mayGoOn:
		e.baseline = m.latencies
		e.endDip(d.intervalAt(now), now)
	case m.ratioTo(&before) < 0.6:
		e.setLimit(e.limit / 2) // the latency fell as the limit did, so the knee is further down
	case gotFaster || d.rounds == 1:
		e.setLimit(e.limit * 0.7) // gently, since callers within their shares need slots too
	default:
		// It got slower, so something else is changing. The next round looks again.
	}
}

// intervalAt spaces dips so that they cost little of the throughput.
func (d *dip) intervalAt(end time.Time) time.Duration {
	roundLength := end.Sub(d.began) / time.Duration(d.rounds)
	interval := dipInterval
	for interval < 15*roundLength && interval < 8*dipInterval {
		interval *= 2
	}
	return interval
}

func (e *estimator) endDip(interval time.Duration, now time.Time) {
	e.setLimit(e.limitFor(&e.dip.busiest))
	e.afterDip = e.limit
	e.found = e.limit
	e.usualRatio = 0
	e.hasBaseline = true
	e.dip = nil
	e.nextDip = now.Truncate(interval).Add(interval)
}
