package capacity

import "time"

// slots counts those that are held, by their age. A request that has been at the backend for
// far longer than others, as a long poll has, is probably not being worked on. Such requests
// could hold all the slots, so they stop counting once they are overdue.
type slots struct {
	period      int
	periodStart time.Time

	current, previous int // given in this period, and in the one before
	overdue           int
}

func (s *slots) counted() int { return s.current + s.previous }

// age makes a slot overdue after one to two periods.
func (s *slots) age(periodLength time.Duration, now time.Time) {
	if now.Sub(s.periodStart) < periodLength {
		return
	}
	s.overdue += s.previous
	s.previous = s.current
	s.current = 0
	s.period++
	s.periodStart = now
}

// take returns the current period, which giveBack needs.
func (s *slots) take() (period int) {
	s.current++
	return s.period
}

func (s *slots) giveBack(period int) {
	switch period {
	case s.period:
		s.current--
	case s.period - 1:
		s.previous--
	default:
		s.overdue--
	}
}
