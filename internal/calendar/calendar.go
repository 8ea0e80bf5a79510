// Package calendar places a quota's periods in a time zone and on a billing day.
package calendar

import (
	"cmp"
	"errors"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // containers often have no zone files

	"github.com/noren/noren"
)

// A Calendar is what a limit or a client says about periods. Either part may be
// unset.
type Calendar struct {
	Zone   *time.Location
	Starts Start
}

// A Start is the date or the instant that periods count from.
type Start struct {
	at    time.Time
	given bool
	local bool // at has no offset: it is a wall-clock time in whatever zone applies
}

// Or fills in what c leaves unset.
func (c Calendar) Or(other Calendar) Calendar {
	return Calendar{
		Zone:   cmp.Or(c.Zone, other.Zone),
		Starts: cmp.Or(c.Starts, other.Starts),
	}
}

// Before firstStandardYear a zone may be on local mean time, which is off by an odd
// number of minutes. So an older start is not read in the zone.
const firstStandardYear = 1970

// Place returns the period on this calendar. What the calendar leaves unset stays
// as the period has it. The period's own start is read as a wall-clock time in the zone.
func (c Calendar) Place(period noren.Period) noren.Period {
	period.Location = cmp.Or(c.Zone, period.Location)
	if !c.Starts.given {
		return period
	}
	period.Start = c.Starts.at
	isOld := period.Start.Year() < firstStandardYear
	if c.Starts.local {
		if isOld && period.Every > 0 {
			period.Start = recentStart(period.Start, period.Every)
		}
		return period
	}

	// An instant keeps its place in time, so the period takes its zone from the start.
	period.Location = nil
	if c.Zone != nil && !isOld {
		period.Start = period.Start.In(c.Zone)
	}
	return period
}

// recentStart moves start forward by a whole number of periods, to a time when zones
// have standard offsets.
func recentStart(start time.Time, every time.Duration) time.Time {
	period := noren.Period{Every: every, Start: start}
	recent, _ := period.Bounds(time.Unix(1e9, 0))
	return recent.UTC()
}

// String returns the start as a config writes it, or "" if none was given.
func (s Start) String() string {
	switch {
	case !s.given:
		return ""
	case s.local:
		return strings.TrimSuffix(s.at.Format(time.DateTime), " 00:00:00")
	default:
		return s.at.Format(time.RFC3339)
	}
}

var startLayouts = []string{
	"2006-1-2",
	"2006-1-2T15:04",
	"2006-1-2T15:04:05",
	"2006-1-2T15:04Z07:00",
	"2006-1-2T15:04:05Z07:00",
	"2006-1-2T15:04:05Z0700",
	"2006-1-2T15:04:05Z07",
}

// ParseStart reads a date, a date and time, or an instant with its offset.
func ParseStart(text string) (Start, error) {
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range startLayouts {
		at, err := time.ParseInLocation(layout, text, time.UTC)
		if err != nil {
			continue
		}
		hasOffset := strings.Contains(layout, "Z")
		return Start{at: at.Truncate(time.Second), given: true, local: !hasOffset}, nil
	}
	return Start{}, errors.New("write a date, year first, such as 2026-01-31, or an instant such as 2026-01-31T09:00:00Z")
}

// zones caches time zones by name, since many clients share a few.
var zones sync.Map

// ParseZone reads the IANA name of a time zone.
func ParseZone(name string) (*time.Location, error) {
	if known, ok := zones.Load(name); ok {
		zone, _ := known.(*time.Location)
		return zone, nil
	}
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, errors.New("write the name of a time zone, with its capitals, such as Asia/Tokyo or UTC")
	}
	zones.Store(name, zone)
	return zone, nil
}
