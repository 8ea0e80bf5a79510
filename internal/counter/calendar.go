package counter

import (
	"math/bits"
	"time"
)

// A Calendar divides time into the periods of a quota. It converts to and from a
// noren.Period, which documents the fields.
type Calendar struct {
	Months   int
	Days     int
	Every    time.Duration
	Start    time.Time
	Location *time.Location
}

// IsLifetime reports whether the calendar is one period that never ends.
func (c *Calendar) IsLifetime() bool { return c.Months == 0 && c.Days == 0 && c.Every == 0 }

// Length returns the longest that one of the periods can last.
func (c *Calendar) Length() time.Duration {
	const day, clockChange = 24 * time.Hour, time.Hour
	switch {
	case c.IsLifetime():
		return LastSecond * time.Second
	case c.Every != 0:
		return c.Every
	default:
		return time.Duration(31*c.Months+c.Days)*day + clockChange
	}
}

// Bounds returns the start and the end of the period that t lies in. A lifetime
// spans all the time that stores know.
func (c *Calendar) Bounds(t time.Time) (start, end time.Time) {
	switch {
	case c.IsLifetime():
		return time.Unix(0, 0), time.Unix(LastSecond, 0)
	case c.Every != 0:
		return c.fixedBounds(t)
	}

	// The estimate can be off either way, since days and months vary in length.
	n := c.estimatePeriodsUntil(t)
	start = c.nthStart(n)
	for start.After(t) {
		n--
		start = c.nthStart(n)
	}
	end = c.nthStart(n + 1)
	for !end.After(t) {
		n++
		start = end
		end = c.nthStart(n + 1)
	}
	return start, end
}

// fixedBounds counts in microseconds, which span the centuries that a Duration cannot.
func (c *Calendar) fixedBounds(t time.Time) (start, end time.Time) {
	first := c.Start
	if c.Location != nil {
		first = c.nthStart(0)
	}
	length := c.Every.Microseconds()
	elapsed := (t.UnixMicro() - first.UnixMicro()) % length
	if elapsed < 0 {
		elapsed += length
	}
	start = time.UnixMicro(t.UnixMicro() - elapsed)
	return start, start.Add(c.Every)
}

func (c *Calendar) estimatePeriodsUntil(t time.Time) int {
	if c.Months != 0 {
		months := (t.Year()-c.Start.Year())*12 + int(t.Month()-c.Start.Month())
		return months / c.Months
	}
	days := int((t.Unix() - c.Start.Unix()) / (24 * 3600))
	return days / c.Days
}

// nthStart returns the start of the nth period after the one at Start.
func (c *Calendar) nthStart(n int) time.Time {
	year, month, day := c.Start.Date()
	hour, minute, sec := c.Start.Clock()
	month += time.Month(n * c.Months)
	if c.Months != 0 && day > 28 {
		daysInMonth := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
		day = min(day, daysInMonth)
	}
	wall := time.Date(year, month, day+n*c.Days, hour, minute, sec, 0, time.UTC)
	return firstTimeAt(wall, c.zone())
}

func (c *Calendar) zone() *time.Location {
	if c.Location != nil {
		return c.Location
	}
	return c.Start.Location()
}

// firstTimeAt returns when the zone's clocks first show the date and time of
// wall, or jump past it. [time.Date] leaves open what it picks around a change
// of the clocks.
func firstTimeAt(wall time.Time, zone *time.Location) time.Time {
	if zone == time.UTC {
		return wall
	}
	// Try each offset that the zone has, from a day earlier on.
	from := wall.Add(-24 * time.Hour).In(zone)
	for {
		_, offset := from.Zone()
		candidate := wall.Add(-time.Duration(offset) * time.Second)
		if candidate.Before(from) {
			return from // the clocks have jumped past wall
		}
		_, nextChange := from.ZoneBounds()
		isLastOffset := nextChange.IsZero() || !nextChange.After(from)
		if isLastOffset || candidate.Before(nextChange) {
			return candidate
		}
		from = nextChange
	}
}

// A period is one stretch of a calendar.
type period struct {
	start, end int64
	maxLength  int64 // the longest that any of the calendar's periods lasts
	lengthCode uint8
}

func (c *Calendar) periodAt(now int64) period {
	start, end := c.Bounds(time.UnixMicro(now))
	return period{
		start:      start.UnixMicro(),
		end:        min(end.UnixMicro(), LastSecond*second),
		maxLength:  c.Length().Microseconds(),
		lengthCode: c.lengthCode(),
	}
}

// lengthCode tells lengths of period apart, in one byte that stores save. Only lengths
// that are much alike can share a code, such as 90 and 91 days. They then share a count.
func (c *Calendar) lengthCode() uint8 {
	switch {
	case c.IsLifetime():
		return 1
	case c.Months != 0:
		return uint8(1 + c.Months)
	case c.Every == 0 && c.Days <= 62:
		return uint8(13 + c.Days)
	case c.Every == 0:
		return uint8(76 + c.Days/16)
	}
	// Fixed lengths get four codes for each doubling.
	millis := uint64(c.Every.Milliseconds())
	digits := bits.Len64(millis)
	firstThreeBits := (millis << 2) >> (digits - 1)
	return uint8(100+4*digits) + uint8(firstThreeBits&3)
}
