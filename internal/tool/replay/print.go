package replay

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/noren/noren/internal/config"
)

func percent(part, whole int64) string {
	if part > 0 && part*1000 < whole {
		return "<0.1%"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(max(whole, 1)))
}

// printable keeps a caller's text from acting on a terminal, or on a table.
func printable(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

const minuteLayout = "2006-01-02 15:04"

// Print writes the report for a terminal.
func (r *Report) Print(w io.Writer) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(format string, args ...any) { _, _ = english.Fprintf(table, format+"\n", args...) }
	row("%s from %s to %s UTC: %d passed, %d delayed, %d refused (%s).",
		config.Plural(r.Requests, "request"), r.From.Format(minuteLayout), r.To.Format(minuteLayout),
		r.Passed, r.Delayed, r.Rejected, percent(r.Rejected, r.Requests))
	for _, note := range r.Notes {
		row("%s", note)
	}

	row("\nLimit\tRequests\tDelayed\tRefused\tKeys\tKeys refused\t")
	for _, result := range r.Limits {
		refusedShare := percent(result.Rejected, result.Requests)
		keysRefusedShare := percent(int64(result.KeysRejected), int64(result.Keys))
		row("%s\t%d\t%d\t%d (%s)\t%d\t%d (%s)\t%s",
			result.Name, result.Requests, result.Delayed, result.Rejected, refusedShare,
			result.Keys, result.KeysRejected, keysRefusedShare, strings.Join(result.Notes, " "))
	}
	for _, result := range r.Limits {
		if len(result.Top) > 0 {
			row("\nMost refused by %s\tRequests\tRefused\tFirst at", result.Name)
		}
		for _, k := range result.Top {
			row("%s\t%d\t%d\t%s", printable(k.Key), k.Requests, k.Rejected, printable(k.Path))
		}
	}
	_ = table.Flush()
	_, err := io.WriteString(w, trailingSpaces.ReplaceAllString(text.String(), ""))
	return err
}

var trailingSpaces = regexp.MustCompile(`(?m) +$`)
