package apim

import (
	"fmt"
	"strconv"
)

const (
	secondsPerMinute = 60
	secondsPerHour   = 60 * secondsPerMinute
	secondsPerDay    = 24 * secondsPerHour

	// lifetime is the period of a quota that never renews.
	lifetime = "lifetime"
)

// parseRatePeriod returns a rate's renewal-period as the config writes it. It must be
// a number of seconds above zero.
func parseRatePeriod(value string) (period string, ok bool) {
	seconds, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		return "", false
	}
	return formatSeconds(seconds), seconds > 0
}

// parseQuotaPeriod is like parseRatePeriod, but it also takes zero, for a quota that
// never renews, and an ISO 8601 duration.
func parseQuotaPeriod(value string) (period string, ok bool) {
	seconds, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		return parseISODuration(value)
	}
	return formatSeconds(seconds), seconds >= 0
}

var isoDuration = anchored(`P(?:(?<years>\d{1,9})Y)?(?:(?<months>\d{1,9})M)?(?:(?<days>\d{1,9})D)?` +
	`(?:T(?:(?<hours>\d{1,9})H)?(?:(?<minutes>\d{1,9})M)?(?:(?<seconds>\d{1,9})S)?)?`)

// parseISODuration fails for a mix of months and smaller units, which the config cannot express.
func parseISODuration(value string) (period string, ok bool) {
	match := isoDuration.FindStringSubmatch(value)
	if match == nil || value == "P" || value == "PT" {
		return "", false
	}
	count := func(unit string) int64 {
		n, _ := strconv.ParseInt(match[isoDuration.SubexpIndex(unit)], 10, 64) // 0 if it is left out
		return n
	}
	months := 12*count("years") + count("months")
	seconds := count("days")*secondsPerDay +
		count("hours")*secondsPerHour +
		count("minutes")*secondsPerMinute +
		count("seconds")
	if months > 0 {
		return fmt.Sprintf("%dmo", months), seconds == 0
	}
	return formatSeconds(seconds), true
}

// formatSeconds writes a period in the largest unit that divides it.
func formatSeconds(seconds int64) string {
	switch {
	case seconds == 0:
		return lifetime
	case seconds%secondsPerDay == 0:
		return fmt.Sprintf("%dd", seconds/secondsPerDay)
	case seconds%secondsPerHour == 0:
		return fmt.Sprintf("%dh", seconds/secondsPerHour)
	case seconds%secondsPerMinute == 0:
		return fmt.Sprintf("%dm", seconds/secondsPerMinute)
	default:
		return fmt.Sprintf("%ds", seconds)
	}
}
