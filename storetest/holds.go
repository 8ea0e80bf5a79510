package storetest

import (
	"time"

	"github.com/noren/noren"
)

const lease = 30 * time.Second

func slots(n int64) noren.Limit {
	return noren.Limit{Name: "slots", Algorithm: noren.Concurrency, Rate: n, Per: lease}
}

func (s *session) reserve(limit noren.Limit, estimate int64) noren.Decision {
	s.Helper()
	op := take(limit, estimate)
	op.Reserve = true
	return s.apply(op)[0]
}

var holdScenarios = []scenario{
	{"an overdraft passes while anything is left, and is charged in full", func(s *session) {
		s.forEachAlgorithm(10, time.Hour, func(s *session, limit noren.Limit) {
			overdraft := take(limit, 25)
			overdraft.Reserve = true
			overdraft.Overdraft = true
			s.take(limit, 9)
			first := s.apply(overdraft)[0]
			equal(s, "Allowed", first.Allowed, true)
			equal(s, "Delay", first.Delay, 0)
			equal(s, "Used", first.Used, 34)

			second := s.apply(overdraft)[0]
			equal(s, "Allowed, behind a reservation", second.Allowed, false)
			equal(s, "Busy", second.Busy, true)

			s.apply(overdraft.Settlement(first.Ticket, 1))
			spent := s.apply(overdraft)[0]
			equal(s, "Allowed, once all is spent", spent.Allowed, false)
			equal(s, "Busy, once all is spent", spent.Busy, false)
			equal(s, "that waiting will not help", spent.RetryAfter == noren.Never, false)
		})
	}},

	{"reservations bound what parallel calls can spend", func(s *session) {
		budget := monthly(1000)
		first := s.reserve(budget, 400)
		second := s.reserve(budget, 400)
		third := s.reserve(budget, 400)
		equal(s, "Allowed", [3]bool{first.Allowed, second.Allowed, third.Allowed}, [3]bool{true, true, false})
		equal(s, "Busy", third.Busy, true)
		equal(s, "RetryAfter", third.RetryAfter, time.Second)
		s.settle(budget, first.Ticket, 100)
		equal(s, "Remaining", s.settle(budget, second.Ticket, 100).Remaining, 800)
		equal(s, "RetryAfter once all is settled", s.reserve(budget, 801).RetryAfter, 31*day)
	}},

	{"a reservation that is never settled stands", func(s *session) {
		s.reserve(monthly(1), 1)
		s.wait(time.Hour)
		equal(s, "Busy", s.take(monthly(1), 1).Busy, false)
		s.retryIsTrue(monthly(1), 1)
	}},

	{"a reservation that is renewed stays open", func(s *session) {
		limit := monthly(1)
		limit.Ban = time.Hour
		ticket := s.reserve(limit, 1).Ticket
		for range 3 {
			s.wait(noren.ReservationLease - time.Second)
			ticket = s.apply(noren.Op{Action: noren.Renew, Limit: limit, Key: "key", Ticket: ticket})[0].Ticket
			equal(s, "RetryAfter", s.take(limit, 1).RetryAfter, time.Second)
		}
		equal(s, "Remaining", s.settle(limit, ticket, 0).Remaining, 1)
	}},

	{"a slot is held until it is settled, and is freed only once", func(s *session) {
		first := s.take(slots(2), 1).Ticket
		s.take(slots(2), 1)
		equal(s, "the refusal", s.take(slots(2), 1), noren.Decision{
			Busy: true, Limit: 2, Used: 2, RetryAfter: time.Second, RefillAfter: time.Second, ResetAfter: time.Second,
		})
		s.settle(slots(2), first, 0)
		s.settle(slots(2), first, 0)
		s.admits(1, 2, take(slots(2), 1))
		equal(s, "RetryAfter for more than there are", s.take(slots(2), 3).RetryAfter, noren.Never)
	}},

	{"a slot that is not renewed is free after its lease", func(s *session) {
		renewed := s.take(slots(2), 1).Ticket
		s.take(slots(2), 1)
		s.wait(lease - time.Second)
		renewed = s.apply(noren.Op{Action: noren.Renew, Limit: slots(2), Key: "key", Ticket: renewed})[0].Ticket
		s.remains(slots(2), 0)
		s.wait(2 * time.Second)
		s.remains(slots(2), 1)
		equal(s, "Remaining", s.settle(slots(2), renewed, 0).Remaining, 2)
	}},

	{"thousands of slots are told apart", func(s *session) {
		const n = 2500
		tickets := make([]noren.Ticket, n)
		for i := range tickets {
			tickets[i] = s.take(slots(n), 1).Ticket
		}
		for i := range tickets {
			equal(s, "Remaining", s.settle(slots(n), tickets[i*7%n], 0).Remaining, int64(i+1))
		}
	}},

	{"settled charges start a ban, and open ones do not", func(s *session) {
		s.forEachAlgorithm(2, time.Minute, func(s *session, limit noren.Limit) {
			limit.Ban = time.Hour
			for _, cost := range []int64{0, 1} {
				first := s.reserve(limit, 1).Ticket
				second := s.reserve(limit, 1).Ticket
				equal(s, "Banned", s.reserve(limit, 1).Banned, false)
				s.settle(limit, second, cost)
				s.settle(limit, first, cost)
			}
			equal(s, "Banned by a peek", s.peek(limit, 1).Banned, false)
			equal(s, "RetryAfter", s.reserve(limit, 1).RetryAfter, time.Hour)
			s.wait(50 * time.Minute)
			equal(s, "the refusal", s.take(limit, 1), noren.Decision{
				Banned: true, Limit: 2, RetryAfter: 10 * time.Minute, RefillAfter: 10 * time.Minute, ResetAfter: 10 * time.Minute,
			})
			s.retryIsTrue(limit, 1)
		})
	}},

	{"a ban shorter than the window is not renewed by refusals", func(s *session) {
		limit := noren.Limit{Name: "login", Rate: 1, Per: time.Hour, Ban: time.Minute}
		s.admits(1, 2, take(limit, 1))
		s.wait(time.Hour - time.Second)
		equal(s, "RetryAfter", s.take(limit, 1).RetryAfter, time.Second)
		s.wait(time.Second)
		s.admits(1, 1, take(limit, 1))
		equal(s, "Banned anew", s.take(limit, 1).Banned, true)
	}},

	{"a limit with a shorter ban does not cut a running one short", func(s *session) {
		long := noren.Limit{Name: "login", Rate: 1, Per: time.Second, Ban: time.Hour}
		short := long
		short.Ban = 3 * time.Second
		s.admits(1, 2, take(long, 1))
		s.admits(0, 1, take(short, 1))
		equal(s, "RetryAfter", s.take(long, 1).RetryAfter, time.Hour)
	}},

	{"a ban spends nothing from other limits, and a reset lifts it", func(s *session) {
		limit := noren.Limit{Name: "login", Rate: 1, Per: time.Second, Ban: time.Hour}
		s.admits(1, 2, take(limit, 1))
		s.wait(time.Minute)
		s.admits(0, 3, take(monthly(5), 1), take(limit, 1))
		s.remains(monthly(5), 5)
		s.apply(noren.Op{Action: noren.Reset, Limit: limit, Key: "key"})
		s.admits(1, 1, take(limit, 1))
	}},
}
