package config

import (
	"errors"
	"fmt"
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

// quotaOf returns a parser for a quota such as 10,000/month or 10GB/month.
// parseQuantity reads what stands before the slash.
func quotaOf(parseQuantity func(string) (int64, error)) func(string) (quota, error) {
	return func(text string) (quota, error) {
		parts := splitAtPer(text)
		if len(parts) != 2 {
			return quota{}, errors.New("write an amount and a period, as in 10000/month, 10GB/day or 500/lifetime")
		}
		amount, err := parseQuantity(parts[0])
		if err != nil {
			return quota{}, err
		}
		period, err := parsePeriod(parts[1])
		return quota{amount: amount, period: period}, err
	}
}

// calendarPeriod matches a count, which may be left out, and a unit of the calendar.
var calendarPeriod = regexp.MustCompile(`^(\d{0,3}) ?(d|days?|w|wk|weeks?|mo|months?|quarters?|y|yr|years?)$`)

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
	groups := calendarPeriod.FindStringSubmatch(strings.ToLower(text))
	if groups == nil {
		return parseFixedPeriod(text)
	}
	digits, unit := groups[1], groups[2]

	count := 1
	if digits != "" {
		count, _ = strconv.Atoi(digits)
	}
	period := noren.Period{Start: epoch}
	switch unit {
	case "d", "day", "days":
		period.Days = count
	case "w", "wk", "week", "weeks":
		period.Days = 7 * count
		period.Start = recentMonday
	case "mo", "month", "months":
		period.Months = count
	case "quarter", "quarters":
		period.Months = 3 * count
	default: // years
		period.Months = 12 * count
	}
	if count == 0 || period.Days > 366 || period.Months > 12 {
		return period, errors.New("a period is longer than nothing and at most a year, or else lifetime")
	}
	return period, nil
}

// parseFixedPeriod reads a period that is always equally long, such as 6h.
func parseFixedPeriod(text string) (noren.Period, error) {
	length, err := ParseDuration(text)
	if err != nil {
		return noren.Period{}, fmt.Errorf("%w; a period may also be month, year or lifetime", err)
	}
	if day%length == 0 {
		return noren.Period{Every: length, Start: recentMonday}, nil
	}
	return noren.Period{Every: length, Start: epoch}, nil
}
