package replay

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/noren/noren/internal/config"
)

const minuteLayout = "2006-01-02 15:04"

var english = message.NewPrinter(language.English)

func percent(part, whole int64) string {
	if part > 0 && part*1000 < whole {
		return "<0.1%"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(max(whole, 1)))
}

func abbreviate(n int64) string {
	switch {
	case n >= 1e6:
		return fmt.Sprintf("%.3gM", float64(n)/1e6)
	case n >= 1e4:
		return fmt.Sprintf("%dk", n/1e3)
	default:
		return english.Sprint(n)
	}
}

// listFirst names the first n items, and says how many more there are.
func listFirst[T any](n int, items []T, name func(T) string) string {
	var names []string
	for _, item := range items[:min(len(items), n)] {
		names = append(names, name(item))
	}
	text := strings.Join(names, ", ")
	if more := len(items) - n; more > 0 {
		text += english.Sprintf(" and %d more", more)
	}
	return text
}

// describeSpan writes a bucket's width, as in "3 hours".
func describeSpan(seconds int64) string {
	switch {
	case seconds%day == 0:
		return config.Plural(seconds/day, "day")
	case seconds%3600 == 0:
		return config.Plural(seconds/3600, "hour")
	case seconds%60 == 0:
		return config.Plural(seconds/60, "minute")
	default:
		return config.Plural(seconds, "second")
	}
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

// printable keeps a caller's text from acting on a terminal, or on a table.
func printable(text string) string {
	if !isPrintable(text) {
		return strconv.Quote(text)
	}
	return text
}

var escapesBeyondASCII = regexp.MustCompile(`(%[89a-fA-F][[:xdigit:]])+`)

// readablePath decodes the letters of other scripts, and shortens a long path.
func readablePath(path string) string {
	path = escapesBeyondASCII.ReplaceAllStringFunc(path, func(escaped string) string {
		decoded, _ := url.PathUnescape(escaped)
		if !isPrintable(decoded) {
			return escaped
		}
		return decoded
	})
	const maxCharacters = 200
	if characters := []rune(path); len(characters) > maxCharacters {
		return string(characters[:maxCharacters]) + "…"
	}
	return path
}

// Share returns the key's peak as a percentage of its allowance. It is 100% only if that is reached.
func (k KeyReport) Share() string {
	const roundingError = 1e-9
	return english.Sprintf("%d%%", int64(100*shareOf(k.Peak, k.Allowance)+roundingError))
}

// Use returns the key's peak and its allowance, as in "18 of 20".
func (k KeyReport) Use() string {
	return config.DescribeQuantity(k.rule, k.Peak) + " of " + config.DescribeQuantity(k.rule, k.Allowance)
}

// Remark returns what is to be said beside the key, if anything.
func (k KeyReport) Remark() string {
	switch {
	case k.Keyless:
		return "no key"
	case strings.HasPrefix(k.Plan, "("):
		return ""
	default:
		return k.Plan
	}
}

// When returns the times of the key's first and last refusal.
func (k KeyReport) When() string {
	first, last := k.FirstRejected.Format(time.DateTime), k.LastRejected.Format(time.DateTime)
	if first == last {
		return first
	}
	return first + " to " + strings.TrimPrefix(last, k.FirstRejected.Format(time.DateOnly)+" ")
}
