package storetest

import (
	"sort"
	"time"

	"github.com/noren/noren"
)

var algorithmScenarios = []scenario{
	{"a fixed window passes twice its rate across an edge, a sliding one does not", func(s *session) {
		sliding := noren.Limit{Name: "sliding", Rate: 5, Per: time.Minute}
		fixed := noren.Limit{Name: "fixed", Rate: 5, Per: time.Minute, Algorithm: noren.FixedWindow}
		s.wait(59 * time.Second)
		s.admits(5, 6, take(sliding, 1))
		s.admits(5, 6, take(fixed, 1))
		s.wait(time.Second)
		s.admits(0, 5, take(sliding, 1))
		s.admits(5, 6, take(fixed, 1))
	}},

	{"a queue spaces requests at the rate", func(s *session) {
		limit := noren.Limit{Name: "queue", Rate: 1, Per: time.Second, Queue: 3}
		for turn := range 4 {
			d := s.take(limit, 1)
			equal(s, "Allowed", d.Allowed, true)
			equal(s, "Delay", d.Delay, time.Duration(turn)*time.Second)
		}
		s.retryIsTrue(limit, 1)
	}},

	{"frequent calls do not stall a refill", func(s *session) {
		limit := noren.Limit{Name: "bucket", Rate: 10, Per: 30 * time.Second, Algorithm: noren.TokenBucket}
		s.admits(10, 11, take(limit, 1))
		for second := 1; second <= 30; second++ {
			s.wait(time.Second)
			equal(s, "Allowed", s.take(limit, 1).Allowed, second%3 == 0)
		}
	}},

	{"ten idle years fill the allowance exactly", func(s *session) {
		s.forEachAlgorithm(noren.MaxAmount, time.Millisecond, func(s *session, limit noren.Limit) {
			s.admits(1, 2, take(limit, noren.MaxAmount))
			s.wait(10 * noren.MaxWindow)
			s.remains(limit, noren.MaxAmount)
		})
	}},

	{"a rate with no whole interval per unit is exact", func(s *session) {
		limit := noren.Limit{Name: "fast", Rate: 600_000, Per: time.Second, Algorithm: noren.TokenBucket}
		s.take(limit, 600_000)
		s.wait(500 * time.Millisecond)
		s.remains(limit, 300_000)
	}},

	{"a refused heavy request leaves the remainder", func(s *session) {
		s.forEachAlgorithm(10, time.Hour, func(s *session, limit noren.Limit) {
			s.take(limit, 8)
			d := s.take(limit, 5)
			equal(s, "Allowed", d.Allowed, false)
			equal(s, "Remaining", d.Remaining, 2)
			s.admits(2, 3, take(limit, 1))
		})
	}},

	{"a cost that can never fit says so", func(s *session) {
		s.forEachAlgorithm(10, time.Hour, func(s *session, limit noren.Limit) {
			equal(s, "RetryAfter", s.take(limit, 11).RetryAfter, noren.Never)
			s.remains(limit, 10)
			limit.Rate, limit.Burst = 0, 0
			equal(s, "RetryAfter at a rate of 0", s.take(limit, 1).RetryAfter, noren.Never)
		})
	}},

	{"a clock that runs backwards frees nothing", func(s *session) {
		s.forEachAlgorithm(3, time.Second, func(s *session, limit noren.Limit) {
			s.admits(2, 2, take(limit, 1))
			s.wait(-5 * time.Second)
			s.admits(1, 3, take(limit, 1))
			s.wait(5 * time.Second)
			s.admits(0, 3, take(limit, 1))
			s.wait(-5 * time.Second)
			s.retryIsTrue(limit, 1)
		})
	}},

	{"a very busy sliding window frees a little late and never early", func(s *session) {
		const rate, step = 3000, 250 * time.Microsecond
		limit := noren.Limit{Name: "busy", Rate: rate, Per: time.Second}
		var admitted []time.Time
		within := func(span time.Duration) int {
			first := sort.Search(len(admitted), func(i int) bool { return s.now.Sub(admitted[i]) < span })
			return len(admitted) - first
		}
		for range 2 * time.Second / step {
			s.wait(step)
			if s.take(limit, 1).Allowed {
				admitted = append(admitted, s.now)
				equal(s, "at most the rate in one window", within(limit.Per) <= rate, true)
			} else {
				equal(s, "refused only when full", within(limit.Per+limit.Per/1000) >= rate, true)
			}
		}
		s.retryIsTrue(limit, rate/2)
	}},

	{"counted refusals keep a hammering caller out until it waits", func(s *session) {
		s.forEachAlgorithm(5, 10*time.Second, func(s *session, limit noren.Limit) {
			limit.CountRefused = true
			s.admits(5, 5, take(limit, 1))
			hammering := 60
			if limit.Algorithm == noren.FixedWindow {
				hammering = 9 // the window's end frees all, whatever came before
			}
			for range hammering {
				s.wait(time.Second)
				d := s.take(limit, 1)
				equal(s, "Allowed", d.Allowed, false)
				equal(s, "ResetAfter within one window", d.ResetAfter <= limit.Per, true)
			}
			s.retryIsTrue(limit, 1)
		})
	}},
}

var changeScenarios = []scenario{
	{"new numbers keep what has been used", func(s *session) {
		s.forEachAlgorithm(10, time.Hour, func(s *session, limit noren.Limit) {
			s.admits(10, 11, take(limit, 1))
			limit.Rate, limit.Burst = 20, 20
			s.admits(10, 11, take(limit, 1))
			limit.Rate, limit.Burst = 5, 5
			s.remains(limit, 0)
			s.retryIsTrue(limit, 1)
		})
	}},

	{"a longer window keeps what has been used", func(s *session) {
		s.forEachAlgorithm(2, time.Minute, func(s *session, limit noren.Limit) {
			s.admits(2, 2, take(limit, 1))
			limit.Per = time.Hour
			s.retryIsTrue(limit, 2)
			equal(s, "the time waited", s.now.Sub(start), time.Hour)
		})
	}},

	{"another algorithm keeps what has been used", func(s *session) {
		s.forEachAlgorithm(10, time.Hour, func(s *session, limit noren.Limit) {
			s.take(limit, 2)
			for i, algorithm := range algorithms {
				s.wait(time.Second)
				limit.Algorithm = algorithm
				equal(s, "Remaining", s.take(limit, 2).Remaining, int64(6-2*i))
			}
			s.retryIsTrue(limit, 1)
		})
	}},

	{"a reset clears one key", func(s *session) {
		s.forEachAlgorithm(3, time.Hour, func(s *session, limit noren.Limit) {
			other := noren.Op{Limit: limit, Key: "other", Cost: 1}
			s.admits(3, 4, take(limit, 1), other)
			s.apply(noren.Op{Action: noren.Reset, Limit: limit, Key: "key"})
			s.admits(3, 4, take(limit, 1))
			s.admits(0, 1, other)
		})
	}},
}
