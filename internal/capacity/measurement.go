package capacity

import "hash/crc32"

// A change of the limit takes or gives only the requests of callers that want more than their
// share. If theirs are slower or faster than the rest, that alone would move a mean of all
// latencies. So latencies are kept by group of callers, and compared within each.
const groups = 64

// groupOf is for a request that has waited. All others are in group 0, because the limiter
// is not told their callers.
func groupOf(key string) int { return 1 + int(crc32.ChecksumIEEE([]byte(key))%(groups-1)) }

// latencies are means, in seconds.
type latencies [groups]float64

func alike(latency float64) (l latencies) {
	for i := range l {
		l[i] = latency
	}
	return l
}

// A measurement is what a round has found.
type measurement struct {
	inFlight   float64 // on average
	throughput float64 // requests a second
	error      float64 // see round.relativeError
	lateShare  float64 // of the requests, those that were [TooLate]

	latencies latencies       // a group without requests has the mean of all
	shares    [groups]float64 // of the requests
}

// meanOf returns what the round's mean latency would be with other latencies.
func (m *measurement) meanOf(l *latencies) (mean float64) {
	for i, share := range m.shares {
		mean += share * l[i]
	}
	return mean
}

// ratioTo returns how many times as slow the round was as it would be with other latencies.
func (m *measurement) ratioTo(l *latencies) float64 { return m.meanOf(&m.latencies) / m.meanOf(l) }

// isCloseTo reports whether the latencies are within a share of others, or within their own error.
func (m *measurement) isCloseTo(l *latencies, share float64) bool {
	margin := 1 + max(share, 2.5*m.error)
	return m.ratioTo(l) < margin && m.ratioTo(l) > 1/margin
}

// knee returns how many requests the backend would have in flight, if none waited there.
func (m *measurement) knee(baseline *latencies) float64 { return m.throughput * m.meanOf(baseline) }

// blendInto moves other latencies a share of the way to the round's.
func (m *measurement) blendInto(l *latencies, share float64) {
	for i := range l {
		l[i] += (m.latencies[i] - l[i]) * share
	}
}
