package storetest

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/noren/noren"
)

var batchScenarios = []scenario{
	{"a refusal by one limit spends nothing from another", func(s *session) {
		s.forEachAlgorithm(10, time.Hour, func(s *session, org noren.Limit) {
			user := noren.Limit{Name: "user of " + org.Name, Rate: 5, Per: time.Hour}
			for _, name := range []string{"a", "b"} {
				s.admits(5, 8, take(org, 1), noren.Op{Limit: user, Key: name, Cost: 1})
			}
			s.admits(0, 1, noren.Op{Limit: user, Key: "key", Cost: 1}, take(org, 1))
			s.remains(user, 5)
		})
	}},

	{"a limit that counts refusals counts another limit's too", func(s *session) {
		counting := noren.Limit{Name: "counting", Rate: 3, Per: time.Hour, CountRefused: true}
		strict := noren.Limit{Name: "strict", Rate: 1, Per: time.Second}
		s.admits(1, 2, take(counting, 1), take(strict, 1))
		d := s.apply(take(counting, 1), take(strict, 1))[0]
		equal(s, "Allowed", d.Allowed, true)
		equal(s, "RetryAfter, now that the refusal has filled it", d.RetryAfter, time.Hour)
	}},

	{"a take that is refused already holds back its batch", func(s *session) {
		counting := noren.Limit{Name: "counting", Rate: 3, Per: time.Hour, CountRefused: true}
		refused := take(noren.Limit{Name: "roomy", Rate: 5, Per: time.Hour}, 1)
		refused.Refused = true
		d := s.apply(take(counting, 1), refused)[1]
		equal(s, "Allowed, since it had room", d.Allowed, true)
		equal(s, "Ticket", d.Ticket, noren.Ticket{})
		s.remains(refused.Limit, 5)
		s.remains(counting, 2)
	}},

	{"a dry run holds back only other dry runs", func(s *session) {
		live := take(noren.Limit{Name: "live", Rate: 5, Per: time.Hour}, 1)
		tight := take(noren.Limit{Name: "tight", Rate: 2, Per: time.Hour}, 1)
		loose := take(noren.Limit{Name: "loose", Rate: 9, Per: time.Hour}, 1)
		tight.DryRun, loose.DryRun = true, true
		s.admits(2, 5, live, tight, loose)
		s.remains(live.Limit, 0)
		s.admits(0, 3, live, loose)
		s.remains(loose.Limit, 7)
	}},

	{"a peek spends nothing and holds nothing back", func(s *session) {
		spent := noren.Limit{Name: "spent", Rate: 1, Per: time.Hour, CountRefused: true}
		other := noren.Limit{Name: "other", Rate: 2, Per: time.Hour}
		s.remains(spent, 1)
		s.take(spent, 1)
		s.wait(time.Minute)
		out := s.apply(noren.Op{Action: noren.Peek, Limit: spent, Key: "key", Cost: 1}, take(other, 1))
		equal(s, "RetryAfter", out[0].RetryAfter, 59*time.Minute)
		s.remains(other, 1)
	}},

	{"a peek with other numbers changes nothing", func(s *session) {
		s.forEachAlgorithm(3, time.Hour, func(s *session, limit noren.Limit) {
			for range 3 {
				s.take(limit, 1)
				s.wait(time.Minute)
			}
			for _, per := range []time.Duration{time.Second, 150 * time.Second} {
				s.peek(noren.Limit{Name: limit.Name, Algorithm: limit.Algorithm, Rate: 1000, Per: per}, 1)
			}
			s.peek(noren.Limit{Name: limit.Name, Rate: 1000, Period: &noren.Period{Every: time.Second}}, 1)
			s.retryIsTrue(limit, 1)
		})
	}},

	{"no key can spell another counter", func(s *session) {
		for _, counter := range [][2]string{
			{"a", "b:c"}, {"a:b", "c"}, {"ab", "c"}, {"a", "bc"}, {"abc", ""}, {"a", "{b}"}, {"a{b}", ""},
			{"a", "\x00"}, {"a\x00", ""}, {"a", ""}, {"a", "A"}, {"A", "a"}, {"a", "\xff"}, {"a", "\xfe"},
		} {
			s.admits(1, 2, noren.Op{Limit: noren.Limit{Name: counter[0], Rate: 1, Per: time.Hour}, Key: counter[1], Cost: 1})
		}
	}},

	{"a batch of a thousand limits is one decision", func(s *session) {
		batch := make([]noren.Op, 1000)
		for i := range batch {
			batch[i] = take(noren.Limit{Name: strconv.Itoa(i), Rate: int64(1001 - i), Per: time.Hour}, 1)
		}
		s.admits(2, 3, batch...)
		s.remains(batch[0].Limit, 999)
	}},

	{"a bad batch is an error and charges nothing", func(s *session) {
		good := noren.Limit{Name: "good", Rate: 1, Per: time.Hour}
		for _, bad := range []noren.Op{
			take(good, 1),
			take(noren.Limit{Name: "no window", Rate: 1}, 1),
			take(noren.Limit{Name: "negative cost", Rate: 1, Per: time.Hour}, -1),
		} {
			err := s.store.Apply(s.Context(), s.now, []noren.Op{take(good, 1), bad}, make([]noren.Decision, 2))
			equal(s, "an error for "+bad.Limit.Name, err != nil, true)
		}
		s.remains(good, 1)
	}},

	{"of a thousand concurrent callers exactly the limit pass", func(s *session) {
		s.forEachAlgorithm(50, noren.MaxWindow, func(s *session, limit noren.Limit) {
			s.now = time.Time{}
			wide := noren.Limit{Name: "beside " + limit.Name, Rate: 1000, Per: time.Hour}
			var admitted atomic.Int64
			var callers sync.WaitGroup
			for i := range 1000 {
				callers.Go(func() {
					ops := []noren.Op{take(limit, 1), take(wide, 1)}
					if i%2 == 1 {
						slices.Reverse(ops) // both orders, to invite deadlock
					}
					out := make([]noren.Decision, 2)
					if err := s.store.Apply(s.Context(), s.now, ops, out); err != nil {
						s.Errorf("Apply: %v", err)
					} else if allAllowed(out) {
						admitted.Add(1)
					}
				})
			}
			callers.Wait()
			equal(s, "the number admitted", admitted.Load(), 50)
			s.remains(wide, 950)
		})
	}},
}
