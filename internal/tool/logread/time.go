package logread

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// commonTime is the layout of the Common Log Format.
const commonTime = "02/Jan/2006:15:04:05 -0700"

var timeLayouts = []string{
	time.RFC3339,
	commonTime,
	"02/Jan/2006:15:04:05",
	"02/Jan/2006 15:04:05",
	"2006-01-02T15:04:05Z0700",
	"2006-01-02T15:04:05",
	"2006-01-02 15:04:05Z07:00",
	"2006-01-02 15:04:05 -0700",
	"2006-01-02 15:04:05",
	"2006-01-02 15:04:05 -0700 MST",
	"2006-01-02 15:04:05 UTC",
	"2006/01/02 15:04:05",
	time.RFC1123Z,
	http.TimeFormat,
}

// parseTime reads a Unix time, or a time in one of the layouts. A time without a zone
// is in UTC.
func parseTime(text string) (time.Time, bool) {
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		at := fromUnixTime(n)
		return at, isPlausible(at)
	}
	text = strings.Trim(text, "[]")
	for _, layout := range timeLayouts {
		if at, err := time.Parse(layout, text); err == nil {
			return at, isPlausible(at)
		}
	}
	return time.Time{}, false
}

// fromUnixTime tells by the size of n whether it is in seconds, or in a smaller unit.
func fromUnixTime(n float64) time.Time {
	const tooLargeForSeconds = 1e11 // after the year 5000
	for n >= tooLargeForSeconds && !math.IsInf(n, 0) {
		n /= 1000
	}
	return time.UnixMicro(int64(math.Round(n * 1e6)))
}

func isPlausible(at time.Time) bool { return at.Year() >= 1990 && at.Year() <= 2100 }
