package noren

import (
	"time"

	"github.com/noren/noren/internal/counter"
)

// A Period is the calendar of a quota. Set one of Months, Days and Every; with
// none of them, the quota is for a lifetime and never renews.
type Period struct {
	// Months are real months. Periods that start on the 31st start on the last
	// day of a shorter month, and on the 31st again after it.
	Months int

	// Days run from one local time of day to the same, so a day may last 23 or
	// 25 hours.
	Days int

	// Every is a fixed length.
	Every time.Duration

	// Start is when one of the periods starts; the others follow and precede
	// it. The zero value is a Monday, 1 January, at midnight in UTC.
	Start time.Time

	// Location is the time zone of the calendar, in which Start's date and time
	// of day are read. Nil means Start's own.
	Location *time.Location
}

func (p *Period) calendar() *counter.Calendar { return (*counter.Calendar)(p) }

// IsLifetime reports whether the period never ends.
func (p *Period) IsLifetime() bool { return p.calendar().IsLifetime() }

// Length returns the longest that one of the periods can last.
func (p *Period) Length() time.Duration { return p.calendar().Length() }

// Bounds returns the start and the end of the period that t lies in. A lifetime
// spans all the time that stores know.
func (p *Period) Bounds(t time.Time) (start, end time.Time) { return p.calendar().Bounds(t) }

func (p *Period) valid() bool {
	switch {
	case p.Months != 0:
		return p.Months > 0 && p.Months <= 12 && p.Days == 0 && p.Every == 0
	case p.Days != 0:
		return p.Days > 0 && p.Days <= 366 && p.Every == 0
	default:
		return p.Every == 0 || validWindow(p.Every)
	}
}
