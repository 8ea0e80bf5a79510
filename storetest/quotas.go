package storetest

import (
	"time"

	"github.com/noren/noren"
)

const day = 24 * time.Hour

func monthly(rate int64) noren.Limit {
	return noren.Limit{Name: "monthly", Rate: rate, Period: &noren.Period{Months: 1}}
}

// daily is the same limit as monthly, with another period.
func daily(rate int64) noren.Limit {
	return noren.Limit{Name: "monthly", Rate: rate, Period: &noren.Period{Days: 1}}
}

var quotaScenarios = []scenario{
	{"a month is a real month", func(s *session) {
		s.admits(2, 3, take(monthly(2), 1))
		s.wait(30 * day)
		equal(s, "RetryAfter on 31 January", s.take(monthly(2), 1).RetryAfter, day)
		s.retryIsTrue(monthly(2), 1)
		equal(s, "ResetAfter on 1 February", s.peek(monthly(2), 1).ResetAfter, 28*day)
	}},

	{"a quota's period never steps back", func(s *session) {
		s.wait(31 * day)
		s.admits(1, 2, take(monthly(1), 1))
		s.wait(-time.Hour)
		equal(s, "RetryAfter", s.take(monthly(1), 1).RetryAfter, 28*day+time.Hour)
		s.wait(2 * time.Hour)
		s.admits(0, 1, take(monthly(1), 1))
	}},

	{"a lifetime quota never renews", func(s *session) {
		limit := noren.Limit{Name: "trial", Rate: 2, Period: &noren.Period{}}
		ticket := s.take(limit, 2).Ticket
		s.wait(50 * noren.MaxWindow)
		d := s.take(limit, 1)
		equal(s, "the waits", [2]time.Duration{d.RetryAfter, d.ResetAfter}, [2]time.Duration{noren.Never, noren.Never})
		equal(s, "Remaining after a refund", s.settle(limit, ticket, 1).Remaining, 1)
	}},

	{"a quota keeps its count under new numbers or a shorter period", func(s *session) {
		s.admits(10, 11, take(monthly(10), 1))
		s.admits(10, 11, take(monthly(20), 1))
		s.remains(monthly(5), 0)
		s.admits(1, 2, take(daily(21), 1))
		s.retryIsTrue(daily(21), 1)
		equal(s, "the time waited", s.now.Sub(start), day)
	}},

	{"a spell under a shorter period does not clear a longer one", func(s *session) {
		s.admits(10, 11, take(monthly(10), 1))
		s.wait(day)
		s.admits(3, 4, take(daily(3), 1))
		s.wait(day)
		s.admits(3, 4, take(daily(3), 1))
		s.wait(2 * day)
		s.admits(4, 5, take(monthly(20), 1))
		s.admits(1, 2, take(daily(5), 1))
		s.retryIsTrue(monthly(21), 1)
		equal(s, "the time waited", s.now.Sub(start), 31*day)
	}},

	{"periods of three lengths each keep their count", func(s *session) {
		yearly := noren.Limit{Name: "monthly", Rate: 100, Period: &noren.Period{Months: 12}}
		s.take(yearly, 50)
		s.wait(31 * day)
		s.take(monthly(100), 20)
		s.wait(day)
		s.settle(daily(100), s.reserve(daily(100), 9).Ticket, 5)
		s.remains(daily(100), 95)
		s.remains(monthly(100), 75)
		s.remains(yearly, 25)
		s.apply(noren.Op{Action: noren.Reset, Limit: daily(100), Key: "key"})
		s.remains(yearly, 100)
	}},

	{"callers with different periods each see exactly their own period's charges", func(s *session) {
		byMonth, byDay := take(monthly(100), 1), take(daily(5), 1)
		byMonth.OtherPeriods = []noren.Period{*byDay.Limit.Period}
		byDay.OtherPeriods = []noren.Period{*byMonth.Limit.Period}
		for range 2 {
			for range 10 {
				s.wait(day)
				s.admits(2, 2, byMonth)
			}
			s.admits(3, 4, byDay)
		}
		s.remains(monthly(100), 100-2*23)
	}},

	{"a refund takes nothing from another period that began after its charge", func(s *session) {
		byMonth, byDay := take(monthly(1000), 100), take(daily(10), 1)
		byMonth.OtherPeriods = []noren.Period{*byDay.Limit.Period}
		byDay.OtherPeriods = []noren.Period{*byMonth.Limit.Period}
		yesterdays := s.apply(byMonth)[0].Ticket
		s.wait(day)
		todays := s.apply(byMonth)[0].Ticket
		s.apply(byMonth.Settlement(todays, 4))
		s.admits(6, 7, byDay)
		s.apply(byMonth.Settlement(yesterdays, 5))
		s.admits(0, 1, byDay)
		s.remains(monthly(1000), 1000-5-4-6)
	}},

	{"a month and 30 days count apart, and a change between them renews nothing early", func(s *session) {
		thirtyDays := noren.Limit{Name: "monthly", Rate: 10, Period: &noren.Period{Days: 30, Start: start.Add(10 * day)}}
		s.wait(5 * day)
		s.take(monthly(10), 10)
		s.retryIsTrue(thirtyDays, 1)
		equal(s, "the time waited", s.now.Sub(start), 31*day)

		byMonth := take(monthly(10), 1)
		byMonth.OtherPeriods = []noren.Period{*thirtyDays.Period}
		s.admits(9, 10, byMonth)
		s.wait(15 * day)
		s.admits(1, 1, take(thirtyDays, 1))
		s.admits(0, 1, byMonth)
	}},

	{"a new calendar applies once the running period ends", func(s *session) {
		for _, hours := range []time.Duration{3, 1} { // its period ends sooner than the running one, and later
			s.wait(2 * time.Hour)
			s.admits(2, 3, take(daily(2), 1))
			shifted := daily(2)
			shifted.Period.Start = start.Add(hours * time.Hour)
			equal(s, "RetryAfter", s.take(shifted, 1).RetryAfter, 22*time.Hour)
			s.retryIsTrue(shifted, 1)
			equal(s, "ResetAfter", s.peek(shifted, 1).ResetAfter, hours*time.Hour)
			s.wait(day)
		}
	}},

	{"a rate that becomes a quota keeps its count", func(s *session) {
		s.take(noren.Limit{Name: "monthly", Rate: 10, Per: day}, 4)
		s.wait(time.Hour)
		s.admits(6, 7, take(monthly(10), 1))
		s.retryIsTrue(monthly(10), 1)
	}},

	{"a refund finds its period, and an extra cost the present one", func(s *session) {
		refunded := s.reserve(monthly(10), 4).Ticket
		dearer := s.reserve(monthly(10), 4).Ticket
		s.wait(31 * day)
		s.take(monthly(10), 5)
		equal(s, "Remaining", s.settle(monthly(10), refunded, 0).Remaining, 5)
		equal(s, "Remaining", s.settle(monthly(10), dearer, 7).Remaining, 2)
	}},

	{"a refused request spends no quota", func(s *session) {
		s.admits(5, 8, take(monthly(10), 1), take(noren.Limit{Name: "rate", Rate: 5, Per: time.Hour}, 1))
		s.admits(2, 8, take(monthly(10), 1), take(slots(2), 1))
		s.remains(monthly(10), 3)
	}},
}
