package config

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/noren/noren"
)

const day = 24 * time.Hour

var (
	leadingNumber  = regexp.MustCompile(`^\+?([\d.,_'’ \x{a0}\x{202f}]*\d)\s*(.*)$`)
	plainNumber    = regexp.MustCompile(`^\d*\.?\d+$`)
	groupedNumber  = regexp.MustCompile(`^[1-9]\d{0,2}([,_'’ \x{a0}\x{202f}]\d{3})+(\.\d+)?$`)
	dottedThousand = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	notOfANumber   = regexp.MustCompile(`[^\d.]`)
	perWord        = regexp.MustCompile(`(?i)\s*/\s*|\s+(per|every|an?)\s+`)
	countUnit      = regexp.MustCompile(`^([kKM]?)\s*(?i:r|req|reqs|requests?|calls?|units?|tokens?)?$`)
	durationPart   = regexp.MustCompile(`^([\d.,]*)\s*([a-zA-Z]+)\s*`)
)

// cutNumber reads the number that text starts with, as people type them.
func cutNumber(text string) (number *big.Rat, rest string, err error) {
	const longest = 40
	parts := leadingNumber.FindStringSubmatch(text)
	switch {
	case strings.HasPrefix(text, "-"):
		return nil, "", errors.New("it cannot be negative")
	case parts == nil || len(parts[1]) > longest:
		return nil, "", errors.New("it must start with a number")
	case dottedThousand.MatchString(parts[1]):
		return nil, "", errors.New("the point could mark thousands or a fraction; write 1500 or 1.5")
	case !plainNumber.MatchString(parts[1]) && !groupedNumber.MatchString(parts[1]):
		return nil, "", errors.New("the number is ambiguous; commas only group thousands (10,000), and a fraction takes a point (1.5)")
	}
	number, _ = new(big.Rat).SetString(notOfANumber.ReplaceAllString(parts[1], ""))
	return number, parts[2], nil
}

func scale(number *big.Rat, factor int64) *big.Rat {
	return number.Mul(number, big.NewRat(factor, 1))
}

// whole returns number if it is an integer within the bounds.
func whole(number *big.Rat, least, most int64) (int64, error) {
	if n := number.Num(); number.IsInt() && n.IsInt64() && n.Int64() >= least && n.Int64() <= most {
		return n.Int64(), nil
	}
	if most == noren.MaxAmount {
		return 0, fmt.Errorf("it must be a whole number from %d to 10^15", least)
	}
	return 0, fmt.Errorf("it must be a whole number from %d to %d", least, most)
}

// parseCount reads an amount such as 100, 10k or "30 requests".
func parseCount(text string) (*big.Rat, error) {
	number, rest, err := cutNumber(text)
	if err != nil {
		return nil, err
	}
	unit := countUnit.FindStringSubmatch(rest)
	if unit == nil {
		return nil, errors.New("the amount has an unknown unit; write a plain number")
	}
	return scale(number, map[string]int64{"": 1, "k": 1e3, "K": 1e3, "M": 1e6}[unit[1]]), nil
}

// between returns a parser for whole numbers within the bounds.
func between[T int | int64](least, most T) func(string) (T, error) {
	return func(text string) (T, error) {
		number, err := parseCount(text)
		if err != nil {
			return 0, err
		}
		n, err := whole(number, int64(least), int64(most))
		return T(n), err
	}
}

// parseSize reads a number of bytes such as 256MB or 1.5GiB.
func parseSize(text string) (int64, error) {
	number, rest, err := cutNumber(text)
	if err != nil {
		return 0, err
	}
	if len(rest) == 2 && rest[1] == 'b' && rest[0] < 'a' {
		return 0, errors.New("a small b could mean bits; write bytes, as in GB")
	}
	factor, known := map[string]int64{
		"": 1, "byte": 1, "bytes": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12,
		"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	}[strings.TrimSuffix(strings.ToLower(rest), "b")]
	if !known {
		return 0, errors.New("the unit is unknown; use B, KB, MB, GB, TB, or KiB, MiB, GiB, TiB")
	}
	scale(number, factor)
	return whole(number.SetInt(new(big.Int).Quo(number.Num(), number.Denom())), 0, noren.MaxAmount)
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

// ParseDuration reads a length of time such as 30s, "5 min", 1h30m or "hour".
func ParseDuration(text string) (time.Duration, error) {
	total := new(big.Rat)
	for first := true; first || text != ""; first = false {
		parts := durationPart.FindStringSubmatch(text)
		if parts == nil || parts[1] == "" && !first {
			return 0, errors.New("a length of time needs a unit, as in 30s, 5min or 1h")
		}
		text = text[len(parts[0]):]
		unit, err := unitOfTime(parts[2])
		if err != nil {
			return 0, err
		}
		count := big.NewRat(1, 1)
		if parts[1] != "" {
			if count, _, err = cutNumber(parts[1]); err != nil {
				return 0, err
			}
		}
		total.Add(total, scale(count, unit.Microseconds()))
	}
	micros, err := whole(total, noren.MinWindow.Microseconds(), noren.MaxWindow.Microseconds())
	if err != nil {
		return 0, errors.New("a length of time must be between 1ms and 366 days")
	}
	return time.Duration(micros) * time.Microsecond, nil
}

type rate struct {
	amount int64
	per    time.Duration
}

func splitAtPer(text string) []string {
	return perWord.Split(strings.Join(strings.Fields(text), " "), -1)
}

// parseRate reads a rate such as 100/1m, "10 req/min" or "1000 per hour".
// A fraction lengthens the window: 0.5/s is 1 in 2 seconds.
func parseRate(text string) (rate, error) {
	parts := splitAtPer(text)
	if len(parts) != 2 {
		return rate{}, errors.New("write an amount and a length of time, as in 100/1m")
	}
	count, err := parseCount(parts[0])
	if err != nil {
		return rate{}, err
	}
	per, err := ParseDuration(parts[1])
	if err != nil {
		return rate{}, err
	}
	stretch := count.Denom()
	if !stretch.IsInt64() || stretch.Int64() > int64(noren.MaxWindow/per) {
		return rate{}, errors.New("the fraction is too fine; write a whole amount over a longer time")
	}
	per *= time.Duration(stretch.Int64())
	amount, err := whole(new(big.Rat).SetInt(count.Num()), 0, noren.MaxAmount)
	return rate{amount, per}, err
}
