package report

import (
	"errors"
	"strings"
	"time"

	"github.com/noren/noren/internal/usage"
)

// A Period chooses rows. Each key may have a calendar and a time zone of its own.
type Period struct {
	// Every row that it selects starts before to, and has a next period that ends after from.
	from, to time.Time

	selects func(*usage.Period) bool
}

const day = 24 * time.Hour

var errPeriod = errors.New("write last, a month such as 2026-11, a date such as 2026-11-30, or an instant such as 2026-11-30T09:00:00Z")

// ParsePeriod reads "last", a month, a date or an instant. No text means the running period.
func ParsePeriod(text string, now time.Time) (Period, error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	if text == "" {
		return containing(now), nil
	}
	if text == "LAST" {
		return lastBefore(now), nil
	}
	if month, err := time.Parse("2006-1", text); err == nil {
		return startingIn(month), nil
	}
	if date, err := time.Parse("2006-1-2", text); err == nil {
		return onDate(date), nil
	}
	if instant, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1)); err == nil {
		return containing(instant), nil
	}
	return Period{}, errPeriod
}

func within(at, start, end int64) bool { return start <= at && at < end }

func containing(at time.Time) Period {
	selects := func(p *usage.Period) bool { return within(at.UnixMicro(), p.Start, p.End) }
	return Period{from: at, to: at.Add(time.Microsecond), selects: selects}
}

// lastBefore selects the period before the running one. A key that used nothing in it has
// no row, so that an older one is not billed again.
func lastBefore(now time.Time) Period {
	selects := func(p *usage.Period) bool { return within(now.UnixMicro(), p.End, p.NextEnd()) }
	return Period{from: now, to: now, selects: selects}
}

// onLocalClock returns the instant at which a period's own clocks show a time of UTC.
func onLocalClock(p *usage.Period, wall time.Time) int64 {
	return wall.Add(-time.Duration(p.ZoneOffset) * time.Second).UnixMicro()
}

// startingIn puts each period in exactly one month.
func startingIn(month time.Time) Period {
	next := month.AddDate(0, 1, 0)
	selects := func(p *usage.Period) bool { return within(p.Start, onLocalClock(p, month), onLocalClock(p, next)) }
	return Period{from: month.Add(-day), to: next.Add(day), selects: selects}
}

// onDate selects the period that holds the date's noon, or all that start on it if they
// are shorter than a day.
func onDate(date time.Time) Period {
	const shortestDay = 23 * time.Hour
	selects := func(p *usage.Period) bool {
		if p.End-p.Start < shortestDay.Microseconds() {
			return within(p.Start, onLocalClock(p, date), onLocalClock(p, date.Add(day)))
		}
		return within(onLocalClock(p, date.Add(day/2)), p.Start, p.End)
	}
	return Period{from: date.Add(-day), to: date.Add(2 * day), selects: selects}
}
