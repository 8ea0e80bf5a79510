package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/noren/noren/internal/config"
)

// windows are those that a suggestion may use: one against bursts, and one
// against a steady drain.
var windows = []window{
	{ruleName: "per-minute", per: "1m"},
	{ruleName: "per-hour", per: "1h"},
}

type window struct {
	ruleName string
	per      string // its length, as a config writes it
}

// A Suggestion is a configuration fitted to logged traffic.
type Suggestion struct {
	Config string
	Report *Report // of the traffic; it says what was skipped
}

// SuggestOptions are what a suggestion starts from.
type SuggestOptions struct {
	Upstream       string
	TrustedProxies []string
	Spare          float64 // the share of addresses to leave untouched
}

func (o SuggestOptions) settings() string {
	text := "upstream: " + strconv.Quote(o.Upstream) + "\n"
	if len(o.TrustedProxies) > 0 {
		list, _ := json.Marshal(o.TrustedProxies)
		text += "trusted_proxies: " + string(list) + "\n"
	}
	return text
}

// Suggest fits limits by address to logged traffic.
func Suggest(ctx context.Context, logs Options, options SuggestOptions) (*Suggestion, error) {
	// Unless proxies are named, an internal peer that forwards for others is taken for one.
	findsProxies := len(options.TrustedProxies) == 0
	if findsProxies {
		options.TrustedProxies = internalRanges
	}
	text := []byte(options.settings() + "limits:\n")
	for _, w := range windows {
		text = fmt.Appendf(text, "  - {name: %s, rate: 1000000000M/%s}\n", w.ruleName, w.per)
	}
	unbounded, err := config.Parse("suggest", text)
	if err != nil {
		return nil, err
	}
	stats, report, err := replay(ctx, unbounded, logs)
	if err != nil {
		return nil, err
	}
	traffic := &stats.proxies
	if findsProxies && traffic.hasUntrustedProxy(0.5, report.Requests) {
		return nil, fmt.Errorf("most requests came through proxies such as %s, and limits fitted to those would be wrong; "+
			"name the proxies' ranges with --trusted-proxies", traffic.busiestUntrusted())
	}
	notes := traffic.untrustedNotes(report.Requests, "--trusted-proxies")
	if findsProxies {
		options.TrustedProxies = traffic.trustedInUse()
	} else {
		notes = append(notes, traffic.unnamedNotes()...)
	}
	if findsProxies && len(options.TrustedProxies) > 0 {
		notes = append(notes, "The callers were read from X-Forwarded-For. Check that trusted_proxies, below, are your proxies.")
	}

	byWindow := stats.byRule
	if report.To.Sub(report.From) <= time.Hour {
		byWindow = byWindow[:1] // the log is too short to fit an hourly limit
	}
	callers := callersOf(byWindow)
	if len(callers) == 0 {
		return nil, errors.New("the logs hold no request that a limit could count")
	}
	amounts := fit(callers, options.Spare)
	return &Suggestion{Config: suggestedConfig(report, callers, amounts, options, notes), Report: report}, nil
}

// suggestedConfig writes the config, below comments that say whom it would stop.
func suggestedConfig(report *Report, callers []caller, amounts []int64, options SuggestOptions, notes []string) string {
	stopped := outliers(callers, amounts)
	slices.SortFunc(stopped, func(a, b caller) int {
		return cmp.Or(cmp.Compare(b.peaks[0], a.peaks[0]), cmp.Compare(a.address, b.address))
	})
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(english.Sprintf(format, args...) + "\n") }

	line("# Fitted to %s, from %s to %s UTC.", requestCount(report.Requests), report.From.Format(minuteLayout), report.To.Format(minuteLayout))
	untouched := len(callers) - len(stopped)
	line("# These limits leave %d of %d addresses untouched (%s).", untouched, len(callers), percent(int64(untouched), int64(len(callers))))
	if len(callers) < 100 && len(options.TrustedProxies) == 0 {
		line("# Those are few to go by. If they are your load balancers, name them with --trusted-proxies.")
	}
	for _, note := range notes {
		line("# %s", note)
	}
	if len(stopped) > 0 {
		line("#\n# They would stop:")
	}
	const maxListedCallers = 20
	listed := stopped[:min(len(stopped), maxListedCallers)]
	for _, c := range listed {
		peaks := english.Sprintf("%d in a minute", c.peaks[0])
		if len(amounts) > 1 {
			peaks += english.Sprintf(" and %d in an hour", c.peaks[1])
		}
		line("#   %-18s up to %s, %d in all", c.address, peaks, c.requests)
	}
	if more := len(stopped) - len(listed); more > 0 {
		line("#   and %d more", more)
	}

	text.WriteString("\n" + options.settings())
	line("\n# Only log who would be refused. Remove this line to enforce the limits.\ndry_run: true\n\nlimits:")
	for i, amount := range amounts {
		if i+1 < len(amounts) && amount >= amounts[i+1] {
			continue // the longer window already implies it
		}
		fmt.Fprintf(&text, "  - {name: %s, key: ip, rate: %d/%s}\n", windows[i].ruleName, amount, windows[i].per)
	}
	return text.String()
}
