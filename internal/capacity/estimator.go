package capacity

import (
	"cmp"
	"math"
	"time"
)

const (
	// idleLimit is the least that the limit is without overload. A burst or a slow spell
	// below it is never taken for one.
	idleLimit = 200
	minLimit  = 2

	// Ratios of the latency to the baseline.
	roomyRatio    = 1.1  // below it, the backend has room for more
	unloadedRatio = 1.25 // below it, requests hardly wait at the backend
	troubleRatio  = 2    // above it, callers that leave may do so because of the backend

	// minBacklog is the fewest requests in flight that are ever taken for an overload.
	minBacklog = 32

	// shortSpell is how long, in seconds, all requests may be slow without that being a backlog.
	shortSpell = 3

	// minCalmLength is how long, in seconds, the backend must cope before an overload is over.
	minCalmLength = 10
)

// An estimator finds how many requests the backend can work on at once.
//
// Past that number, the knee, more requests only add latency. By Little's law, the knee is
// the throughput times the baseline, which is the latency without load. So the estimator
// measures in rounds, and sets the limit a little above that product. Whether a latency
// comes from load is found out by a [dip].
type estimator struct {
	limit  float64
	found  float64 // the limit in the last overload
	mayDip bool

	baseline     latencies
	meanBaseline float64 // for the last round's callers
	hasBaseline  bool    // from a long calm or a dip; until then it is a guess

	// Moving averages.
	usualRatio float64 // of the latency to the baseline, while the backend is saturated
	spread     float64 // see round.spread

	round       round
	last        measurement
	isSaturated bool // in the last round, the limit was in use and the backend had no room

	lastQuickAnswer time.Time // one that took less than troubleRatio

	// The rounds since the limit was last in use.
	calm       average
	calmLength float64

	dip      *dip // nil unless one is in progress
	nextDip  time.Time
	afterDip float64 // the limit that the last one set

	inFlight   int
	advancedAt time.Time
}

// restart goes back to the idle limit. It keeps the baseline.
func (e *estimator) restart(mayDip bool) {
	e.mayDip = mayDip
	e.dip = nil
	e.isSaturated = false
	e.setLimit(idleLimit)
}

// advance adds the time since its last call to the round. Its arguments describe that time.
func (e *estimator) advance(inFlight int, isQueueing bool, now time.Time) {
	e.inFlight = inFlight
	if e.advancedAt.IsZero() {
		e.advancedAt = now
	}
	if elapsed := now.Sub(e.advancedAt); elapsed > 0 { // goroutines may come in another order than their times
		e.round.advance(inFlight, isQueueing, elapsed.Seconds())
		e.advancedAt = now
	}
}

func (e *estimator) observe(s sample, now time.Time) {
	if s.outcome != Unmeasured && s.latency < troubleRatio*e.meanBaseline {
		e.lastQuickAnswer = now
	}
	e.round.add(s)
	if e.round.isComplete(e.spread) {
		e.endRound(now)
	}
	if e.isSaturated && e.mayDip && e.dip == nil && !now.Before(e.nextDip) {
		e.beginDip(now)
	}
}

func (e *estimator) endRound(now time.Time) {
	ended := e.round
	e.round = round{}
	e.last = ended.measure(e.spread)
	m := &e.last
	if e.meanBaseline == 0 {
		e.baseline = m.latencies
		e.spread = ended.spread()
	}
	if m.ratioTo(&e.baseline) < unloadedRatio { // a wait at the backend varies less than the work does
		e.spread += (ended.spread() - e.spread) * min(1, ended.all.count/1000)
	}
	if now.Sub(e.lastQuickAnswer).Seconds() < max(ended.all.mean(), shortSpell) {
		m.lateShare = 0 // a backlog delays every request, and it lasts
	}

	// A small backend is far past its knee before it has idleLimit requests.
	callersGiveUp := m.lateShare > 0.5 && m.inFlight >= minBacklog
	switch {
	case e.dip != nil:
		e.continueDip(now)
	case ended.wasQueueing() || callersGiveUp:
		e.follow(now)
	default:
		e.relax(&ended)
	}
	e.meanBaseline = m.meanOf(&e.baseline)
}

// relax is for a round in which few requests waited. It learns the baseline, and moves the
// limit out of the way.
func (e *estimator) relax(ended *round) {
	e.isSaturated = false
	e.calm.add(ended.all)
	e.calmLength += ended.length
	if !e.hasBaseline && ended.lateShare() < 0.1 {
		e.baseline = alike(e.calm.mean())
	}
	if e.calmLength >= minCalmLength {
		// A slight overload looks calm too, so a calm never raises a baseline that is known.
		e.baseline = alike(min(e.baseline[0], e.calm.mean()))
		e.hasBaseline = true
		e.limit = max(e.limit, idleLimit)
		e.endCalm()
	}
	if e.last.ratioTo(&e.baseline) < unloadedRatio {
		wanted := max(idleLimit, 4*float64(ended.peak), 0.99*e.limit)
		e.limit = min(wanted, 1.5*e.limit)
	}
}

func (e *estimator) endCalm() {
	e.calm = average{}
	e.calmLength = 0
}

// follow is for a round in which the limit was in use. It moves the limit towards the knee.
func (e *estimator) follow(now time.Time) {
	m := &e.last
	e.endCalm()
	ratio := m.ratioTo(&e.baseline)
	if ratio*(1+3*m.error) < 1 {
		e.baseline = m.latencies
	}
	target := e.limitFor(m)
	e.isSaturated = ratio >= roomyRatio

	// A cut this deep would be wrong if the backend had become slower at any load.
	isDeepCut := target < 0.6*e.afterDip*(1-m.error) || m.lateShare > 0.5

	// Another gateway may be dipping, which tells it little unless all of them do.
	isSuddenlyFaster := e.afterDip > 0 && ratio < e.usualRatio*(1-max(0.1, 3.5*m.error))
	e.noteRatio(ratio)

	switch {
	case !e.mayDip:
		e.setLimit(target)
	case isDeepCut || isSuddenlyFaster:
		e.beginDip(now)
		return
	case !e.isSaturated:
		e.setLimit(max(target, 1.5*m.inFlight))
	case now.Before(e.nextDip):
		e.setLimit((target + m.inFlight) / 2) // half way, since a round is noisy
	}
	e.found = min(e.limit, target)
}

func (e *estimator) noteRatio(ratio float64) {
	if !e.isSaturated {
		e.usualRatio = 0
		return
	}
	usual := cmp.Or(e.usualRatio, ratio)
	e.usualRatio = usual + (ratio-usual)/4
}

// limitFor returns a limit somewhat above the knee, so that no worker waits for work. The
// square root gives a small backend more room, and lets gateways with different baselines
// each keep a share.
func (e *estimator) limitFor(m *measurement) float64 {
	knee := m.knee(&e.baseline)
	return 1.15*knee + math.Sqrt(knee)
}

func (e *estimator) setLimit(limit float64) {
	limit = max(limit, minLimit)
	if math.Abs(limit-e.limit) > 0.1*e.limit {
		e.round = round{toSkip: max(e.inFlight, int(limit))}
	}
	e.limit = limit
}
