package replay

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/noren/noren"
	"github.com/noren/noren/internal/config"
	"github.com/noren/noren/internal/rule"
	"github.com/noren/noren/internal/rule/key"
	"github.com/noren/noren/internal/rule/match"
	"github.com/noren/noren/internal/tool/logread"
)

const keysListed = 10

var english = message.NewPrinter(language.English)

// Counts are requests by what became of them.
type Counts struct {
	Passed   int64 `json:"passed"`
	Delayed  int64 `json:"delayed"`
	Rejected int64 `json:"rejected"`
}

// A Report is what a configuration would have done.
type Report struct {
	Requests int64 `json:"requests"`
	Skipped  int64 `json:"skipped"`
	Counts
	From   time.Time     `json:"from"`
	To     time.Time     `json:"to"`
	Limits []LimitReport `json:"limits"`
	Notes  []string      `json:"notes,omitempty"`

	// Skips are the first of the skipped lines.
	Skips []logread.Skip `json:"skipped_lines,omitempty"`

	timeline timeline
}

// A LimitReport is what one limit would have done. A request that several limits
// refuse counts for each.
type LimitReport struct {
	Name         string       `json:"name"`
	Allows       string       `json:"allows"`
	Requests     int64        `json:"requests"`
	Delayed      int64        `json:"delayed"`
	Rejected     int64        `json:"rejected"`
	Keys         int          `json:"keys"`
	KeysRejected int          `json:"keys_rejected"`
	Top          []*KeyReport `json:"top"` // the most refused
	Notes        []string     `json:"notes,omitempty"`

	amount int64
	peaks  []int64
}

// A KeyReport is what one key met with.
type KeyReport struct {
	Key      string `json:"key"`
	Requests int64  `json:"requests"`
	Rejected int64  `json:"rejected"`
	Path     string `json:"path"` // of its first refusal

	// Peak is the most that it asked for in one window or period.
	Peak int64 `json:"-"`
}

func (t *tally) report(skips logread.Skips, evictions int64) *Report {
	r := &Report{
		Requests: t.counts.Passed + t.counts.Delayed + t.counts.Rejected, Skipped: skips.Count, Counts: t.counts,
		From: t.from.UTC(), To: t.to.UTC(), Limits: []LimitReport{}, Skips: skips.First, timeline: t.timeline,
	}
	if t.others > 0 {
		r.Notes = append(r.Notes, english.Sprintf("Of the refused, %d would get 400 for a malformed or ambiguous request, whatever the limits.", t.others))
	}
	if evictions > 0 {
		r.Notes = append(r.Notes, english.Sprintf("store.max_memory was full, and %d counters started afresh, as they would in the gateway.", evictions))
	}
	for i, limit := range t.config.Limits {
		l := &t.limits[i]
		report := LimitReport{
			Name: limit.Name, Allows: config.Summarize(limit), amount: limit.Limit.Rate,
			Requests: l.requests, Delayed: l.Delayed, Rejected: l.Rejected, Keys: len(l.keys), Top: []*KeyReport{}, Notes: t.notes(limit, l),
		}
		for k := range maps.Values(l.keys) {
			if k.Peak > 0 {
				report.peaks = append(report.peaks, k.Peak)
			}
			if k.Rejected > 0 {
				report.Top = append(report.Top, k)
			}
		}
		slices.SortFunc(report.Top, func(a, b *KeyReport) int {
			return cmp.Or(cmp.Compare(b.Rejected, a.Rejected), cmp.Compare(a.Key, b.Key))
		})
		report.KeysRejected, report.Top = len(report.Top), report.Top[:min(len(report.Top), keysListed)]
		r.Limits = append(r.Limits, report)
	}
	return r
}

