package noren_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/noren/noren"
)

func zone(t *testing.T, name string) *time.Location {
	location, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return location
}

func date(year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

func TestPeriodsFollowTheCalendar(t *testing.T) {
	for name, test := range map[string]struct {
		period noren.Period
		starts []string
	}{
		"leap February":  {noren.Period{Months: 1}, []string{"2028-01-01T00:00:00Z", "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"}},
		"billing day 31": {noren.Period{Months: 1, Start: date(2026, 1, 31)}, []string{"2025-12-31T00:00:00Z", "2026-01-31T00:00:00Z", "2026-02-28T00:00:00Z", "2026-03-31T00:00:00Z"}},
		"leap day":       {noren.Period{Months: 12, Start: date(2024, 2, 29)}, []string{"2027-02-28T00:00:00Z", "2028-02-29T00:00:00Z"}},
		"from Monday":    {noren.Period{Days: 7}, []string{"2026-12-28T00:00:00Z", "2027-01-04T00:00:00Z"}},
		"Tokyo":          {noren.Period{Months: 1, Location: zone(t, "Asia/Tokyo")}, []string{"2027-01-01T00:00:00+09:00", "2027-02-01T00:00:00+09:00"}},
		"23 hours":       {noren.Period{Days: 1, Location: zone(t, "Europe/Warsaw")}, []string{"2026-03-29T00:00:00+01:00", "2026-03-30T00:00:00+02:00"}},
		"25 hours":       {noren.Period{Days: 1, Location: zone(t, "Europe/Warsaw")}, []string{"2026-10-25T00:00:00+02:00", "2026-10-26T00:00:00+01:00"}},
		"no midnight":    {noren.Period{Days: 1, Location: zone(t, "America/Sao_Paulo")}, []string{"2017-10-14T00:00:00-03:00", "2017-10-15T01:00:00-02:00", "2017-10-16T00:00:00-02:00"}},
		"two midnights":  {noren.Period{Days: 1, Location: zone(t, "America/Havana")}, []string{"2023-11-05T00:00:00-04:00", "2023-11-06T00:00:00-05:00"}},
		"a skipped day":  {noren.Period{Days: 1, Location: zone(t, "Pacific/Apia")}, []string{"2011-12-29T00:00:00-10:00", "2011-12-31T00:00:00+14:00", "2012-01-01T00:00:00+14:00"}},
		"from year 1":    {noren.Period{Every: 3000 * time.Second}, []string{"2022-01-21T02:30:00Z", "2022-01-21T03:20:00Z"}},
		"from later":     {noren.Period{Every: 5 * time.Hour, Start: date(2030, 1, 1)}, []string{"2029-12-31T14:00:00Z", "2029-12-31T19:00:00Z"}},
	} {
		for i := range len(test.starts) - 1 {
			wantStart, _ := time.Parse(time.RFC3339, test.starts[i])
			wantEnd, _ := time.Parse(time.RFC3339, test.starts[i+1])
			for _, at := range []time.Time{wantStart, wantStart.Add(90 * time.Minute / 2), wantEnd.Add(-time.Microsecond)} {
				if start, end := test.period.Bounds(at); !start.Equal(wantStart) || !end.Equal(wantEnd) {
					t.Errorf("%s, at %v: from %v to %v, want %v to %v", name, at, start, end, wantStart, wantEnd)
				}
			}
		}
	}
}

func TestEveryLocalDayIsOnePeriod(t *testing.T) {
	for _, name := range []string{"Europe/Warsaw", "America/Santiago", "Australia/Lord_Howe", "Africa/Cairo"} {
		period := noren.Period{Days: 1, Location: zone(t, name)}
		_, at := period.Bounds(date(2023, 1, 1))
		for range 20 * 366 {
			start, end := period.Bounds(at)
			day := func(t time.Time) string { return t.In(period.Location).Format(time.DateOnly) }
			if !start.Equal(at) || day(end.Add(-1)) != day(start) || day(end) == day(start) {
				t.Fatalf("%s: from %v to %v", name, start, end)
			}
			at = end
		}
	}
}
