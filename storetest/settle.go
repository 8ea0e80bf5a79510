package storetest

import (
	"time"

	"github.com/noren/noren"
)

var settleScenarios = []scenario{
	{"a refund restores the allowance", func(s *session) {
		s.forEachAlgorithm(10, 7*time.Hour, func(s *session, limit noren.Limit) {
			first := s.take(limit, 6).Ticket
			s.wait(time.Second)
			second := s.take(limit, 3).Ticket
			s.wait(time.Second)
			equal(s, "Remaining", s.settle(limit, first, 2).Remaining, 5)
			equal(s, "Remaining", s.settle(limit, second, 0).Remaining, 8)
		})
	}},

	{"a refund of the only charge leaves no trace", func(s *session) {
		s.forEachAlgorithm(3, time.Second, func(s *session, limit noren.Limit) {
			for _, after := range []time.Duration{0, time.Millisecond} {
				ticket := s.take(limit, 1).Ticket
				s.wait(after)
				equal(s, "the decision", s.settle(limit, ticket, 0), noren.Decision{Allowed: true, Limit: 3, Remaining: 3})
			}
		})
	}},

	{"a refund goes to the charge it belongs to", func(s *session) {
		limit := noren.Limit{Name: "sliding", Rate: 3, Per: time.Minute}
		var tickets []noren.Ticket
		for range 3 {
			tickets = append(tickets, s.take(limit, 1).Ticket)
			s.wait(10 * time.Second)
		}
		equal(s, "ResetAfter without the newest", s.settle(limit, tickets[2], 0).ResetAfter, 40*time.Second)
		s.settle(limit, tickets[0], 0)
		equal(s, "RetryAfter without the oldest", s.take(limit, 3).RetryAfter, 40*time.Second)
	}},

	{"a late refund takes nothing from newer charges", func(s *session) {
		s.forEachAlgorithm(10, time.Minute, func(s *session, limit noren.Limit) {
			old := s.take(limit, 10).Ticket
			s.wait(time.Minute)
			s.take(limit, 10)
			equal(s, "Remaining", s.settle(limit, old, 0).Remaining, 0)
		})
	}},

	{"a bucket does not refund what it has already refilled", func(s *session) {
		limit := noren.Limit{Name: "bucket", Rate: 1, Per: time.Second, Burst: 2}
		ticket := s.take(limit, 1).Ticket
		s.wait(900 * time.Millisecond)
		s.take(limit, 1)
		equal(s, "ResetAfter", s.settle(limit, ticket, 0).ResetAfter, time.Second)
	}},

	{"an extra cost leaves the key in debt", func(s *session) {
		s.forEachAlgorithm(10, time.Minute, func(s *session, limit noren.Limit) {
			ticket := s.take(limit, 1).Ticket
			s.wait(time.Second)
			equal(s, "Remaining", s.settle(limit, ticket, 25).Remaining, 0)
			s.retryIsTrue(limit, 1)
		})
	}},
}