// notes say how far the log falls short of what the limit needs.
func (t *tally) notes(limit *rule.Rule, l *limitTally) (notes []string) {
	add := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, english.Sprintf(format, args...))
		}
	}
	fate := "counted by address"
	if limit.OnMissingKey == rule.Skip {
		fate = "not counted"
	} else if limit.OnMissingKey == rule.Reject && !t.foreign {
		fate = "refused"
	}
	// In noren's own log, a key that some requests have was really missing from the others.
	add(l.keyless > 0 && (t.foreign || l.keyless == l.requests), "Its key (%s) is not in the log for %d of %d requests, which were %s.", limit.Key, l.keyless, l.requests, fate)
	for _, name := range conditionHeaders(limit) {
		add(!t.headersSeen[name], "The header %s of its conditions is not in the log.", name)
	}
	add(!t.hostSeen && usesHost(limit), "The host is not in the log.")
	add(!t.callerSeen && (len(limit.ByPlan) > 0 || limit.Match.NeedIdentity() || limit.Except.NeedIdentity()),
		"The log names no client or user, so everyone had the plan anonymous.")
	add(t.coarse && needsFineTimes(limit.Resolve(limit.Limit)),
		"The log's times are whole seconds, which is too coarse for this limit: the requests of a second seem to arrive at once.")
	add(t.untimed && limit.Kind == rule.Concurrency, "The log has no durations, so no requests seem to overlap.")
	add(t.foreign && limit.Cost.FromResponse(), "The log has no costs, so each request cost the estimate.")
	add(t.foreign && limit.Kind == rule.Bandwidth, "Only the bytes that the log has are counted.")
	add(l.tooManyKeys, "There were over %d keys, so only the first are counted as keys.", maxKeys)
	return notes
}

func conditionHeaders(limit *rule.Rule) (names []string) {
	for _, condition := range slices.Concat(limit.Match, limit.Except) {
		for _, header := range condition.Headers {
			names = append(names, header.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func usesHost(limit *rule.Rule) bool {
	return limit.Key.Has(key.Host) || slices.ContainsFunc(slices.Concat(limit.Match, limit.Except), func(c match.Condition) bool { return len(c.Hosts) > 0 })
}

func needsFineTimes(l noren.Limit) bool {
	switch l.Algorithm {
	case noren.SlidingWindow:
		return l.Per < 10*time.Second
	case noren.FixedWindow:
		return l.Per%time.Second != 0
	case noren.TokenBucket, noren.LeakyBucket:
		return float64(l.Burst) < 10*float64(l.Rate)/l.Per.Seconds()
	default:
		return l.Algorithm == noren.Concurrency
	}
}

func share(part, whole int64) string {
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

const minute = "2006-01-02 15:04"

// Print writes the report for a terminal.
func (r *Report) Print(w io.Writer) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(format string, args ...any) { _, _ = english.Fprintf(table, format+"\n", args...) }
	row("%s from %s to %s UTC: %d passed, %d delayed, %d refused (%s).",
		config.Plural(r.Requests, "request"), r.From.Format(minute), r.To.Format(minute), r.Passed, r.Delayed, r.Rejected, share(r.Rejected, r.Requests))
	for _, note := range r.Notes {
		row("%s", note)
	}

	row("\nLimit\tRequests\tDelayed\tRefused\tKeys\tKeys refused\t")
	for _, l := range r.Limits {
		row("%s\t%d\t%d\t%d (%s)\t%d\t%d (%s)\t%s", l.Name, l.Requests, l.Delayed, l.Rejected, share(l.Rejected, l.Requests),
			l.Keys, l.KeysRejected, share(int64(l.KeysRejected), int64(l.Keys)), strings.Join(l.Notes, " "))
	}
	for _, l := range r.Limits {
		if len(l.Top) > 0 {
			row("\nMost refused by %s\tRequests\tRefused\tFirst at", l.Name)
		}
		for _, k := range l.Top {
			row("%s\t%d\t%d\t%s", printable(k.Key), k.Requests, k.Rejected, printable(k.Path))
		}
	}
	_ = table.Flush()
	_, err := io.WriteString(w, trailingSpaces.ReplaceAllString(text.String(), ""))
	return err
}

var trailingSpaces = regexp.MustCompile(`(?m) +$`)
