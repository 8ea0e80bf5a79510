package config

import (
	"cmp"
	"errors"
	"math/big"
	"strings"
	"time"

	"github.com/noren/noren"
)

const day = 24 * time.Hour

// ParseDuration reads a length of time such as 30s, "5 min", 1h30m or "hour".
func ParseDuration(text string) (time.Duration, error) {
	if text == "" {
		return 0, errNoUnitOfTime
	}
	total := new(big.Rat) // in microseconds
	for rest := text; rest != ""; {
		groups := durationPart.FindStringSubmatch(rest)
		if groups == nil {
			return 0, errNoUnitOfTime
		}
		digits, unit := groups[1], groups[2]
		isFirstPart := rest == text
		if digits == "" && !isFirstPart {
			return 0, errNoUnitOfTime
		}
		part, err := microsecondsIn(cmp.Or(digits, "1"), unit)
		if err != nil {
			return 0, err
		}
		total.Add(total, part)
		rest = rest[len(groups[0]):]
	}
	micros, err := toInt64(total, noren.MinWindow.Microseconds(), noren.MaxWindow.Microseconds())
	if err != nil {
		return 0, errors.New("a length of time must be between 1ms and 366 days")
	}
	return time.Duration(micros) * time.Microsecond, nil
}

var errNoUnitOfTime = errors.New("a length of time needs a unit, as in 30s, 5min or 1h")

func microsecondsIn(digits, unitName string) (*big.Rat, error) {
	unit, err := unitOfTime(unitName)
	if err != nil {
		return nil, err
	}
	count, _, err := cutNumber(digits)
	if err != nil {
		return nil, err
	}
	return scale(count, unit.Microseconds()), nil
}

func unitOfTime(name string) (time.Duration, error) {
	if name == "M" {
		return 0, errors.New("a capital M could be minutes or months; write min or month")
	}
	switch strings.ToLower(name) {
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond, nil
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, nil
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, nil
	case "d", "day", "days":
		return day, nil
	case "w", "wk", "week", "weeks":
		return 7 * day, nil
	case "mo", "month", "months", "y", "yr", "year", "years":
		return 0, errors.New("months and years vary in length; use a quota for those, or write days, such as 30d")
	default:
		return 0, errors.New("the unit of time is unknown; use ms, s, min, h, day or week")
	}
}
