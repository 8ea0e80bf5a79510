package config

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren"
)

type quota struct {
	amount int64
	period noren.Period
}

// parseQuota reads 10,000/month or, for bytes, 10GB/month.
func parseQuota(text string, inBytes bool) (q quota, err error) {
	parts := splitAtPer(text)
	if len(parts) != 2 {
		return q, errors.New("write an amount and a period, as in 10000/month, 10GB/day or 500/lifetime")
	}
	if inBytes {
		q.amount, err = parseSize(parts[0])
	} else {
		q.amount, err = between[int64](0, noren.MaxAmount)(parts[0])
	}
	if err == nil {
		q.period, err = parsePeriod(parts[1])
	}
	return q, err
}

var calendarPeriod = regexp.MustCompile(`^(\d{0,3}) ?(?:(d|days?)|(w|wk|weeks?)|(mo|months?)|(quarters?)|(y|yr|years?))$`)

// Without a start of their own, periods count from the Unix epoch. Where that
// comes to the same in UTC they count from a recent New Year's Day that was a
// Monday, because many zones have changed their offset since 1970.
var (
	epoch        = time.Unix(0, 0).UTC()
	recentMonday = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)
)

func parsePeriod(text string) (noren.Period, error) {
	if strings.EqualFold(text, "lifetime") {
		return noren.Period{}, nil
	}
	parts := calendarPeriod.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		every, err := ParseDuration(text)
		if err != nil {
			return noren.Period{}, errors.New(err.Error() + "; a period may also be month, year or lifetime")
		}
		if day%every == 0 {
			return noren.Period{Every: every, Start: recentMonday}, nil
		}
		return noren.Period{Every: every, Start: epoch}, nil
	}

	count := 1
	if parts[1] != "" {
		count, _ = strconv.Atoi(parts[1])
	}
	period := noren.Period{Start: epoch}
	switch {
	case parts[2] != "":
		period.Days = count
	case parts[3] != "":
		period.Days, period.Start = 7*count, recentMonday
	case parts[4] != "":
		period.Months = count
	case parts[5] != "":
		period.Months = 3 * count
	default:
		period.Months = 12 * count
	}
	if count == 0 || period.Days > 366 || period.Months > 12 {
		return period, errors.New("a period is longer than nothing and at most a year, or else lifetime")
	}
	return period, nil
}
