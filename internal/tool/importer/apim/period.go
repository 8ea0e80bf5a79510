package apim

import (
	"fmt"
	"strconv"
)

const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour

	lifetime = "lifetime"
)

var isoDuration = whole(`P(?:(\d{1,9})Y)?(?:(\d{1,9})M)?(?:(\d{1,9})D)?(?:T(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9})S)?)?`)

// parsePeriod spells a renewal-period as the config does. Only a quota's may be
// endless or an ISO 8601 duration.
func parsePeriod(value string, ofQuota bool) (period string, ok bool) {
	if seconds, err := strconv.ParseInt(value, 10, 64); err == nil {
		return spellSeconds(seconds), seconds > 0 || seconds == 0 && ofQuota
	}
	fields := isoDuration.FindStringSubmatch(value)
	if fields == nil || !ofQuota || value == "P" || value == "PT" {
		return "", false
	}
	field := func(i int) int64 {
		n, _ := strconv.ParseInt(fields[i], 10, 64) // 0 if it is left out
		return n
	}
	months, seconds := 12*field(1)+field(2), field(3)*day+field(4)*hour+field(5)*minute+field(6)
	if months > 0 {
		return fmt.Sprintf("%dmo", months), seconds == 0
	}
	return spellSeconds(seconds), true
}

func spellSeconds(seconds int64) string {
	switch {
	case seconds == 0:
		return lifetime
	case seconds%day == 0:
		return fmt.Sprintf("%dd", seconds/day)
	case seconds%hour == 0:
		return fmt.Sprintf("%dh", seconds/hour)
	case seconds%minute == 0:
		return fmt.Sprintf("%dm", seconds/minute)
	}
	return fmt.Sprintf("%ds", seconds)
}
