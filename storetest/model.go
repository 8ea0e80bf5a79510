package storetest

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/noren/noren"
)

var modelScenarios = []scenario{
	{"random timelines agree with a naive model", func(s *session) {
		s.forEachAlgorithm(0, 0, func(s *session, limit noren.Limit) {
			for seed := range uint64(40) {
				s.now = start
				s.followModel(limit.Algorithm, seed)
			}
		})
	}},
}

// A model answers from the whole history of admissions, by the definition of
// its algorithm. Times are Unix microseconds.
type model struct {
	limit    noren.Limit
	admitted []admission
}

type admission struct{ at, cost int64 }

// used returns the units that count at now, rounded up.
func (m *model) used(now int64) int64 {
	window := m.limit.Per.Microseconds()
	var used int64
	switch m.limit.Algorithm {
	case noren.SlidingWindow, noren.FixedWindow:
		for _, a := range m.admitted {
			counts := now < a.at+window
			if m.limit.Algorithm == noren.FixedWindow {
				counts = a.at/window == now/window
			}
			if counts {
				used += a.cost
			}
		}
	default:
		// A bucket's level is the most by which any recent span has spent
		// more than it has refilled.
		var spent, refilled big.Int
		for _, a := range slices.Backward(m.admitted) {
			spent.Add(&spent, big.NewInt(a.cost))
			refilled.Mul(big.NewInt(now-a.at), big.NewInt(m.limit.Rate))
			refilled.Div(&refilled, big.NewInt(window))
			if spent.Cmp(&refilled) > 0 {
				used = max(used, refilled.Sub(&spent, &refilled).Int64())
			}
		}
	}
	return used
}

// waitIsExact reports whether wait is the shortest after which at most level
// units count.
func (m *model) waitIsExact(now int64, wait time.Duration, level int64) bool {
	if level < 0 {
		return wait == noren.Never
	}
	then := now + wait.Microseconds()
	longEnough := wait >= 0 && m.used(then) <= level
	shortest := wait == 0 || m.used(then-1) > level
	return longEnough && shortest
}

func randomLimit(random *rand.Rand, algorithm noren.Algorithm) noren.Limit {
	rates := []int64{1, 2, 3, 7, 10, 100, 600_000, 1e9, 1e13, noren.MaxAmount / 4}
	windows := []time.Duration{time.Millisecond, time.Second, 7 * time.Second, time.Minute, 24 * time.Hour, 31 * 24 * time.Hour}
	limit := noren.Limit{Algorithm: algorithm, Rate: rates[random.IntN(len(rates))], Per: windows[random.IntN(len(windows))]}
	if algorithm >= noren.TokenBucket {
		limit.Burst = random.Int64N(3 * limit.Rate)
	}
	if algorithm == noren.LeakyBucket {
		limit.Queue = random.Int64N(3 * limit.Rate)
	}
	return limit.Resolved()
}

func (s *session) followModel(algorithm noren.Algorithm, seed uint64) {
	random := rand.New(rand.NewPCG(seed, uint64(algorithm)))
	limit := randomLimit(random, algorithm)
	limit.Name = algorithm.String() + strconv.FormatUint(seed, 10)
	m := model{limit: limit}
	capacity := limit.Burst + limit.Queue

	for step := range 60 {
		largest := capacity >> random.IntN(6)
		cost := min(1+random.Int64N(1+largest), noren.MaxAmount)
		now := s.now.UnixMicro()
		hadRoom := m.used(now)+cost <= capacity
		d := s.take(limit, cost)
		var delayIsRight, retryIsRight bool
		if d.Allowed {
			m.admitted = append(m.admitted, admission{at: now, cost: cost})
			delayIsRight = m.waitIsExact(now, d.Delay, limit.Burst)
			retryIsRight = d.RetryAfter == 0
		} else {
			delayIsRight = d.Delay == 0
			retryIsRight = m.waitIsExact(now, d.RetryAfter, capacity-cost)
		}

		for field, right := range map[string]bool{
			"Allowed":     d.Allowed == hadRoom,
			"Limit":       d.Limit == max(limit.Rate, limit.Burst),
			"Used":        d.Used == m.used(now),
			"Remaining":   d.Remaining == max(0, limit.Burst-m.used(now)),
			"Delay":       delayIsRight,
			"RetryAfter":  retryIsRight,
			"RefillAfter": m.waitIsExact(now, d.RefillAfter, limit.Burst-1),
			"ResetAfter":  m.waitIsExact(now, d.ResetAfter, 0),
		} {
			if !right {
				s.Fatalf("seed %d, step %d: wrong %s in %+v\nfor cost %d at %d under %+v\nafter %v",
					seed, step, field, d, cost, now, limit, m.admitted)
			}
		}

		switch choice := random.IntN(10); {
		case choice < 3 && !d.Allowed && d.RetryAfter != noren.Never:
			s.retryIsTrue(limit, cost)
			m.admitted = append(m.admitted, admission{at: s.now.UnixMicro(), cost: cost})
		case choice < 8:
			longest := (2 * limit.Per.Microseconds()) >> random.IntN(8)
			s.wait(time.Duration(random.Int64N(longest)) * time.Microsecond)
		}
	}
}
