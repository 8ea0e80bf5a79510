package replay

import (
	"io"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/noren/noren/internal/tool/logread"
)

// A terminal aligns the cells of neighbouring rows.
type terminal struct{ *tabwriter.Writer }

func (t terminal) row(format string, args ...any) { _, _ = english.Fprintf(t, format+"\n", args...) }

// Print writes the report for a terminal.
func (r *Report) Print(w io.Writer) error {
	var text strings.Builder
	t := terminal{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	t.row("%s from %s to %s UTC: %d passed, %d delayed, %d refused (%s).",
		requestCount(r.Requests), r.From.Format(minuteLayout), r.To.Format(minuteLayout),
		r.Passed, r.Delayed, r.Rejected, percent(r.Rejected, r.Requests))
	t.row("Config: %s. Logs: %s.", printable(r.Config.File), r.logNames())
	for _, note := range r.Notes {
		t.row("%s", note)
	}
	t.printLimits(r.Limits)
	for _, limit := range r.Limits {
		t.printRefusedKeys(limit)
	}
	_ = t.Flush()
	_, err := io.WriteString(w, trailingSpaces.ReplaceAllString(text.String(), ""))
	return err
}

var trailingSpaces = regexp.MustCompile(`(?m) +$`)

func (r *Report) logNames() string {
	const maxListed = 5
	return listFirst(maxListed, r.Logs, func(log logread.Summary) string { return printable(log.Name) })
}

func (t terminal) printLimits(limits []RuleReport) {
	t.row("\nLimit\tRequests\tDelayed\tRefused\tKeys\tKeys refused\tClosest other key")
	for _, limit := range limits {
		var closest string
		if len(limit.Closest) > 0 {
			k := limit.Closest[0]
			closest = printable(k.Key) + " used " + k.Use()
		}
		t.row("%s\t%d\t%d\t%s\t%d\t%s\t%s", limit.Name, limit.Requests, limit.Delayed, withShare(limit.Rejected, limit.Requests),
			limit.Keys, withShare(int64(limit.KeysRejected), int64(limit.Keys)), closest)
		for _, plan := range limit.Plans {
			t.row("  %s\t%d\t\t%s\t%d\t%s\t", plan.Name, plan.Requests, withShare(plan.Rejected, plan.Requests),
				plan.Keys, withShare(int64(plan.KeysRejected), int64(plan.Keys)))
		}
	}
	separator := "\n"
	for _, limit := range limits {
		for _, note := range limit.Notes {
			t.row("%s%s: %s", separator, limit.Name, note)
			separator = ""
		}
	}
}

func withShare(part, whole int64) string {
	return english.Sprintf("%d (%s)", part, percent(part, whole))
}

func (t terminal) printRefusedKeys(limit RuleReport) {
	if len(limit.Top) == 0 {
		return
	}
	t.row("\nMost refused by %s\tRequests\tRefused\tWhen\tFirst at", limit.Name)
	for _, k := range limit.Top[:min(len(limit.Top), maxListedKeys)] {
		name := printable(k.Key)
		if remark := k.Remark(); remark != "" {
			name += " (" + remark + ")"
		}
		t.row("%s\t%d\t%d\t%s\t%s", name, k.Requests, k.Rejected, k.When(), printable(k.Path))
	}
	if more := len(limit.Top) - maxListedKeys; more > 0 {
		t.row("and %d more, which --html and --json list", more)
	}
}
