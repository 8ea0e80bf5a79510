package header

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// longestWait stands for any longer wait, and leaves room to add to it.
	longestWait = 100 * 365 * 24 * time.Hour

	// maxCount stands for any larger count.
	maxCount = 1e15

	// A field's name does not say whether a reset is a delay or a Unix time, nor in
	// which unit, but the number's size does. Both of these times are in 1973.
	minUnixSeconds = 1e8
	minUnixMillis  = 1e11
)

// parseNumber reads digits with an optional fraction. A number that is too large
// for a float64 is read as infinity.
func parseNumber(text string) (float64, bool) {
	text = strings.TrimSpace(text)
	onlyDigitsAndDots := strings.Trim(text, "0123456789.") == ""
	if !onlyDigitsAndDots {
		return 0, false
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil || math.IsInf(n, 1)
}

func toCount(n float64) int64 { return int64(min(n, maxCount)) }

func toDuration(n float64, unit time.Duration) time.Duration {
	nanoseconds := math.Ceil(n * float64(unit))
	return time.Duration(min(nanoseconds, float64(longestWait)))
}

// parseDate reads an HTTP date, or an RFC 3339 time with or without seconds.
func parseDate(text string) (time.Time, bool) {
	if at, err := http.ParseTime(text); err == nil {
		return at, true
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

// parseDelay reads a number of seconds, or a duration such as "6m0s".
func parseDelay(text string) (time.Duration, bool) {
	if items := parseItems(text); len(items) > 0 {
		seconds := smallest(items)
		return toDuration(seconds, time.Second), seconds < minUnixSeconds
	}
	delay, err := time.ParseDuration(text)
	return min(delay, longestWait), err == nil && delay >= 0
}

// parseTimestamp reads a date, or a Unix time in seconds or milliseconds.
func parseTimestamp(text string) (time.Time, bool) {
	if at, ok := parseDate(text); ok {
		return at, true
	}
	items := parseItems(text)
	if len(items) == 0 {
		return time.Time{}, false
	}
	n := smallest(items)
	if n >= minUnixMillis {
		return time.UnixMilli(toCount(n)), true
	}
	milliseconds := math.Ceil(n * 1000)
	return time.UnixMilli(toCount(milliseconds)), n >= minUnixSeconds
}

// An item is a member of a list such as "100;w=60, 10".
type item struct {
	value  float64
	window time.Duration
}

func (i item) hasWindow() bool { return i.window > 0 }

// parseItems skips the members that are not numbers.
func parseItems(list string) (items []item) {
	for member := range strings.SplitSeq(list, ",") {
		text, parameters, _ := strings.Cut(member, ";")
		value, ok := parseNumber(text)
		if !ok {
			continue
		}
		seconds, _ := parseNumber(parsePairs(parameters)["w"])
		items = append(items, item{value: value, window: toDuration(seconds, time.Second)})
	}
	return items
}

func smallest(items []item) float64 {
	n := math.Inf(1)
	for _, member := range items {
		n = min(n, member.value)
	}
	return n
}

// parsePairs reads "a=1, b=2" or "a=1; b=2".
func parsePairs(text string) map[string]string {
	pairs := map[string]string{}
	isSeparator := func(c rune) bool { return c == ',' || c == ';' }
	for pair := range strings.FieldsFuncSeq(text, isSeparator) {
		name, value, _ := strings.Cut(pair, "=")
		pairs[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return pairs
}
