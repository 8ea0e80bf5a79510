package header

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// longestWait stands for any longer one, and leaves room to add to it.
const longestWait = 100 * 365 * 24 * time.Hour

// number reads digits with an optional fraction, of any length.
func number(text string) (float64, bool) {
	if text = strings.TrimSpace(text); strings.Trim(text, "0123456789.") != "" || strings.ContainsAny(text, "eE+-") {
		return 0, false
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil || math.IsInf(n, 1)
}

func count(n float64) int64 { return int64(min(n, 1e15)) }

func duration(n float64, unit time.Duration) time.Duration {
	return time.Duration(min(math.Ceil(n*float64(unit)), float64(longestWait)))
}

func timeOfDay(text string) (time.Time, bool) {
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

// An item is a member of a list such as "100;w=60, 10".
type item struct {
	value  float64
	window time.Duration
}

func items(text string) (list []item) {
	for member := range strings.SplitSeq(text, ",") {
		value, parameters, _ := strings.Cut(member, ";")
		if n, ok := number(value); ok {
			seconds, _ := number(pairs(parameters)["w"])
			list = append(list, item{n, duration(seconds, time.Second)})
		}
	}
	return list
}

// pairs reads "a=1, b=2" or "a=1; b=2".
func pairs(text string) map[string]string {
	found := map[string]string{}
	for pair := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == ',' || c == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		found[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return found
}

// setReset reads a delay or a time of day. Names do not tell which, but size does.
func (r *reader) setReset(b *Budget, text string) {
	const epochSeconds, epochMillis = 1e8, 1e11 // both in 1973
	at, byClock := timeOfDay(text)
	if list := items(text); !byClock && len(list) > 0 {
		switch n := least(list); {
		case n >= epochMillis:
			at, byClock = time.UnixMilli(count(n)), true
		case n >= epochSeconds:
			at, byClock = time.UnixMilli(count(math.Ceil(n*1000))), true
		default:
			b.Reset, b.Resets, b.ByClock = duration(n, time.Second), true, false
		}
	} else if wait, err := time.ParseDuration(text); err == nil && wait >= 0 {
		b.Reset, b.Resets, b.ByClock = min(wait, longestWait), true, false
	}
	if byClock && !b.Resets { // a delay is the more exact
		b.Reset, b.Resets, b.ByClock = r.until(at), true, true
	}
}

func least(list []item) float64 {
	n := math.Inf(1)
	for _, member := range list {
		n = min(n, member.value)
	}
	return n
}
