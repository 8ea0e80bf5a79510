package capacity

import (
	"math"
	"time"
)

// A round ends once it has all of these, and has lasted one mean latency.
const (
	minRoundLength  = 200 * time.Millisecond
	minRoundSamples = 10

	// A round goes on until its mean latency is known this well, but not beyond maxRoundLength.
	wantedError    = 0.07
	maxRoundLength = 3 * time.Second
)

// A sample is one request that has left the backend.
type sample struct {
	latency float64 // in seconds
	outcome Outcome
	group   int
}

// A round measures the backend under one limit.
type round struct {
	toSkip int // requests that are still affected by an earlier limit

	// Integrals over time, in seconds.
	length, inFlight, queueing float64

	all        average // of the latencies
	byGroup    [groups]average
	sumSquares float64
	tooLate    int
	peak       int // in flight
}

type average struct{ sum, count float64 }

func (a *average) add(other average) {
	a.sum += other.sum
	a.count += other.count
}

func (a *average) mean() float64 { return a.sum / a.count }

func (r *round) advance(inFlight int, isQueueing bool, elapsed float64) {
	if r.toSkip > 0 {
		return
	}
	r.length += elapsed
	r.inFlight += elapsed * float64(inFlight)
	r.peak = max(r.peak, inFlight)
	if isQueueing {
		r.queueing += elapsed
	}
}

func (r *round) add(s sample) {
	if r.toSkip > 0 {
		r.toSkip--
		return
	}
	if s.outcome == Unmeasured {
		return
	}
	r.all.add(average{sum: s.latency, count: 1})
	r.sumSquares += s.latency * s.latency
	r.byGroup[s.group].add(average{sum: s.latency, count: 1})
	if s.outcome == TooLate {
		r.tooLate++
	}
}

func (r *round) isComplete(usualSpread float64) bool {
	if r.all.count < minRoundSamples || r.length < minRoundLength.Seconds() {
		return false
	}
	if r.lateShare() >= 0.5 && r.length < r.all.mean() {
		return true // the overload is plain, and waiting would make it worse
	}
	isPrecise := r.relativeError(usualSpread) <= wantedError || r.length >= maxRoundLength.Seconds()
	return isPrecise && r.length >= r.all.mean()
}

func (r *round) lateShare() float64 { return float64(r.tooLate) / r.all.count }

func (r *round) wasQueueing() bool { return r.queueing > r.length/2 }

// spread is the latencies' standard deviation, as a share of their mean.
func (r *round) spread() float64 {
	mean := r.all.mean()
	variance := max(0, r.sumSquares/r.all.count-mean*mean)
	return math.Sqrt(variance) / mean
}

// relativeError is the standard error of the mean latency, as a share of that. A round that
// happens to have none of the rare slow requests must not look precise.
func (r *round) relativeError(usualSpread float64) float64 {
	return max(r.spread(), usualSpread) / math.Sqrt(r.all.count)
}

func (r *round) measure(usualSpread float64) measurement {
	inFlight := r.inFlight / r.length
	mean := r.all.mean()
	m := measurement{
		inFlight:  inFlight,
		latencies: alike(mean),
		error:     r.relativeError(usualSpread),
		lateShare: r.lateShare(),
	}
	for i, group := range r.byGroup {
		if group.count > 0 {
			m.latencies[i] = group.mean()
			m.shares[i] = group.count / r.all.count
		}
	}

	// Little's law gives a steadier figure than counting does, but too high a one while load rises.
	m.throughput = min(inFlight/mean, 1.25*r.all.count/r.length)
	return m
}
